"""The life of a C pool."""

import time
import weakref
from typing import Any

from gymnasium.vector import AutoresetMode

from envscale._native import ffi, lib
from envscale.pool.fields import FieldTable, c_type
from envscale.pool.places import mask_before_pinning, places_of
from envscale.pool.settings import Settings
from envscale.pool.status import check
from envscale.pool.task import Task
from envscale.system.memory import available_bytes

_AUTORESET = {
    AutoresetMode.NEXT_STEP: lib.ES_AUTORESET_NEXT_STEP,
    AutoresetMode.SAME_STEP: lib.ES_AUTORESET_SAME_STEP,
    AutoresetMode.DISABLED: lib.ES_AUTORESET_DISABLED,
}
# What a C pool points to must stay until it is closed, even if a finalizer is cut short.
_not_closed: set["Handle"] = set()


def open_threads(num_threads: int) -> Any:
    """An `es_handle *` of a pool without envs, for `es_pool_run`. It closes when it is dropped."""
    config = {"num_envs": 1, "num_threads": num_threads}
    if (mask := mask_before_pinning()) is not None:
        config |= {"allowed_cpus": ffi.new("int32_t[]", mask), "allowed_cpu_count": len(mask)}
    handle = ffi.gc(ffi.new("es_handle *"), lib.es_pool_close_at)
    check(lib.es_pool_open(ffi.new("es_pool_config *", config), handle))
    return handle


class Handle:
    """Owns a C pool and its task. `close` undoes whatever part of `open` happened."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._task_is_open = True
        self._id = ffi.new("es_handle *")

    @property
    def id(self) -> int:
        """The `es_handle`, which stays safe to pass after `close`."""
        return int(self._id[0])

    def close_with(self, owner: Any) -> None:
        """Close when `owner` is dropped, or at exit."""
        weakref.finalize(owner, self.close, waits=False)
        owner._ends_threads = ffi.gc(self._id, lib.es_pool_close_at)  # which no Ctrl-C can stop

    def open(self, settings: Settings) -> FieldTable:
        _not_closed.add(self)
        task = self._task
        self._family = task.family(settings.num_threads)
        try:
            self._table = FieldTable(task, self._family)
            config = {
                "family": self._table.family,
                "num_envs": settings.num_envs,
                "batch_size": settings.batch_size,
                "num_threads": settings.num_threads,
                "autoreset": _AUTORESET[settings.autoreset_mode],
                "max_episode_steps": min(task.max_episode_steps or 0, 1 << 62),
                "reward_type": c_type(task.reward_dtype),
                "seed_limit": task.seed_limit or 0,
                "memory_limit": int(min(available_bytes() + 1, 1 << 62)),
                "commit": task.commit_hook(),
            }
            if settings.cpus is not None:
                config["places"] = ffi.new("es_place[]", places_of(settings.cpus))
            if settings.allowed_cpus is not None:
                config["allowed_cpus"] = ffi.new("int32_t[]", settings.allowed_cpus)
                config["allowed_cpu_count"] = len(settings.allowed_cpus)
            check(lib.es_pool_open(ffi.new("es_pool_config *", config), self._id))
        except ValueError as error:
            raise ValueError(f"cannot step {task.identity}: {error}") from None
        return self._table

    def close(self, *, waits: bool = True) -> None:
        # XLA's thread, or a daemon thread at exit, may be inside the C pool.
        while (status := lib.es_pool_close(self._id[0])) == lib.ES_BUSY:
            if not waits:
                return
            time.sleep(0.001)
        _not_closed.discard(self)
        if status != lib.ES_FORKED and self._task_is_open:
            self._task_is_open = False
            self._task.close()

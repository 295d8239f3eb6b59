"""The life of a C pool: its making, and its end with everything that its threads may touch."""

import errno
import math
import os
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from envscale._native import ffi, lib
from envscale.pool.settings import Settings
from envscale.pool.task import Task

_AUTORESET = {
    AutoresetMode.NEXT_STEP: lib.ES_AUTORESET_NEXT_STEP,
    AutoresetMode.SAME_STEP: lib.ES_AUTORESET_SAME_STEP,
    AutoresetMode.DISABLED: lib.ES_AUTORESET_DISABLED,
}


class Handle:
    """Owns an `es_pool`. Whatever is put in `in_use` lives until the pool's threads have ended."""

    def __init__(self, task: Task, settings: Settings, info_count: int) -> None:
        self._task = task
        self._owner_pid = os.getpid()
        family = task.family(settings.num_threads)
        _check_family(task, family, info_count)
        cpus = ffi.NULL if settings.cpus is None else ffi.new("int32_t[]", settings.cpus)
        config = {
            "family": family,
            "num_envs": settings.num_envs,
            "num_threads": settings.num_threads,
            "cpus": cpus,
            "max_episode_steps": min(task.max_episode_steps or 0, 1 << 62),
            "autoreset": _AUTORESET[settings.autoreset_mode],
        }
        created = ffi.new("es_pool **")
        check_status(lib.es_pool_create(ffi.new("es_pool_config *", config), created), settings)
        self._pool = created[0]
        self.in_use: list[object] = [family]

    @property
    def pool(self) -> Any:
        # A signal handler can close the pool in the middle of a call.
        if self._pool is None:
            raise RuntimeError("the pool was closed during this call")
        return self._pool

    def destroy(self) -> None:
        # A forked child has no workers to join.
        if self._pool is not None and os.getpid() == self._owner_pid:
            pool, self._pool = self._pool, None
            lib.es_pool_destroy(pool)
            self.in_use.clear()
            self._task.close()


def check_status(status: int, settings: Settings) -> None:
    if status == errno.ENOMEM:
        raise MemoryError(f"{settings.num_envs:,} envs do not fit in memory: lower num_envs")
    if status:
        raise OSError(
            status,
            f"cannot start {settings.num_threads} threads ({os.strerror(status)}): "
            "lower num_threads, or check cpus and `ulimit -u`",
        )


def _check_family(task: Task, family: Any, info_count: int) -> None:
    observations, actions = task.observation_space, task.action_space
    is_discrete = isinstance(actions, spaces.Discrete)
    problem = lib.es_family_problem(
        family,
        math.prod(observations.shape or ()) * np.dtype(observations.dtype).itemsize,
        int(actions.n) if isinstance(actions, spaces.Discrete) else 0,
        0 if is_discrete else math.prod(actions.shape or ()),
        len(task.reset_options({})),
        info_count,
    )
    if problem:
        raise ValueError(f"cannot step {task.identity}: {ffi.string(problem).decode()}")

"""A pool whose envs are stepped by the C library's threads, without the GIL."""

import os
import struct
import threading
import weakref
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import EnvError
from envscale.pool.arguments import action_array, check_action_values
from envscale.pool.base import EnvIds, Info, Step, WorkerPlacement
from envscale.pool.buffers import Details, Outputs, OutputSupply
from envscale.pool.handle import Handle, check_status
from envscale.pool.infos import InfoLayout
from envscale.pool.ledger import name_envs
from envscale.pool.ordered import OrderedPool, ResetRequest
from envscale.pool.seeding import fresh_seed, seed_rows
from envscale.pool.settings import Settings
from envscale.pool.states import SavedEnvs
from envscale.pool.task import Task

_SIGNAL_CHECK_NS = 50_000_000  # recv comes back to Python this often, so that Ctrl-C ends it
_ELAPSED_STEPS = struct.Struct("<I")  # stands before an env's bytes in a saved state
_FLOAT32 = np.dtype(np.float32)


@dataclass
class _Queue:
    """The batches that `recv` returns, in the C pool's order."""

    batches: Any
    supply: OutputSupply
    outputs: list[Outputs]
    details: list[Details]


class NativePool(OrderedPool):
    _adapts_info = True  # False keeps SyncVectorEnv's layout, whatever the task's reference has

    def __init__(self, task: Task, settings: Settings, engine: str) -> None:
        super().__init__(
            settings, task.observation_space, task.action_space, task.metadata, task.render_mode
        )
        self.engine = engine
        self.spec = task.spec
        self._task = task
        self._settings = settings
        self._seed_limit = task.seed_limit
        self._state_identity = task.identity
        self._is_discrete = isinstance(task.action_space, spaces.Discrete)
        self._same_step = settings.autoreset_mode is AutoresetMode.SAME_STEP
        self._casts_rewards = np.dtype(task.reward_dtype) != np.float64
        self._seeded = np.zeros(self.num_envs, np.bool_)
        self._layout = InfoLayout(task.info_keys, task.masks_info)
        self._observation = np.empty(
            task.observation_space.shape or (), task.observation_space.dtype
        )

        self._handle = Handle(task, settings, self._layout.width)
        self._finalizer = weakref.finalize(self, _destroy_unless_busy, self._handle, self._claims)
        self._batch = ffi.new("es_batch *")
        self._supply = OutputSupply(self.num_envs, self._observation, batches=1)
        self._details = self._new_details(self._batch, self.num_envs)
        self._queue: _Queue | None = None

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As `SyncVectorEnv.call`, for the few attributes that an env in C has."""
        if name == "render":
            return self.render()
        if name in ("spec", "render_mode", "metadata", "observation_space", "action_space"):
            return (getattr(self._task, name),) * self.num_envs
        raise _no_python_env(name)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> NoReturn:
        raise _no_python_env(name)

    def _stage_actions(self, actions: Any, ids: EnvIds | None) -> None:
        space: Any = self.single_action_space
        count = self.num_envs if ids is None else len(ids)
        given = action_array(space, actions, count)
        values = given if self._is_discrete else self._task.adapt_controls(given)
        if self._is_discrete:
            stage, c_type, dtype = lib.es_pool_stage_int64, "int64_t[]", "i8"
        elif values.dtype == _FLOAT32:
            stage, c_type, dtype = lib.es_pool_stage_float32, "float[]", "f4"
        else:
            stage, c_type, dtype = lib.es_pool_stage_float64, "double[]", "f8"
        values = np.ascontiguousarray(values, dtype)
        if not values.flags.aligned:
            values = values.copy()
        c_ids = ffi.NULL if ids is None else _c_ids(ids)
        if not stage(self._handle.pool, ffi.from_buffer(c_type, values), c_ids, count):
            check_action_values(space, given, ids)
            raise ValueError("the actions do not fit in float64, or changed during the call")

    def _check_reset(self, request: ResetRequest) -> None:
        self._task.reset_options(request.options or {})

    def _reset(self, request: ResetRequest) -> tuple[Any, Info]:
        outputs = self._supply.attach(self._batch)
        self._request_reset(lib.es_pool_reset, request, self._batch)
        try:
            observations, *_, info = self._finish(outputs, self._details)
        except EnvError as error:
            error.result = None  # the envs are not fit to step
            raise
        return observations, info

    def _step(self) -> Step:
        outputs = self._supply.attach(self._batch)
        lib.es_pool_step(self._handle.pool, self._batch)
        return self._finish(outputs, self._details)

    def _async_reset(self, request: ResetRequest) -> None:
        self._open_queue()
        self._request_reset(lib.es_pool_send_reset, request)

    def _send(self, ids: EnvIds) -> None:
        self._open_queue()
        lib.es_pool_send(self._handle.pool, _c_ids(ids), len(ids))

    def _recv(self, count: int) -> Step:
        if count != min(lib.es_pool_pending(self._handle.pool), self.batch_size):
            raise RuntimeError("recv: an interrupted call lost some results; reset the pool")
        queue = self._open_queue()
        index = self._wait_for_batch(count)
        outputs, details = queue.outputs[index], queue.details[index]
        queue.outputs[index] = queue.supply.attach(queue.batches[index])

        is_whole_pool = self.batch_size == self.num_envs
        if count < self.batch_size or is_whole_pool:
            rows = np.argsort(details.env_ids[:count]) if is_whole_pool else np.arange(count)
            outputs = (outputs[0][rows], outputs[1][rows], outputs[2][rows], outputs[3][rows])
            details = details.select(rows)
        return self._finish(outputs, details, with_ids=True)

    def _drop_pending(self) -> None:
        while pending := lib.es_pool_pending(self._handle.pool):
            self._wait_for_batch(min(pending, self.batch_size))

    def _save(self, ids: EnvIds) -> SavedEnvs:
        envs, elapsed, ended = self._copy_out(ids)
        return SavedEnvs(
            self._state_identity,
            self._task.state_version,
            [_ELAPSED_STEPS.pack(n) + env.tobytes() for n, env in zip(elapsed, envs, strict=True)],
            ended.astype(np.bool_).tolist(),
        )

    def _restore(self, ids: EnvIds, saved: SavedEnvs) -> None:
        if saved.version > self._task.state_version:
            raise ValueError("the state was saved by a newer envscale: upgrade envscale")
        envs = [env[_ELAPSED_STEPS.size :] for env in saved.envs]
        if saved.version < self._task.state_version:
            envs = [self._task.upgrade_state(env, saved.version) for env in envs]
        pool = self._handle.pool
        if any(len(env) != lib.es_pool_env_size(pool) for env in envs):
            raise ValueError("the state is damaged: its envs are not of this task's size")
        elapsed = [_ELAPSED_STEPS.unpack_from(env)[0] for env in saved.envs]
        joined = ffi.from_buffer(b"".join(envs))
        if not lib.es_pool_restore(pool, _c_ids(ids), len(ids), joined, elapsed, saved.ended):
            raise ValueError("the state is damaged: it holds values that no env can reach")
        self._seeded[ids] = True

    def _render(self) -> tuple[Any, ...]:
        envs, _, _ = self._copy_out(self._details.env_ids)
        return self._task.render_all(envs)

    def _placement(self) -> list[WorkerPlacement]:
        placements = []
        for index in range(self.num_threads):
            thread = lib.es_pool_thread(self._handle.pool, index)
            task_id = thread.task_id or threading.get_native_id()
            cpus = tuple(sorted(os.sched_getaffinity(task_id)))
            placements.append(WorkerPlacement(task_id, cpus, (thread.memory, thread.memory_size)))
        return placements

    def _shut_down(self) -> None:
        self._handle.destroy()

    def _new_details(self, batch: Any, rows: int) -> Details:
        return Details(batch, rows, self._observation, self._layout.width, self._same_step)

    def _open_queue(self) -> _Queue:
        if self._queue is None:
            count = -(-self.num_envs // self.batch_size)
            batches = ffi.new("es_batch[]", count)
            supply = OutputSupply(self.batch_size, self._observation, count)
            outputs = [supply.attach(batch) for batch in batches]
            details = [self._new_details(batch, self.batch_size) for batch in batches]
            queue = _Queue(batches, supply, outputs, details)
            staging = ffi.new("es_batch *")
            staged = OutputSupply(self.num_envs, np.empty(0), 1).attach(staging)
            self._handle.in_use += [queue, staged, self._new_details(staging, self.num_envs)]
            status = lib.es_pool_open_queue(self._handle.pool, staging, batches, self.batch_size)
            check_status(status, self._settings)
            self._queue = queue
        return self._queue

    def _wait_for_batch(self, count: int) -> int:
        while (index := lib.es_pool_recv(self._handle.pool, count, _SIGNAL_CHECK_NS)) < 0:
            pass
        return int(index)

    def _request_reset(self, function: Any, request: ResetRequest, *results: Any) -> None:
        seeds: list[int | None] = [None] * self.num_envs
        for env_id in np.flatnonzero(request.mask).tolist():
            seeds[env_id] = request.seeds[env_id]
            if seeds[env_id] is None and not self._seeded[env_id]:
                seeds[env_id] = fresh_seed(self._seed_limit)
        fields = {
            "mask": ffi.from_buffer("uint8_t[]", request.mask),
            "has_seed": ffi.new("uint8_t[]", [seed is not None for seed in seeds]),
            "seeds": ffi.from_buffer(seed_rows(seeds)),
            "options": ffi.new("double[]", list(self._task.reset_options(request.options or {}))),
        }
        function(self._handle.pool, ffi.new("es_reset_request *", fields), *results)
        self._seeded |= request.mask

    def _finish(self, outputs: Outputs, details: Details, with_ids: bool = False) -> Step:
        observations, rewards, terminated, truncated = outputs
        if self._casts_rewards:
            rewards = rewards.astype(self._task.reward_dtype)
        happened = details.summarise()
        info = self._layout.build(details, happened)
        if self._adapts_info:
            finished = terminated | truncated if self._same_step else None
            info = self._task.adapt_info(info, details.env_ids, observations, finished)
        if with_ids:
            info["env_id"] = details.env_ids.copy()
        result = observations, rewards, terminated, truncated, info
        if happened.failed:
            self._raise_failures(details, result)
        return result

    def _raise_failures(self, details: Details, result: Step) -> NoReturn:
        failed = details.env_ids[details.events & lib.ES_FAILED != 0].tolist()
        cause = ffi.string(lib.es_pool_failure(self._handle.pool, failed[0]))
        first = "" if len(failed) == 1 else f"; env {failed[0]}"
        message = f"{name_envs(failed)} failed{first}: {cause.decode(errors='replace')}"
        raise EnvError(message, failed, result)

    def _copy_out(self, ids: EnvIds) -> tuple[NDArray[np.uint8], list[int], NDArray[np.uint8]]:
        pool = self._handle.pool
        envs = np.empty((len(ids), lib.es_pool_env_size(pool)), np.uint8)
        elapsed, ended = ffi.new("uint32_t[]", len(ids)), np.empty(len(ids), np.uint8)
        c_ended = ffi.from_buffer("uint8_t[]", ended)
        lib.es_pool_save(pool, _c_ids(ids), len(ids), ffi.from_buffer(envs), elapsed, c_ended)
        return envs, list(elapsed), ended


def _c_ids(ids: EnvIds) -> Any:
    return ffi.from_buffer("int32_t[]", ids)


def _no_python_env(name: str) -> AttributeError:
    return AttributeError(
        f"an env stepped in C has no Python attribute {name!r}: pass it as a keyword argument of "
        "make(), or use engine='process'"
    )


def _destroy_unless_busy(handle: Handle, claims: dict[None, object]) -> None:
    # At exit, a daemon thread may still be inside the C pool.
    if not claims:
        handle.destroy()

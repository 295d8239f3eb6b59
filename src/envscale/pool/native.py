"""The Python face of the C pool, whose threads step envs without the GIL.

The pool's state is all in C, and each method changes it in one C call. So an interrupt finds the
change either made or not begun.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import EnvError
from envscale.pool import states
from envscale.pool.arguments import (
    Seeds,
    action_array,
    check_action_values,
    env_id_array,
    name_envs,
    split_reset_options,
)
from envscale.pool.base import EnvIds, Info, Pool, Step, WorkerPlacement, guarded
from envscale.pool.fields import C_TYPES, nest
from envscale.pool.handle import Handle, check, last_error
from envscale.pool.infos import InfoLayout
from envscale.pool.outputs import Outputs, Supply
from envscale.pool.seeding import last_seeds, seed_fields
from envscale.pool.settings import Settings
from envscale.pool.task import Task
from envscale.system.memory import available_bytes

_SIGNAL_CHECK_NS = 50_000_000  # a wait comes back to Python this often, so that Ctrl-C ends it
_ELAPSED_SIZE = 4  # an env's elapsed steps stand before its bytes in a saved state
_KEPT_ROLLOUT_BYTES = 1 << 27
_INT32 = np.dtype(np.int32)
_from_buffer = ffi.from_buffer
_ENV_FAILED = lib.ES_ENV_FAILED
_SOME_RESTARTED, _SOME_FAILED = lib.ES_SOME_RESTARTED, lib.ES_SOME_FAILED
_functions: list[Callable[..., Any]] = []
lib.es_add_step_array(ffi.cast("void *", id(_functions)))
[_step_array] = _functions


def open_pool(task: Task, settings: Settings, engine: str) -> "NativePool":
    pool: NativePool = (task.pool_type or NativePool)(task, settings, engine)
    return pool


class NativePool(Pool):
    _safe_when_nested = ("get_state", "placement")

    def __init__(self, task: Task, settings: Settings, engine: str) -> None:
        super().__init__(
            settings, task.observation_space, task.action_space, task.metadata, task.render_mode
        )
        self.engine = engine
        self.spec = task.spec
        self._task = task
        self._state_identity = task.identity
        self._same_step = settings.autoreset_mode is AutoresetMode.SAME_STEP
        # False keeps SyncVectorEnv's layout, whatever the task's reference has.
        self._adapts_info = type(task).adapt_info is not Task.adapt_info
        self._handle = Handle(task)
        self._handle.close_with(self)
        try:
            self._open(settings)
        except BaseException:
            self._handle.close()
            raise

    def _open(self, settings: Settings) -> None:
        task = self._task
        self._table = table = self._handle.open(settings)
        self._id = self._handle.id
        self._layout = ffi.new("es_layout *")
        check(lib.es_pool_layout(self._id, self._layout))
        self._info_layout = InfoLayout(table.infos, task.masks_info)
        self._observes_dict = isinstance(task.observation_space, spaces.Dict)
        self._action_shape = task.action_space.shape or ()
        self._has_controls = isinstance(task.action_space, spaces.Box)
        # Arrays of these types go to C as they are.
        dtypes = map(np.dtype, ("f8", "f4") if self._has_controls else ("i8", "i4"))
        adapts = self._has_controls and type(task).adapt_controls is not Task.adapt_controls
        self._action_types = {} if adapts else {dtype: C_TYPES[dtype] for dtype in dtypes}
        self._step_shape = (self.num_envs, *self._action_shape)
        self._form = self._step_form()
        self._supply = self._rollout_supply = self._new_supply(self.num_envs)
        is_whole = self.batch_size == self.num_envs
        self._batch_supply = self._supply if is_whole else self._new_supply(self.batch_size)

    def _step_form(self) -> tuple[Any, ...] | None:
        """For `_step_array`, unless all actions must pass through Python."""
        own_class = type(self)
        if not self._action_types or own_class._actions is not NativePool._actions:
            return None
        has_plain_results = own_class._finish is NativePool._finish and not (
            self._table.infos or self._observes_dict or self._same_step or self._adapts_info
        )
        shape = np.array(self._step_shape, np.intp).tobytes()
        return self._id, np.ndarray, "dtype", self._action_types, shape, has_plain_results

    @guarded
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        outputs = self._supply.take()
        self._request_reset(lib.es_pool_reset, seed, options, outputs.batch)
        observations, *_, info = self._finish(outputs, self._supply)
        if outputs.batch.summary & _SOME_FAILED:
            self._raise_failures(outputs, None)  # the envs are not fit to step
        return observations, info

    def step(self, actions: Any) -> Step:
        # `_step` for the usual case, in one frame: each further call would cost a cheap env a
        # tenth of its speed. C refuses a closed or forked pool, and `_step` then says so.
        claims, claim, form = self._claims, [actions], self._form
        if not form or self._catch_up is not None or claims.setdefault(None, claim) is not claim:
            return self._step(actions)
        try:
            answer = _step_array(form, actions, self._supply.slots)
            if type(answer) is tuple:
                return answer
            if answer <= _ENV_FAILED:
                return self._stepped(self._supply.slots[1][-1], answer)
        finally:
            claims.clear()
            if self._closes_after_call:
                self.close()
        return self._step(actions)

    @guarded
    def _step(self, actions: Any) -> Step:
        values, c_type = self._actions(actions, self._step_shape, None)
        outputs = self._supply.take()
        status = lib.es_pool_step(self._id, _from_buffer(values), c_type, outputs.batch)
        self._check_actions(status, actions, None)
        return self._stepped(outputs, status)

    def _stepped(self, outputs: Outputs, status: int) -> Step:
        result = self._finish(outputs, self._supply)
        if status:
            self._raise_failures(outputs, result)
        return result

    @guarded
    def rollout(self, actions: Any) -> Step:
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError("rollout needs autoreset: an episode may end before its last step")
        steps = _count_steps(actions)
        rows = steps * self.num_envs
        given = action_array(self._action_space, actions, (steps, self.num_envs))
        given = given.reshape(rows, *self._action_shape)
        values, c_type = self._actions(given, given.shape, None)
        supply = self._rollout_supply
        if supply.rows != rows:
            size = rows * self._table.family.observation_size
            if size > _KEPT_ROLLOUT_BYTES and size > available_bytes():
                raise MemoryError(f"{steps:,} steps' results do not fit in memory: take fewer")
            supply = self._new_supply(rows)
            if size <= _KEPT_ROLLOUT_BYTES:
                self._rollout_supply = supply
        outputs = supply.take()
        status = lib.es_pool_rollout(self._id, _from_buffer(values), c_type, steps, outputs.batch)
        if status == lib.ES_BAD_ACTION:
            self._check_actions(status, given, np.arange(rows, dtype=np.int32) % self.num_envs)
        check(status)
        result: Step = _split_steps(self._finish(outputs, supply), steps)
        if status:
            self._raise_failures(outputs, result)
        return result

    @guarded
    def async_reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> None:
        self._request_reset(lib.es_pool_send_reset, seed, options)

    @guarded
    def send(self, actions: Any, env_id: Any = None) -> None:
        ids = env_id  # those from recv are in this form, and C checks their values
        is_plain = type(ids) is np.ndarray and ids.dtype == _INT32 and ids.ndim == 1
        if not (is_plain and ids.flags.carray and len(ids)):
            ids = env_id_array(env_id, self.num_envs)
        values, c_type = self._actions(actions, (len(ids), *self._action_shape), ids)
        c_ids = _from_buffer("int32_t[]", ids)
        if status := lib.es_pool_send(self._id, _from_buffer(values), c_type, c_ids, len(ids)):
            self._check_actions(status, actions, ids)

    @guarded
    def recv(self, *, partial: bool = False) -> Step:
        outputs = self._batch_supply.take()
        status = lib.ES_TIMED_OUT
        while status == lib.ES_TIMED_OUT:
            status = lib.es_pool_peek(self._id, bool(partial), _SIGNAL_CHECK_NS, outputs.batch)
        if status:
            check(status)
        filled = outputs.batch.filled
        rows = ... if filled == self.batch_size else slice(filled)
        result = self._finish(outputs, self._batch_supply, rows)
        result[4]["env_id"] = outputs.env_ids[rows]
        # Last, so that an interrupt until here leaves the results for the next recv.
        self._accept()
        if status:
            self._raise_failures(outputs, result)
        return result

    @guarded
    def get_state(self, env_ids: Any = None) -> bytes:
        ids = env_id_array(env_ids, self.num_envs)
        envs, elapsed, ended = self._copy_out("get_state", ids)
        rows = np.hstack([elapsed.astype("<u4")[:, None].view(np.uint8), envs])
        saved = [row.tobytes() for row in rows]
        if (extras := self._task.save_extras(ids)) is not None:
            saved = [env + extra for env, extra in zip(saved, extras, strict=True)]
        version = self._task.state_version
        return states.pack(states.SavedEnvs(self._state_identity, version, saved, ended.tolist()))

    @guarded
    def set_state(self, state: bytes, env_ids: Any = None, *, allow_pickle: bool = False) -> None:
        ids = env_id_array(env_ids, self.num_envs)
        saved, task, size = self._unpack_for(state, len(ids)), self._task, self._layout.env_size
        if saved.version > task.state_version:
            raise ValueError("the state was saved by a newer envscale: upgrade envscale")
        envs = [env[_ELAPSED_SIZE:] for env in saved.envs]
        if saved.version < task.state_version:
            envs = [task.upgrade_state(env, saved.version) for env in envs]
        if any(len(env) < size for env in envs):
            raise ValueError("the state is damaged: its envs are not of this task's size")
        extras = task.load_extras([env[size:] for env in envs])
        rows = np.frombuffer(b"".join([env[:size] for env in envs]), np.uint8).reshape(-1, size)
        elapsed = [int.from_bytes(env[:_ELAPSED_SIZE], "little") for env in saved.envs]
        self._copy_in(ids, rows, elapsed, saved.ended, extras)

    @guarded
    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        ids = env_id_array(env_ids, self.num_envs)
        envs, _, _ = self._copy_out("render", ids)
        return self._task.render_envs(ids, envs)

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        from envscale.pool.xla import Calls

        calls = Calls(self)
        return calls.handle, calls.recv, calls.send, calls.step

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        words = ffi.new("uint64_t[]", 2 * self.num_envs)
        check(lib.es_pool_seeds(self._id, words))
        return last_seeds(ffi.buffer(words)[:])

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As `SyncVectorEnv.call`, for the few attributes that an env in C has."""
        if name == "render":
            return self.render()
        if name == "np_random_seed":
            return self.np_random_seed
        if name in ("spec", "render_mode", "metadata", "observation_space", "action_space"):
            return (getattr(self._task, name),) * self.num_envs
        raise _no_python_env(name)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> NoReturn:
        raise _no_python_env(name)

    @property
    def _action_space(self) -> Any:
        return self._task.action_space

    def _actions(
        self, actions: Any, shape: tuple[int, ...], ids: EnvIds | None
    ) -> tuple[NDArray[Any], int]:
        """An array that C can read, and its `es_type`. Without `ids`, rows cycle through all."""
        if type(actions) is np.ndarray and actions.shape == shape:
            c_type = self._action_types.get(actions.dtype)
            if c_type is not None and actions.flags.carray:
                return actions, c_type
        values, dtype = action_array(self._action_space, actions, shape[0]), "i8"
        if self._has_controls:
            values = self._task.adapt_controls(values)
            dtype = "f4" if values.dtype == np.float32 else "f8"
        values = np.require(values, dtype, ("C_CONTIGUOUS", "ALIGNED"))
        return values, C_TYPES[values.dtype]

    def _check_actions(self, status: int, actions: Any, ids: EnvIds | None) -> None:
        """Raise unless the call happened. For a bad action, say more than C can."""
        if status == lib.ES_BAD_ACTION:
            check_action_values(self._action_space, np.asarray(actions), ids)
        check(status)

    def _request_reset(
        self, function: Callable[..., int], seed: Seeds, options: Any, *batch: Any
    ) -> None:
        mask, env_options = split_reset_options(options, self.num_envs)
        fields = seed_fields(seed, self.num_envs, self._task.seed_limit)
        fields["options"] = ffi.new("double[]", list(self._task.reset_options(env_options or {})))
        if not mask.all():
            fields["mask"] = _from_buffer("uint8_t[]", mask)
        else:  # C would wait for pending results too, but deaf to Ctrl-C
            while lib.es_pool_wait(self._id, _SIGNAL_CHECK_NS) == lib.ES_TIMED_OUT:
                pass
        check(function(self._id, ffi.new("es_reset *", fields), *batch))

    def _accept(self) -> None:
        if refusal := lib.es_pool_accept(self._id):
            check(refusal)

    def _new_supply(self, rows: int) -> Supply:
        return Supply(rows, self._table, self._task.reward_dtype, self._same_step)

    def _finish(self, outputs: Outputs, supply: Supply, rows: Any = ...) -> Step:
        """Every result passes through here, as flat rows."""
        if self._observes_dict:
            observations = nest(self._table.observations, [a[rows] for a in outputs.observations])
        else:
            observations = outputs.observations[0][rows]
        terminated, truncated = outputs.terminated[rows], outputs.truncated[rows]
        info = {}
        if outputs.infos:
            info = self._info_layout.build(outputs.infos, rows, outputs.batch.summary)
        if self._same_step and (summary := outputs.batch.summary) & _SOME_RESTARTED:
            restarted = outputs.restarted[rows]
            info["final_obs"] = supply.final_objects(outputs, restarted)
            info["_final_obs"] = restarted.copy()
            info["final_info"] = self._info_layout.build(outputs.infos, rows, summary, final=True)
            info["_final_info"] = restarted.copy()
        if self._adapts_info:
            finished = terminated | truncated if self._same_step else None
            info = self._task.adapt_info(info, outputs.env_ids[rows], observations, finished)
        return observations, outputs.rewards[rows], terminated, truncated, info

    def _raise_failures(self, outputs: Outputs, result: Step | None) -> NoReturn:
        rows = slice(outputs.batch.filled)
        ids = outputs.env_ids[rows][outputs.events[rows] & lib.ES_FAILED != 0]
        failed = list(dict.fromkeys(ids.tolist()))
        check(lib.es_pool_failure(self._id, failed[0]))
        first = "" if len(failed) == 1 else f"; env {failed[0]}"
        raise EnvError(f"{name_envs(failed)} failed{first}: {last_error()}", failed, result)

    def _copy_out(
        self, call: str, ids: EnvIds
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint32], NDArray[np.bool_]]:
        """The envs' bytes, their episodes' elapsed steps, and whether those have ended."""
        envs = np.empty((len(ids), self._layout.env_size), np.uint8)
        elapsed, ended = np.empty(len(ids), np.uint32), np.empty(len(ids), np.bool_)
        saved = ffi.new("es_saved *", _saved_fields(envs, elapsed, ended))
        check(lib.es_pool_save(self._id, call.encode(), _from_buffer("int32_t[]", ids), saved))
        return envs, elapsed, ended

    def _copy_in(
        self,
        ids: EnvIds,
        envs: NDArray[np.uint8],
        elapsed: Any,
        ended: Any,
        extras: Sequence[tuple[NDArray[Any], NDArray[Any]]] = (),
    ) -> None:
        """Undo `_copy_out`, or copy one env into all of `ids`."""
        envs = np.ascontiguousarray(envs)
        elapsed, ended = np.array(elapsed, np.uint32), np.array(ended, np.bool_)
        fields = _saved_fields(envs, elapsed, ended)
        for rows, saved_rows in extras:
            assert len(rows) == self.num_envs and saved_rows.nbytes == len(envs) * rows[:1].nbytes
        c_extras = [(_from_buffer(to), _from_buffer(saved), to[:1].nbytes) for to, saved in extras]
        fields |= {"extras": ffi.new("es_extra[]", c_extras), "extra_count": len(extras)}
        c_ids = _from_buffer("int32_t[]", ids)
        check(lib.es_pool_restore(self._id, c_ids, len(ids), ffi.new("es_saved *", fields)))

    def _accepts_identity(self, identity: str) -> bool:
        return identity in (self._state_identity, *self._task.older_identities)

    def _threads(self) -> list[Any]:
        """An `es_thread_report` for each."""
        reports = [ffi.new("es_thread_report *") for _ in range(self.num_threads)]
        for index, report in enumerate(reports):
            check(lib.es_pool_thread(self._id, index, report))
        return reports

    def _env_rows(self) -> list[tuple[int, NDArray[np.uint8]]]:
        """Runs of envs in place: the first id, and their bytes. Valid only until `close`."""
        size, stride = self._layout.env_size, self._layout.env_stride
        runs = []
        for thread in self._threads():
            memory = ffi.buffer(ffi.cast("char *", thread.memory), thread.env_count * stride)
            runs.append((thread.first_env, np.frombuffer(memory, np.uint8).reshape(-1, stride)))
        return [(first, rows[:, :size]) for first, rows in runs if len(rows)]

    def _placement(self) -> list[WorkerPlacement]:
        placements = []
        for thread in self._threads():
            task_id = thread.task_id or threading.get_native_id()
            cpus = tuple(sorted(os.sched_getaffinity(task_id)))
            memory = thread.memory, thread.env_count * self._layout.env_stride
            placements.append(WorkerPlacement(task_id, cpus, memory))
        return placements

    def _shut_down(self) -> None:
        self._handle.close()


def _saved_fields(envs: NDArray[Any], elapsed: NDArray[Any], ended: NDArray[Any]) -> dict[str, Any]:
    """The members of an `es_saved`, which does not keep the arrays alive."""
    return {
        "count": len(envs),
        "envs": _from_buffer(envs),
        "elapsed_steps": _from_buffer("uint32_t[]", elapsed),
        "ended": _from_buffer("uint8_t[]", ended),
    }


def _count_steps(actions: Any) -> int:
    with contextlib.suppress(TypeError):
        if steps := len(actions):
            return steps
    raise ValueError("a rollout's actions must have shape (steps, num_envs, ...), steps > 0")


def _split_steps(value: Any, steps: int) -> Any:
    """Results whose rows run through all envs, step after step, with an axis for each."""
    if isinstance(value, tuple):
        return tuple(_split_steps(part, steps) for part in value)
    if isinstance(value, dict):
        return {key: _split_steps(part, steps) for key, part in value.items()}
    return value.reshape(steps, len(value) // steps, *value.shape[1:])


def _no_python_env(name: str) -> AttributeError:
    return AttributeError(
        f"an env stepped in C has no Python attribute {name!r}: pass it as a keyword argument of "
        "make(), or use engine='process'"
    )

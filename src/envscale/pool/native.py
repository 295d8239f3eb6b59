"""The Python side of the C pool, whose threads step envs without the GIL.

The pool's state is all in C, and each method changes it in one C call. So an interrupt finds the
change either made or not begun. What is particular to a task is in the hooks of `Task`.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, final

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import EnvError
from envscale.pool import infos, states
from envscale.pool.arguments import (
    EnvIds,
    Seeds,
    action_array,
    check_action_values,
    env_id_array,
    name_envs,
    split_reset_options,
)
from envscale.pool.base import Info, Pool, Step, WorkerPlacement
from envscale.pool.envs import SIGNAL_CHECK_NS, Copies, Envs
from envscale.pool.fields import C_TYPES, nest
from envscale.pool.guard import guarded, step_array
from envscale.pool.handle import Handle
from envscale.pool.outputs import OutputCache, Outputs
from envscale.pool.seeding import last_seeds, seed_fields
from envscale.pool.settings import Settings
from envscale.pool.status import check, last_error
from envscale.pool.task import Task
from envscale.system.memory import available_bytes

_ELAPSED_SIZE = 4  # an env's elapsed steps stand before its bytes in a saved state
_KEPT_ROLLOUT_BYTES = 1 << 27
_INT32 = np.dtype(np.int32)
_from_buffer = ffi.from_buffer
_SOME_RESTARTED = lib.ES_SOME_RESTARTED


@final
class NativePool(Pool, VectorEnv[Any, Any, NDArray[Any]]):  # skrl looks at direct bases only
    _safe_when_nested = ("get_state", "placement")

    def __init__(
        self,
        task: Task,
        settings: Settings,
        engine: str,
        *,
        seeds: Sequence[int | None] = (),
        counts_steps: bool = False,
    ) -> None:
        """The envs' generators go on from a reset with `seeds`, if there are any.

        `counts_steps` gives plain infos, with `env_id` and `episode_step` in each.
        """
        self._python_wrappers = task.python_wrappers
        seen = task.python_wrappers or task
        super().__init__(
            settings, seen.observation_space, seen.action_space, task.metadata, task.render_mode
        )
        self.engine = engine
        self.spec = task.spec
        self.plain_infos = self._counts_steps = counts_steps
        self._task = task
        self._state_identity, self._older_identities = task.identity, task.older_identities
        self._same_step = settings.autoreset_mode is AutoresetMode.SAME_STEP
        self._handle = Handle(task)
        self._handle.close_with(self)
        try:
            self._open(settings)
            task.attach(self._envs)
            task.initialize(ids := env_id_array(None, self.num_envs))
            if any(seed is not None for seed in seeds):
                self._request_reset(lib.es_pool_reset, seeds, None, self._cache.take().batch)
                task.initialize(ids)  # the builders' wrappers have counted that reset already
        except BaseException:
            self._handle.close()
            raise

    def _open(self, settings: Settings) -> None:
        task = self._task
        self._table = table = self._handle.open(settings)
        self._id = self._handle.id
        self._envs = Envs(self._id)
        self._info_layout = infos.InfoLayout(table.infos, task.masks_info)
        self._observes_dict = isinstance(task.observation_space, spaces.Dict)
        self._action_space: Any = task.action_space  # the family's, inside any Python wrappers
        self._action_shape = self.single_action_space.shape or ()
        self._has_controls = isinstance(task.action_space, spaces.Box)
        self._adapts_info = task.adapts_info
        # Arrays of these types go to C as they are.
        dtypes = map(np.dtype, ("f8", "f4") if self._has_controls else ("i8", "i4"))
        self._action_types = {} if task.adapts_controls else {d: C_TYPES[d] for d in dtypes}
        self._step_shape = (self.num_envs, *self._action_shape)
        self._form = self._step_form()
        self._cache = self._rollout_cache = self._new_cache(self.num_envs)
        is_whole = self.batch_size == self.num_envs
        self._batch_cache = self._cache if is_whole else self._new_cache(self.batch_size)

    def _step_form(self) -> tuple[Any, ...] | None:
        """For `step_array`, unless all actions must pass through Python."""
        if self._task.adapts_controls or self._python_wrappers:
            return None
        has_info = self._table.infos or self._same_step or self._adapts_info or self._counts_steps
        finish = NativePool._stepped, bool(has_info or self._observes_dict)
        shape = np.array(self._step_shape, np.intp).tobytes()
        return self._id, self._claim, np.ndarray, "dtype", self._action_types, shape, *finish

    @guarded
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        outputs = self._cache.take()
        self._request_reset(lib.es_pool_reset, seed, options, outputs.batch)
        observations, *_, info = self._stepped(outputs, lib.ES_OK)
        if outputs.batch.summary & lib.ES_SOME_FAILED:
            self._raise_failures(outputs, None)  # the envs are not fit to step
        return observations, info

    def step(self, actions: Any) -> Step:
        # `_step` for the usual case, in one C call: each further call would cost a cheap env a
        # tenth of its speed. Whatever C declines, `_step` does or explains.
        if self._form:
            try:
                result: Step | None = step_array(self._form, actions, self._cache.slots, self)
            finally:
                if self._closes_after_call:
                    self.close()
            if result is not None:
                return result
        return self._step(actions)

    @guarded
    def _step(self, actions: Any) -> Step:
        return self._step_once(actions)

    def _step_once(self, actions: Any) -> Step:
        values, c_type = self._prepare_step(actions, self._step_shape, None)
        outputs = self._cache.take()
        if status := lib.es_pool_step(self._id, _from_buffer(values), c_type, outputs.batch):
            self._explain(status, actions, None)
        return self._stepped(outputs, status)

    def _stepped(self, outputs: Outputs, status: int) -> Step:
        if status:
            check(status)
        result = self._results(outputs, self._cache)
        if self._python_wrappers:
            result = self._python_wrappers.wrap_results(result, outputs.env_ids, outputs.events)
        if status:
            self._raise_failures(outputs, result)
        return result

    @guarded
    def rollout(self, actions: Any) -> Step:
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError("rollout needs autoreset: an episode may end before its last step")
        space: Any = self.single_action_space
        steps = _count_steps(actions)
        rows = steps * self.num_envs
        batches = action_array(space, actions, (steps, self.num_envs))
        if self._python_wrappers:
            for batch in batches:
                check_action_values(space, batch, None)
            return self._roll_out_in_python(batches)
        given = batches.reshape(rows, *self._action_shape)
        values, c_type = self._prepare_step(given, given.shape, None)
        cache = self._rollout_cache
        if cache.rows != rows:
            size = rows * self._table.family.observation_size
            if size > _KEPT_ROLLOUT_BYTES and size > available_bytes():
                raise MemoryError(f"{steps:,} steps' results do not fit in memory: take fewer")
            cache = self._new_cache(rows)
            if size <= _KEPT_ROLLOUT_BYTES:
                self._rollout_cache = cache
        outputs = cache.take()
        status = lib.es_pool_rollout(self._id, _from_buffer(values), c_type, steps, outputs.batch)
        if status:
            self._explain(status, given, np.arange(rows, dtype=np.int32) % self.num_envs)
        result: Step = _split_steps(self._results(outputs, cache), steps)
        if status:
            self._raise_failures(outputs, result)
        return result

    def _roll_out_in_python(self, batches: NDArray[Any]) -> Step:
        results, failures = [], []
        for batch in batches:
            try:
                results.append(self._step_once(batch))
            except EnvError as error:
                results.append(error.result)
                failures.append(error)
        *arrays, reports = zip(*results, strict=True)
        observations, rewards, terminated, truncated = map(np.stack, arrays)
        result = observations, rewards, terminated, truncated, infos.stack(list(reports))
        if failures:
            failed = dict.fromkeys(env_id for error in failures for env_id in error.env_ids)
            raise EnvError(str(failures[0]), failed, result)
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
        values, c_type = self._prepare_step(actions, (len(ids), *self._action_shape), ids)
        c_ids = _from_buffer("int32_t[]", ids)
        if status := lib.es_pool_send(self._id, _from_buffer(values), c_type, c_ids, len(ids)):
            self._explain(status, actions, ids)

    @guarded
    def recv(self, *, partial: bool = False) -> Step:
        outputs = self._batch_cache.take()
        status = lib.ES_TIMED_OUT
        while status == lib.ES_TIMED_OUT:
            status = lib.es_pool_peek(self._id, bool(partial), SIGNAL_CHECK_NS, outputs.batch)
        if status:
            check(status)
        filled = outputs.batch.filled
        rows = ... if filled == self.batch_size else slice(filled)
        result = self._results(outputs, self._batch_cache, rows)
        result[4]["env_id"] = ids = outputs.env_ids[rows]
        # An interrupt until here leaves the results for the next recv. Wrappers see them once.
        if refusal := lib.es_pool_accept(self._id):
            check(refusal)
        if self._python_wrappers:
            result = self._python_wrappers.wrap_results(result, ids, outputs.events[rows])
        if status:
            self._raise_failures(outputs, result)
        return result

    @guarded
    def get_state(self, env_ids: Any = None) -> bytes:
        ids = env_id_array(env_ids, self.num_envs)
        envs, elapsed, ended = self._envs.copy_out("get_state", ids)
        rows = np.hstack([elapsed.astype("<u4")[:, None].view(np.uint8), envs])
        saved = [row.tobytes() for row in rows]
        if (extras := self._task.save_extras(ids)) is not None:
            saved = [env + extra for env, extra in zip(saved, extras, strict=True)]
        version = self._task.state_version
        return states.pack(states.SavedEnvs(self._state_identity, version, saved, ended.tolist()))

    @guarded
    def set_state(self, state: bytes, env_ids: Any = None, *, allow_pickle: bool = False) -> None:
        ids = env_id_array(env_ids, self.num_envs)
        saved, task = self._unpack_for(state, len(ids)), self._task
        if saved.version != task.state_version:
            raise ValueError("the state was saved by a newer envscale: upgrade envscale")
        size = _ELAPSED_SIZE + self._envs.layout.env_size
        if any(len(env) < size for env in saved.envs):
            raise ValueError("the state is damaged: its envs are not of this task's size")
        check(lib.es_pool_commit(self._id))
        extras = task.load_extras([env[size:] for env in saved.envs])
        rows = np.array([np.frombuffer(env, np.uint8, size) for env in saved.envs])
        elapsed, envs = (part.copy() for part in np.hsplit(rows, [_ELAPSED_SIZE]))
        copies = Copies(envs, elapsed.view("<u4"), np.array(saved.ended, np.bool_))
        self._envs.copy_in(ids, copies, extras)

    @guarded
    def render(self, env_ids: Any = None) -> tuple[Any, ...]:
        ids = env_id_array(env_ids, self.num_envs)
        return self._task.render_envs(ids, self._envs.copy_out("render", ids).envs)

    @guarded
    def expand(self, name: str) -> NDArray[np.float64]:
        values = self._task.expand(name)
        self._was_changed_by_hand = True
        return values

    @guarded
    def set_const(self) -> None:
        check(lib.es_pool_commit(self._id))

    @guarded
    def _read_physics(self, name: str) -> NDArray[np.float64]:
        _, rows = self._copy_physics(name)
        values = rows.copy()
        values.flags.writeable = False  # a write to it would be lost
        return values

    @guarded
    def _write_physics(self, name: str, given: Any) -> None:
        (envs, elapsed, ended), rows = self._copy_physics(name)
        values = np.asarray(given)
        if values.dtype.kind not in "iuf":
            raise TypeError(f"{name} takes numbers, not {values.dtype}")
        if values.shape not in (rows.shape, rows.shape[1:]):
            raise ValueError(f"{name} has the shape {rows.shape}, not {values.shape}")
        changed = np.flatnonzero((rows != values).any(axis=1)).astype(np.int32)
        rows[:] = values
        for env_id in changed.tolist():
            if not np.isfinite(rows[env_id]).all():
                raise ValueError(f"{name} of env {env_id} must be finite, not {rows[env_id]}")
            aligned = envs[env_id].copy()
            if failure := self._task.forward(env_id, aligned):
                raise ValueError(f"{name} of env {env_id} is refused by {failure}")
            envs[env_id] = aligned
        if changed.size:
            moved = Copies(envs[changed], elapsed[changed], ended[changed])
            self._envs.copy_in(changed, moved, keeps_seeds=True)

    def _copy_physics(self, name: str) -> tuple[Copies, NDArray[np.float64]]:
        if not self._task.has_physics:
            raise AttributeError(f"only a MuJoCo task has {name}")
        copies = self._envs.copy_out(name, env_id_array(None, self.num_envs))
        return copies, self._task.physics_view(name, copies.envs)

    @property
    def fallback_share(self) -> float:
        """On lanes: the share of physics steps so far that MuJoCo took."""
        if (counts := self._task.physics_steps()) is None:
            raise AttributeError("only a pool on engine='lanes' has a fallback_share")
        steps, fallback_steps = counts
        return fallback_steps / max(steps, 1)

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        from envscale.pool import xla

        self._form, self._wait_for_xla = None, xla.wait
        calls = xla.Calls(self, self._id, self._task, self._table, self._counts_steps)
        return calls.handle, calls.recv, calls.send, calls.step

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        words = ffi.new("uint64_t[]", 2 * self.num_envs)
        check(lib.es_pool_seeds(self._id, words))
        return last_seeds(ffi.buffer(words)[:])

    def ask(
        self,
        ids: EnvIds,
        name: str,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] = {},
        may_call: bool = True,
    ) -> tuple[Any, ...]:
        if name == "render":
            return self.render(ids)
        if name == "np_random_seed":
            seeds = self.np_random_seed
            return tuple(seeds[env_id] for env_id in ids)
        if name in ("observation_space", "action_space"):
            return (getattr(self, f"single_{name}"),) * len(ids)
        if name in ("spec", "render_mode", "metadata"):
            return (getattr(self._task, name),) * len(ids)
        return self._get_attr(name, ids)

    @guarded
    def _get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        return self._task.get_attr(name, ids)

    @guarded
    def _set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        self._task.set_attr(name, values, ids)
        self._was_changed_by_hand = True

    def wrapper_types(self, ids: EnvIds) -> tuple[list[type], ...]:
        return tuple(self._task.wrapper_types() for _ in ids)

    def _prepare_step(
        self, actions: Any, shape: tuple[int, ...], ids: EnvIds | None
    ) -> tuple[NDArray[Any], int]:
        """An array that C can read, and its `es_type`. Without `ids`, rows cycle through all."""
        if self._python_wrappers:
            actions = self._python_wrappers.wrap_actions(actions, ids)
        elif type(actions) is np.ndarray and actions.shape == shape:
            c_type = self._action_types.get(actions.dtype)
            if c_type is not None and actions.flags.carray:
                return actions, c_type
        values, dtype = action_array(self._action_space, actions, shape[0]), "i8"
        if self._has_controls:
            values = self._task.adapt_controls(values)
            dtype = "f4" if values.dtype == np.float32 else "f8"
        values = np.require(values, dtype, ("C_CONTIGUOUS", "ALIGNED"))
        return values, C_TYPES[values.dtype]

    def _explain(self, status: int, actions: Any, ids: EnvIds | None) -> None:
        """Raise unless the call happened. For a bad action, say more than C can."""
        if status == lib.ES_BAD_ACTION:
            space: Any = self.single_action_space
            check_action_values(space, np.asarray(actions), ids)
            if self._python_wrappers:
                raise ValueError(
                    f"TransformAction's function gave an action that {self._action_space} does "
                    "not take; no env was stepped"
                )
        check(status)

    def _request_reset(
        self, function: Callable[..., int], seed: Seeds, options: Any, *batch: Any
    ) -> None:
        mask, env_options = split_reset_options(options, self.num_envs)
        fields = seed_fields(seed, self.num_envs, self._task.seed_limit)
        fields["options"] = ffi.new("double[]", list(self._task.reset_options(env_options or {})))
        if mask.all():
            self._envs.wait()  # C would wait for pending results too, but deaf to Ctrl-C
        else:
            fields["mask"] = _from_buffer("uint8_t[]", mask)
        check(function(self._id, ffi.new("es_reset *", fields), *batch))

    def _new_cache(self, rows: int) -> OutputCache:
        reward = self._task.reward_dtype
        return OutputCache(rows, self._table, reward, self._same_step, self._counts_steps)

    def _results(self, outputs: Outputs, cache: OutputCache, rows: Any = ...) -> Step:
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
            info["final_obs"] = cache.final_objects(outputs, restarted)
            info["_final_obs"] = restarted.copy()
            info["final_info"] = self._info_layout.build(outputs.infos, rows, summary, final=True)
            info["_final_info"] = restarted.copy()
        if self._counts_steps:
            info["env_id"] = outputs.env_ids[rows]
            info["episode_step"] = outputs.elapsed_steps[rows].copy()
        elif self._adapts_info and not self.plain_infos:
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

    def _placement(self) -> list[WorkerPlacement]:
        placements = []
        for thread in self._envs.threads():
            task_id = thread.task_id or threading.get_native_id()
            cpus = tuple(sorted(os.sched_getaffinity(task_id)))
            memory = thread.memory, thread.env_count * self._envs.layout.env_stride
            placements.append(WorkerPlacement(task_id, cpus, memory))
        return placements

    def _shut_down(self) -> None:
        self._handle.close()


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

"""The pools of wrapped tasks: the wrappers' attributes, and the calling thread's work."""

from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import EnvError, UnsupportedError
from envscale.pool.arguments import action_array, check_action_values, env_id_array
from envscale.pool.base import EnvIds, Info, Step, guarded
from envscale.pool.handle import check
from envscale.pool.native import NativePool
from envscale.pool.outputs import Outputs, Supply
from envscale.pool.settings import Settings
from envscale.pool.task import Task
from envscale.tasks.builders.chains import Array, Form, Rows
from envscale.tasks.builders.layers import MOMENTS, pack_moments, unpack_moments
from envscale.tasks.builders.reading import Build
from envscale.tasks.builders.tasks import WrappedTask

_KINDS_WITH = {
    "obs_rms": (lib.ES_WRAP_NORMALIZE_OBSERVATION,),
    "return_rms": (lib.ES_WRAP_NORMALIZE_REWARD,),
    "update_running_mean": (lib.ES_WRAP_NORMALIZE_OBSERVATION, lib.ES_WRAP_NORMALIZE_REWARD),
}
_FLAG = Form(np.dtype(np.bool_), ())


class WrappedPool(NativePool):
    """Every wrapper runs on the pool's threads."""

    _task: WrappedTask

    def __init__(self, task: WrappedTask, build: Build, settings: Settings, engine: str) -> None:
        super().__init__(task, settings, engine)
        self.single_observation_space = build.observation_space
        self.single_action_space = build.action_space
        self._adapts_info = type(task.task).adapt_info is not Task.adapt_info
        self._chains, self._types = task.chains, build.wrapper_types
        self._addresses = np.empty(self.num_envs, np.uintp)
        for first, envs in self._env_rows():
            starts = envs.ctypes.data + envs.strides[0] * np.arange(len(envs))
            self._addresses[first : first + len(envs)] = starts
        self._every_env = Rows(self._addresses, np.arange(self.num_envs))

    def start_as_built(self) -> None:
        self._chains.write_states(self._every_env)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Also the normalising wrappers' attributes, as copies."""
        if name in ("observation_space", "action_space"):
            return (getattr(self, f"single_{name}"),) * self.num_envs
        if (index := self._layer_with(name)) is None:
            return super().call(name, *args, **kwargs)
        moments, updates, _ = zip(*self._read_moments(index), strict=True)
        return updates if name == "update_running_mean" else moments

    def set_attr(self, name: str, values: Any) -> None:  # type: ignore[override]
        if (index := self._layer_with(name)) is None:
            super().set_attr(name, values)
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(
                f"a list of values needs one per env: {self.num_envs}, not {len(values)}"
            )
        states = []
        for value, (old, updates, total) in zip(values, self._read_moments(index), strict=True):
            if name == "update_running_mean":
                states.append(pack_moments(old, bool(value), total))
            elif isinstance(value, RunningMeanStd) and np.shape(value.mean) == old.mean.shape:
                states.append(pack_moments(value, updates, total))
            else:
                raise TypeError(f"{name} must be a RunningMeanStd of shape {old.mean.shape}")
        self._was_changed_by_hand = True
        self._write_moments(index, states)

    def _wrapper_types(self, ids: EnvIds) -> tuple[list[type], ...]:
        return (list(self._types),) * len(ids)

    def _layer_with(self, name: str) -> int | None:
        """The outermost, which is where Gymnasium finds an attribute."""
        kinds = _KINDS_WITH.get(name, ())
        layers = enumerate(self._chains.layers)
        return max((index for index, layer in layers if layer.kind in kinds), default=None)

    @guarded
    def _read_moments(self, index: int) -> list[tuple[RunningMeanStd, bool, float]]:
        check(lib.es_pool_wait(self._id, -1))
        layer = self._chains.layers[index]
        form = Form(np.dtype(np.uint8), (len(layer.state),))
        states = self._every_env.read(self._chains.offsets[index], form)
        return [unpack_moments(state, layer.settings.get("shape", ())) for state in states]

    @guarded
    def _write_moments(self, index: int, states: Sequence[bytes]) -> None:
        rows = np.frombuffer(b"".join(states), np.uint8).reshape(self.num_envs, -1)
        assert rows.shape[1] == len(self._chains.layers[index].state) > MOMENTS.itemsize
        self._every_env.write(self._chains.offsets[index], rows)


class CallingPool(WrappedPool):
    """Some wrappers call Python. They, and those outside them, run on the calling thread."""

    def rollout(self, actions: Any) -> Step:
        """A step at a time, since each needs Python."""
        from envscale.pool.process import infos

        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError("rollout needs autoreset: an episode may end before its last step")
        space: Any = self.single_action_space
        steps = [action_array(space, batch, self.num_envs) for batch in actions]
        if not steps:
            raise ValueError("a rollout's actions must have shape (steps > 0, num_envs, ...)")
        for batch in steps:
            check_action_values(space, batch, None)
        results, failures = [], []
        for batch in steps:
            try:
                results.append(self.step(batch))
            except EnvError as error:
                results.append(error.result)
                failures.append(error)
        *arrays, reports = zip(*results, strict=True)
        result: Any = (*map(np.stack, arrays), infos.stack(list(reports)))
        if failures:
            failed = dict.fromkeys(env_id for error in failures for env_id in error.env_ids)
            raise EnvError(str(failures[0]), failed, result)
        return cast(Step, result)

    def xla(self) -> NoReturn:
        raise UnsupportedError("XLA cannot call a Transform* wrapper's function: apply it in JAX")

    def _actions(
        self, actions: Any, shape: tuple[int, ...], ids: EnvIds | None
    ) -> tuple[NDArray[Any], int]:
        if self._chains.action_calls:
            actions = self._wrap_actions(actions, ids)
        return super()._actions(actions, shape, ids)

    def _check_actions(self, status: int, actions: Any, ids: EnvIds | None) -> None:
        if status == lib.ES_BAD_ACTION and self._chains.action_calls:
            raise ValueError(
                f"TransformAction's function gave an action that {self._action_space} does not "
                "take; no env was stepped"
            )
        super()._check_actions(status, actions, ids)

    def _wrap_actions(self, actions: Any, ids: EnvIds | None) -> Array:
        """As in Gymnasium, no function sees the action of an env that will only be reset."""
        rows = Rows(self._addresses, env_id_array(ids, self.num_envs))
        space: Any = self.single_action_space
        given = action_array(space, actions, len(rows.ids))
        check_action_values(space, given, rows.ids)
        has_ended = self._chains.wrapped.episode + ffi.offsetof("es_wrapped_episode", "has_ended")
        will_step = ~rows.read(has_ended, _FLAG)
        if not will_step.any():
            return np.zeros((len(given), *self._action_shape), self._action_space.dtype)
        wrapped = self._chains.wrap_actions(rows.ids[will_step], given[will_step])
        every_row = np.zeros((len(given), *wrapped.shape[1:]), wrapped.dtype)
        every_row[will_step] = wrapped
        return every_row

    def _accept(self) -> None:
        """`_finish` has."""

    def _finish(self, outputs: Outputs, supply: Supply, rows: Any = ...) -> Step:
        observations, rewards, terminated, truncated, info = super()._finish(outputs, supply, rows)
        lib.es_pool_accept(self._id)  # an interrupted recv must not wrap these results twice
        batch = Rows(self._addresses, outputs.env_ids[rows], outputs.events[rows])
        if self._task.finishes_observations:
            observations = self._wrap_observations(batch, observations, info)
        if steps := self._chains.late_outcomes:
            totals = np.zeros((len(rewards), 3 * len(self._chains.late_statistics)))
            self._chains.wrap_outcomes(steps, batch, rewards, terminated, totals)
            if totals.any():
                self._report_episodes(totals, info.get("final_info", info))
        return observations, rewards, terminated, truncated, info

    def _wrap_observations(self, batch: Rows, given: Array, info: Info) -> Array:
        steps, declared = self._chains.late_observations, Form.of(self.single_observation_space)
        is_new = batch.events & (lib.ES_STEPPED | lib.ES_RESET) != 0
        if not is_new.all():  # a masked reset returns the other envs' observations as they were
            observations = batch.read(self._task.last_observation, declared)
            observations[is_new] = self._wrap_observations(batch.select(is_new), given[is_new], {})
            return observations
        if "final_obs" in info:
            # An env that restarted shows its wrappers two observations, the final one first.
            restarted = np.flatnonzero(info["_final_obs"])
            finals = restarted + np.arange(len(restarted))
            both = batch.select(np.insert(np.arange(len(given)), restarted, restarted))
            both.events[finals] = lib.ES_STEPPED
            given = np.insert(given, restarted, np.stack(info["final_obs"][restarted]), axis=0)
            results = self._chains.wrap_observations(steps, both, given)
            info["final_obs"] = np.empty(len(batch.ids), object)
            for row, final in zip(restarted.tolist(), results[finals], strict=True):
                info["final_obs"][row] = final
            results = np.delete(results, finals, axis=0)
        else:
            results = self._chains.wrap_observations(steps, batch, given)
        observations = results.astype(declared.dtype, copy=False)
        batch.write(self._task.last_observation, observations)
        return observations

    def _report_episodes(self, totals: Array, info: Info) -> None:
        columns = totals.T.reshape(-1, 3, len(totals))
        for key, (returns, lengths, seconds) in zip(
            self._chains.late_statistics, columns, strict=True
        ):
            if (ended := lengths != 0).any():
                values = {"r": returns.copy(), "l": lengths.astype(np.int64), "t": seconds.copy()}
                info[key] = values | {f"_{name}": ended.copy() for name in values}
                info[f"_{key}"] = ended

"""The wrappers that call a user's function, and those outside them, on the calling thread."""

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.pool.arguments import EnvIds, action_array, check_action_values, env_id_array
from envscale.pool.task import Info, PythonWrappers, Step, episode_keys
from envscale.tasks.builders.chains import Array, Chains, Form, Rows
from envscale.tasks.builders.reading import Build

_FLAG = Form(np.dtype(np.bool_), ())


class OuterWrappers(PythonWrappers):
    """Their states are in the envs' bytes, like the others'."""

    addresses: NDArray[np.uintp]  # of the envs, once the pool is open

    def __init__(self, chains: Chains, build: Build, inner_action_space: Space[Any]) -> None:
        self._chains, self._inner_action_space = chains, inner_action_space
        self.observation_space, self.action_space = build.observation_space, build.action_space
        self.info_keys = [key for group in chains.late_statistics for key in episode_keys(group)]
        self._declared = Form.of(build.observation_space)
        self._last_observation = None  # where an env keeps it
        if chains.late_observations or chains.observation_run.form != self._declared:
            self._last_observation = chains.reserve(self._declared.size)

    def wrap_actions(self, actions: Any, ids: EnvIds | None) -> Any:
        """As in Gymnasium, no function sees the action of an env that will only be reset."""
        if not self._chains.action_calls:
            return actions
        rows = Rows(self.addresses, env_id_array(ids, len(self.addresses)))
        space: Any = self.action_space
        given = action_array(space, actions, len(rows.ids))
        check_action_values(space, given, rows.ids)
        has_ended = self._chains.wrapped.episode + ffi.offsetof("es_wrapped_episode", "has_ended")
        will_step = ~rows.read(has_ended, _FLAG)
        if not will_step.any():
            inner = Form.of(self._inner_action_space)
            return np.zeros((len(given), *inner.shape), inner.dtype)
        wrapped = self._chains.wrap_actions(rows.ids[will_step], given[will_step])
        every_row = np.zeros((len(given), *wrapped.shape[1:]), wrapped.dtype)
        every_row[will_step] = wrapped
        return every_row

    def wrap_results(self, result: Step, ids: EnvIds, events: NDArray[np.uint8]) -> Step:
        observations, rewards, terminated, truncated, info = result
        batch = Rows(self.addresses, ids, events)
        if self._last_observation is not None:
            observations = self._wrap_observations(batch, observations, info)
        if steps := self._chains.late_outcomes:
            totals = np.zeros((len(rewards), 3 * len(self._chains.late_statistics)))
            self._chains.wrap_outcomes(steps, batch, rewards, terminated, totals)
            if totals.any():
                self._report_episodes(totals, info.get("final_info", info))
        return observations, rewards, terminated, truncated, info

    def _wrap_observations(self, batch: Rows, given: Array, info: Info) -> Array:
        steps, declared = self._chains.late_observations, self._declared
        assert self._last_observation is not None
        is_new = batch.events & (lib.ES_STEPPED | lib.ES_RESET) != 0
        if not is_new.all():  # a masked reset returns the other envs' observations as they were
            observations = batch.read(self._last_observation, declared)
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
        observations = results.astype(declared.dtype, casting="same_kind", copy=False)
        batch.write(self._last_observation, observations)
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

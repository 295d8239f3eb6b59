"""The wrappers that keep running statistics, in the same attributes as Gymnasium's."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector
from gymnasium.wrappers.utils import RunningMeanStd

from envscale._native import ffi
from envscale.pool.base import Step
from envscale.wrappers._kernels import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    buffer,
    column,
    kernels,
    own_column,
)


class RecordEpisodeStatistics(vector.RecordEpisodeStatistics):
    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        # Gymnasium's takes the mask out of the dict that it is given.
        return super().reset(seed=seed, options=options and dict(options))

    def step(self, actions: Any) -> Step:
        _, rewards, terminated, truncated, info = result = self.env.step(actions)
        if not isinstance(info, dict):
            raise TypeError("RecordEpisodeStatistics needs a dict: put DictInfoToList outside it")
        count, now = self.env.num_envs, time.perf_counter()
        arrays = (
            own_column(self.episode_returns, FLOAT64, count),
            own_column(self.episode_start_times, FLOAT64, count),
            own_column(self.episode_lengths, INT64, count),
            own_column(self.prev_dones, BOOL, count),
        )
        same_step = self._autoreset_mode is AutoresetMode.SAME_STEP
        episodes = ffi.new("es_episodes *", (count, same_step, *arrays))
        flags = column(terminated, BOOL, count), column(truncated, BOOL, count)
        if endings := kernels.add_step(episodes, column(rewards, FLOAT64, count), *flags, now):
            key = self._stats_key
            if key in info or f"_{key}" in info:
                raise ValueError(f"the info already has {key!r}: give this wrapper a stats_key")
            returns, lengths, seconds = [np.empty(count, t) for t in (FLOAT64, INT64, FLOAT64)]
            ids: Any = np.empty(endings, INT64)
            kernels.report_episodes(episodes, now, *map(buffer, (returns, lengths, seconds, ids)))
            info[key] = {"r": returns, "l": lengths, "t": seconds}
            info[f"_{key}"] = self.prev_dones.copy()
            self.episode_count += endings
            kept = ids[-(self.return_queue.maxlen or endings) :]
            self.return_queue.extend(returns[kept].flat)
            self.length_queue.extend(lengths[kept].flat)
            self.time_queue.extend(seconds[kept].flat)
        return result


class NormalizeObservation(vector.NormalizeObservation):
    def observations(self, observations: Any) -> Any:
        rms = self.obs_rms
        if not _suits_kernel(observations, rms) or type(self.epsilon) is not float:
            return super().observations(observations)
        moments, normalized = np.array((rms.mean, rms.var)), np.empty(observations.shape, FLOAT32)
        kernels.normalize(
            observations.dtype == FLOAT64,
            buffer(observations),
            len(observations),
            rms.mean.size,
            buffer(moments),
            rms.count,
            bool(self._update_running_mean),
            self.epsilon,
            buffer(np.empty_like(moments)),
            buffer(normalized),
        )
        if self._update_running_mean:
            rms.mean, rms.var, rms.count = moments[0], moments[1], rms.count + len(observations)
        return normalized


class NormalizeReward(vector.NormalizeReward):
    def step(self, actions: Any) -> Step:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        count, rms = self.env.num_envs, self.return_rms
        moments = kernels.discount(
            count,
            self._autoreset_mode is AutoresetMode.SAME_STEP,
            self.gamma,
            type(self.gamma) is not np.float64,  # any other number leaves a float32 as it is
            own_column(self.accumulated_reward, FLOAT32, count),
            own_column(self._prev_dones, FLOAT32, count),
            column(rewards, FLOAT64, count),
            column(terminated, BOOL, count),
            column(truncated, BOOL, count),
            buffer(np.empty(count, FLOAT32)),
        )
        if self._update_running_mean and moments.count:
            mean, variance = np.float32(moments.mean), np.float32(moments.variance)
            rms.update_from_moments(mean, variance, moments.count)  # type: ignore[no-untyped-call]
        return observations, rewards / np.sqrt(rms.var + self.epsilon), terminated, truncated, info


def _suits_kernel(batch: Any, rms: Any) -> bool:
    """Whether all is of one float type, as it is from the second batch on. NumPy does the rest."""
    return (
        type(rms) is RunningMeanStd
        and type(batch) is type(rms.mean) is type(rms.var) is np.ndarray
        and type(rms.count) is float
        and batch.dtype == rms.mean.dtype == rms.var.dtype in (FLOAT32, FLOAT64)
        and batch.shape[1:] == rms.mean.shape == rms.var.shape
        and rms.mean.size > 1  # NumPy sums a single column in another order
        and batch.flags.c_contiguous
    )

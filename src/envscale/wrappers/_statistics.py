"""The wrappers that keep running statistics, in the same attributes as Gymnasium's."""

import functools
import time
from typing import Any

import numpy as np
from gymnasium.wrappers import vector
from gymnasium.wrappers.utils import RunningMeanStd

from envscale.pool.base import Step
from envscale.wrappers._kernels import (
    BOOL,
    DOUBLES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    Binding,
    from_buffer,
    kernels,
    outcomes,
)


class RecordEpisodeStatistics(vector.RecordEpisodeStatistics):
    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        # Gymnasium's takes the mask out of the dict that it is given.
        return super().reset(seed=seed, options=options and dict(options))

    def step(self, actions: Any) -> Step:
        result: Step = self.env.step(actions)
        if not isinstance(result[4], dict):
            raise TypeError("RecordEpisodeStatistics needs a dict: put DictInfoToList outside it")
        episodes = self._binding.to(
            self,
            self.episode_returns,
            self.episode_start_times,
            self.episode_lengths,
            self.prev_dones,
        )
        count, now = episodes.num_envs, time.perf_counter()
        if endings := kernels.add_step(episodes, *outcomes(result, count), now):
            key, info = self._stats_key, result[4]
            if key in info or f"_{key}" in info:
                raise ValueError(f"the info already has {key!r}: give this wrapper a stats_key")
            report: Any = np.empty((3, count + endings))
            kernels.report_episodes(episodes, now, endings, from_buffer(report))
            returns, lengths, seconds = report[0], report[1].view(INT64), report[2]
            info[key] = {"r": returns[:count], "l": lengths[:count], "t": seconds[:count]}
            info[f"_{key}"] = self.prev_dones.copy()
            self.episode_count += endings
            kept = min(endings, self.return_queue.maxlen or endings)
            self.return_queue.extend(returns[-kept:].flat)
            self.length_queue.extend(lengths[-kept:].flat)
            self.time_queue.extend(seconds[-kept:].flat)
        return result

    @functools.cached_property
    def _binding(self) -> Binding:
        return Binding("es_episodes", (FLOAT64, FLOAT64, INT64, BOOL))


class NormalizeObservation(vector.NormalizeObservation):
    def observations(self, observations: Any) -> Any:
        rms = self.obs_rms
        if not _suits_kernel(observations, rms) or type(self.epsilon) is not float:
            return super().observations(observations)
        moments, normalized = np.array((rms.mean, rms.var)), np.empty(observations.shape, FLOAT32)
        kernels.normalize(
            observations.dtype == FLOAT64,
            from_buffer(observations),
            len(observations),
            rms.mean.size,
            from_buffer(moments),
            rms.count,
            bool(self._update_running_mean),
            self.epsilon,
            from_buffer(bytearray(moments.nbytes)),
            from_buffer(FLOATS, normalized),
        )
        if self._update_running_mean:
            rms.mean, rms.var, rms.count = moments[0], moments[1], rms.count + len(observations)
        return normalized


class NormalizeReward(vector.NormalizeReward):
    def step(self, actions: Any) -> Step:
        result = self.env.step(actions)
        returns = self._binding.to(self, self.accumulated_reward, self._prev_dones)
        rms: Any = self.return_rms
        returns.mean, returns.variance, returns.count = rms.mean, rms.var, rms.count
        normalized = np.empty(returns.num_envs)
        kernels.normalize_rewards(
            returns,
            self.gamma,
            type(self.gamma) is not np.float64,  # any other number leaves a float32 as it is
            bool(self._update_running_mean),
            self.epsilon,
            *outcomes(result, len(normalized)),
            from_buffer(DOUBLES, normalized),
        )
        if returns.count != rms.count:
            rms.mean, rms.var = np.float64(returns.mean), np.float64(returns.variance)
            rms.count = returns.count
        return result[0], normalized, result[2], result[3], result[4]

    @functools.cached_property
    def _binding(self) -> Binding:
        return Binding("es_returns", (FLOAT32, FLOAT32))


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

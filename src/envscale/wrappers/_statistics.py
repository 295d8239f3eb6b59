"""The wrappers that keep running statistics, in the same attributes as Gymnasium's."""

import functools
import time
from collections import deque
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import vector
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from envscale.pool.base import Step
from envscale.wrappers._kernels import (
    BOOL,
    DOUBLES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    Binding,
    UsesKernels,
    from_buffer,
    outcomes,
)


class _Backlog:
    """Fills the queues of past episodes, but not before somebody has asked for one of them.

    Making three NumPy scalars per episode would cost more than all the counting.
    """

    def __init__(self, queues: list[deque[Any]]) -> None:
        self._queues = queues  # of returns, lengths and seconds
        self._reports: deque[NDArray[Any]] = deque(maxlen=queues[0].maxlen)
        self._is_watched = False

    def add(self, report: NDArray[Any]) -> None:
        self._reports.append(report)
        if self._is_watched:
            self.queues()

    def queues(self) -> list[deque[Any]]:
        self._is_watched = True  # a queue may be kept, and must then stay current
        while self._reports:
            returns, lengths, seconds = self._reports.popleft()
            for queue, values in zip(
                self._queues, (returns, lengths.view(INT64), seconds), strict=True
            ):
                queue.extend(values[-(queue.maxlen or len(values)) :].flat)
        return self._queues


def _queue(place: int) -> Any:
    def replace(wrapper: Any, queue: deque[Any]) -> None:
        wrapper._backlog.queues()[place] = queue

    return property(lambda wrapper: wrapper._backlog.queues()[place], replace)


class RecordEpisodeStatistics(UsesKernels, vector.RecordEpisodeStatistics):
    return_queue, length_queue, time_queue = map(_queue, range(3))

    def __init__(
        self, env: VectorEnv[Any, Any, Any], buffer_length: int = 100, stats_key: str = "episode"
    ) -> None:
        self._backlog = _Backlog([deque()] * 3)
        super().__init__(env, buffer_length, stats_key)
        self._backlog = _Backlog(self._backlog.queues())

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
        if endings := self._kernels.add_step(episodes, *outcomes(result, count), now):
            key, info = self._stats_key, result[4]
            if key in info or f"_{key}" in info:
                raise ValueError(f"the info already has {key!r}: give this wrapper a stats_key")
            report: Any = np.empty((3, count + endings))
            self._kernels.report_episodes(episodes, now, endings, from_buffer(report))
            lengths = report[1, :count].view(INT64)
            info[key] = {"r": report[0, :count], "l": lengths, "t": report[2, :count]}
            info[f"_{key}"] = self.prev_dones.copy()
            self.episode_count += endings
            self._backlog.add(report[:, count:].copy())
        return result

    @functools.cached_property
    def _binding(self) -> Binding:
        return Binding("es_episodes", (FLOAT64, FLOAT64, INT64, BOOL))


class NormalizeObservation(UsesKernels, vector.NormalizeObservation):
    def observations(self, observations: Any) -> Any:
        rms = self.obs_rms
        if not _suits_kernel(observations, rms) or type(self.epsilon) is not float:
            return super().observations(observations)
        mean, rows, updates = rms.mean, len(observations), bool(self._update_running_mean)
        work, normalized = (
            np.empty((4, *mean.shape), mean.dtype),
            np.empty(observations.shape, FLOAT32),
        )
        self._kernels.normalize(
            mean.itemsize == 8,
            from_buffer(observations),
            rows,
            mean.size,
            from_buffer(mean),
            from_buffer(rms.var),
            rms.count,
            updates,
            self.epsilon,
            from_buffer(work),
            from_buffer(FLOATS, normalized),
        )
        if updates:
            rms.mean, rms.var, rms.count = work[0], work[1], rms.count + rows
        return normalized


class NormalizeReward(UsesKernels, vector.NormalizeReward):
    def step(self, actions: Any) -> Step:
        result = self.env.step(actions)
        returns = self._binding.to(self, self.accumulated_reward, self._prev_dones)
        rms: Any = self.return_rms
        returns.mean, returns.variance, returns.count = rms.mean, rms.var, rms.count
        normalized = np.empty(returns.num_envs)
        self._kernels.normalize_rewards(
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
        and batch.flags.carray
        and rms.mean.flags.carray
        and rms.var.flags.carray
    )

"""The envs that the probe puts in its workers: the user's with a meter on it, and a stand-in."""

import contextlib
import faulthandler
import itertools
import os
import pickle
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import psutil
from gymnasium import Space

from envscale.pool.process.agents import AgentAxis
from envscale.pool.process.description import steppable

Row = tuple[float, float, float, bool]  # as in `Calls`
_INFO_SAMPLES = 16


def build_traceably(build: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """From here on, this process prints its stack when its supervisor asks."""
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    return build(**kwargs)


@dataclass(frozen=True)
class Specimen:
    agents: int | None
    build_seconds: float
    memory_bytes: int
    observation: Any
    infos: list[dict[str, Any]]  # of the first steps

    @property
    def observation_bytes(self) -> int:
        return _size(self.observation)

    @property
    def info_bytes(self) -> int:
        return sum(len(pickle.dumps(info)) for info in self.infos if info) // len(self.infos)


class Metered(gymnasium.Env[Any, Any]):
    """Times each call of an env. A multi-agent env's episode ends with its last agent."""

    def __init__(self, build: Callable[..., Any], kwargs: dict[str, Any]) -> None:
        self._memory_before, start = psutil.Process().memory_info().rss, time.perf_counter()
        self._env = steppable(build_traceably(build, kwargs))
        self._build_seconds = time.perf_counter() - start
        self._has_agents = isinstance(self._env, AgentAxis)
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space
        self._rows: list[Row] = []
        self._infos: list[dict[str, Any]] = []
        self._schedstat: int | None = None
        with contextlib.suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self._timed(lambda: self._env.reset(seed=seed), is_reset=True)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = self._timed(lambda: self._env.step(action), is_reset=False)
        observation, reward, terminated, truncated, info = result
        if len(self._infos) < _INFO_SAMPLES:
            self._infos.append(info)
        if self._has_agents:
            return observation, sum(reward), not any(self._env.acting()), False, info
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._env.close()

    def take_rows(self) -> list[Row]:
        rows, self._rows = self._rows, []
        return rows

    def specimen(self) -> Specimen:
        return Specimen(
            len(self._env.agents) if self._has_agents else None,
            self._build_seconds,
            psutil.Process().memory_info().rss - self._memory_before,
            self._observation,
            self._infos,
        )

    def _timed(self, call: Callable[[], Any], is_reset: bool) -> Any:
        waited, start, cpu = self._clocks()
        result = call()
        waited_after, end, cpu_after = self._clocks()
        self._rows.append((end - start, cpu_after - cpu, waited_after - waited, is_reset))
        return result

    def _clocks(self) -> tuple[float, float, float]:
        """Seconds of waiting for a CPU, of the wall and of CPU time, all at one moment."""
        waited = self._waited()
        while True:
            cpu, now = time.thread_time(), time.perf_counter()
            before, waited = waited, self._waited()
            if waited == before:  # or this thread lost its CPU between the readings
                return waited, now, cpu

    def _waited(self) -> float:
        if self._schedstat is None:
            return 0.0
        return int(os.pread(self._schedstat, 96, 0).split()[1]) / 1e9


class StandIn(gymnasium.Env[Any, Any]):
    """Does no work, so that a step of it is all hand-off."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, space: Space[Any], observation: Any) -> None:
        self.observation_space = space
        self._observation = observation
        self.use_infos([{}])

    def use_infos(self, infos: list[dict[str, Any]]) -> None:
        self._infos = itertools.cycle(infos)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._observation, 0.0, False, False, next(self._infos)


def _size(value: Any) -> int:
    if isinstance(value, dict | tuple):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    if isinstance(value, int | float):
        return 8
    return int(value.nbytes) if hasattr(value, "nbytes") else len(pickle.dumps(value))

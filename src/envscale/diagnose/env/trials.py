"""Try the ways of stepping an env that are most likely to be its best."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil
from gymnasium import Space
from gymnasium.vector import SyncVectorEnv

from envscale.diagnose.env.measurements import Configuration
from envscale.diagnose.env.meter import Specimen, build_traceably
from envscale.diagnose.env.pace import Pace, action_batches
from envscale.errors import UnsupportedError
from envscale.factory import make
from envscale.pool.base import Pool

_FOR_LOOP_ENVS = 8
_WAYS = 4


@dataclass(frozen=True)
class Subject:
    """The env, as the user named it."""

    name: str
    kwargs: dict[str, Any]
    is_id: bool
    build: Callable[[], Any]

    @property
    def code(self) -> str:
        """The arguments of `envscale.make` that name it."""
        return ", ".join([repr(self.name), *self._keywords])

    @property
    def builder_code(self) -> str:
        if self.is_id:
            return f"lambda: gymnasium.make({self.code})"
        return f"lambda: {self.name.replace(':', '.')}({', '.join(self._keywords)})"

    @property
    def _keywords(self) -> list[str]:
        return [f"{key}={value!r}" for key, value in self.kwargs.items()]


def affordable(workers: int, specimen: Specimen, longest_call: float, seconds: float) -> int:
    """How many envs a worker can serve in `seconds`, with all in a quarter of the free memory."""
    each = max(1, specimen.memory_bytes + 3 * specimen.observation_bytes)
    by_memory = psutil.virtual_memory().available // (4 * workers * each)
    return max(1, int(min(by_memory, seconds / (specimen.build_seconds + longest_call))))


class Trials:
    def __init__(self, subject: Subject, pace: Pace, workers: int, seconds: float) -> None:
        self._subject = subject
        self._build = functools.partial(build_traceably, subject.build)
        self._pace = pace
        self._workers = workers
        self._seconds = seconds / _WAYS
        self.results: list[Configuration] = []

    def for_loop(self, most: int) -> None:
        count = min(most, _FOR_LOOP_ENVS)
        self._pace.announce("trying a for-loop")
        with contextlib.closing(SyncVectorEnv([self._build] * count)) as envs:
            code = f"gymnasium.vector.SyncVectorEnv([{self._subject.builder_code}] * {count})"
            self._in_lock_step(envs, code)

    def process(self, per_worker: int) -> None:
        count = per_worker * self._workers
        batch = max(1, count // 4)
        self._pace.announce(f"trying the process engine with {count} envs")
        with make(
            self._build, count, batch_size=batch, num_threads=self._workers, engine="process"
        ) as envs:
            self._in_lock_step(envs, self._call(count, "process"))
            self._first_ready(envs, self._call(count, "process", f", batch_size={batch}"))

    def native(self, per_worker: int, space: Space[Any]) -> None:
        count, subject = per_worker * self._workers, self._subject
        self._pace.announce("looking for a native version")
        with (
            contextlib.suppress(UnsupportedError),
            make(
                subject.name, count, num_threads=self._workers, engine="native", **subject.kwargs
            ) as envs,
        ):
            if envs.single_observation_space == space:  # the Atari pool also preprocesses
                self._in_lock_step(envs, self._call(count, "native"))

    def _call(self, count: int, engine: str, more: str = "") -> str:
        return (
            f"envscale.make({self._subject.code}, num_envs={count}{more}, "
            f"num_threads={self._workers}, engine={engine!r})"
        )

    def _in_lock_step(self, envs: Any, code: str) -> None:
        actions = action_batches(envs.single_action_space, envs.num_envs)
        envs.reset(seed=0)
        self._record(code, envs.num_envs, lambda: envs.step(next(actions)))

    def _first_ready(self, envs: Pool, code: str) -> None:
        actions = action_batches(envs.single_action_space, envs.batch_size)

        def exchange() -> None:
            ready = envs.recv()[4]["env_id"]
            envs.send(next(actions), ready)

        envs.send(next(action_batches(envs.single_action_space, envs.num_envs)))
        self._record(code, envs.batch_size, exchange)

    def _record(self, code: str, steps_per_call: int, call: Callable[[], object]) -> None:
        self._pace.measure(call, self._seconds / 5, least=1)
        window = self._pace.measure(call, self._seconds * 4 / 5)
        self.results.append(Configuration(code, steps_per_call * window.steps / window.seconds))

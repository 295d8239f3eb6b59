"""An open pool, as the timing loop sees it."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from envscale.study.spec import CellSpec, RankSpec

_QUICK_RESET_SECONDS = 0.1


class Stepper:
    call_limit = math.inf  # the window ends after this many calls at the latest
    # While this is a list, each call adds to it how many episodes ended in that call.
    episode_ends: list[int] | None = None
    reset_lag = 0  # calls between an episode's end and the reset that follows it

    def run(self, calls: int) -> int:
        """Step `calls` batches, and return how many env steps that was."""
        raise NotImplementedError

    def close(self) -> None:
        """End its threads and processes."""

    def time_reset(self) -> float:
        """The seconds that resetting all its envs takes. Called before the first step."""
        return 0.0

    def window_opens(self) -> None:
        """The warm-up is over."""

    def extras(self) -> dict[str, float]:
        """The method's own figures for the window."""
        return {}

    def versions(self) -> dict[str, str]:
        """What else decides the speed, beside the versions of the method's packages."""
        return {}

    def pinned_tasks(self) -> Sequence[int]:
        """The thread or process meant to be on each of the planned CPUs, if any is."""
        return ()

    def buffer_addresses(self) -> Sequence[int]:
        """Addresses inside the memory that stepping writes."""
        return ()


class PoolStepper(Stepper):
    """Steps anything with the calls of a Gymnasium vector env. The pool is already reset."""

    def __init__(self, pool: Any, rank: RankSpec, action_space: Any = None) -> None:
        import numpy as np

        from envscale.jobs.envs.actions import action_batches

        self.pool, self.rank = pool, rank
        self.episode_ends = []
        self.reset_lag = rank.num_envs // rank.batch_size
        self.latest: Any = None  # the last result, which is alive as a training loop's would be
        self._count = np.count_nonzero
        space = pool.single_action_space if action_space is None else action_space
        batches = action_batches(space, rank.batch_size, rank.cell.env.action_scale, rank.seed)
        self._actions: Iterator[Any] = itertools.cycle(batches)
        if rank.cell.pause:
            self._actions = _after_pauses(self._actions, rank.cell.pause)

    def time_reset(self) -> float:
        return seconds_of(self.pool.reset)

    def ended(self, result: Any) -> Any:
        """For each env of a step's result, whether its episode is over."""
        return result[2] | result[3]

    def run(self, calls: int) -> int:
        step, latest, ends = self.pool.step, self.latest, self.episode_ends
        for actions in itertools.islice(self._actions, calls):
            latest = step(actions)
            if ends is not None:
                ends.append(int(self._count(self.ended(latest))))
        self.latest = latest
        return calls * self.rank.batch_size

    def buffer_addresses(self) -> Sequence[int]:
        observations = self.latest[0] if self.latest else ()
        parts = observations.values() if isinstance(observations, dict) else [observations]
        return [part.ctypes.data for part in parts if hasattr(part, "ctypes")]

    def close(self) -> None:
        self.pool.close()


class AsyncStepper(PoolStepper):
    """Receives the first envs that are ready, and sends them on. A reset is pending."""

    def run(self, calls: int) -> int:
        send, recv, latest, ends = self.pool.send, self.pool.recv, self.latest, self.episode_ends
        for _ in range(calls):
            latest = recv()
            send(next(self._actions), latest[4]["env_id"])  # a policy works between the two
            if ends is not None:
                ends.append(int(self._count(self.ended(latest))))
        self.latest = latest
        return calls * self.rank.batch_size


def shape_of(spec: CellSpec | RankSpec) -> dict[str, Any]:
    """Its counts, as the keywords that envscale, EnvPool and ale-py all take."""
    workers = spec.workers if isinstance(spec, CellSpec) else spec.placement.workers
    return {"num_envs": spec.num_envs, "batch_size": spec.batch_size, "num_threads": workers}


def seconds_of(reset: Callable[[], object]) -> float:
    """A quick one is timed twice, since cold caches or a busy machine could be much of it."""
    began = time.perf_counter()
    reset()
    between = time.perf_counter()
    if between - began > _QUICK_RESET_SECONDS:
        return between - began
    reset()
    return min(between - began, time.perf_counter() - between)


def _after_pauses(batches: Iterator[Any], seconds: float) -> Iterator[Any]:
    """Busy, as a policy is: a sleep would hand its CPU to the workers."""
    for batch in batches:
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            pass
        yield batch

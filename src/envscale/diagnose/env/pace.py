"""Step pools for a set time, and show the supervisor that they still answer."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gymnasium import Space
from gymnasium.vector.utils import batch_space

from envscale.jobs.methods.stepper import Stepper
from envscale.jobs.timing.loop import TimingLoop, Window
from envscale.system.files import write_whole

_BEAT_SECONDS = 0.1
_EVERY_BURST, _AT_ONCE = 10**9, 1e-6
_ACTION_BATCHES = 61
_ACTION_SECONDS = 0.1


class Pace:
    """The supervisor reads the stage from `stage_file`, and a sign of life from its date."""

    def __init__(self, stage_file: Path) -> None:
        self._file = stage_file
        self._due = 0.0

    def announce(self, stage: str) -> None:
        write_whole(self._file, stage, durable=False)

    def measure(self, call: Callable[[], object], seconds: float, least: int = 2) -> Window:
        """On the suite's timing loop, with each call as one step, and each burst as one slice."""
        loop = TimingLoop(_Calls(call, self._beat))
        windows = [loop.measure(seconds, _EVERY_BURST)]
        while sum(window.steps for window in windows) < least:
            windows.append(loop.measure(_AT_ONCE, 1))
        return Window(
            tuple(part for window in windows for part in window.slice_seconds),
            tuple(part for window in windows for part in window.slice_steps),
        )

    def _beat(self) -> None:
        if (now := time.perf_counter()) > self._due:
            self._file.touch()
            self._due = now + _BEAT_SECONDS


class _Calls(Stepper):
    def __init__(self, call: Callable[[], object], beat: Callable[[], None]) -> None:
        self._call = call
        self._beat = beat

    def run(self, calls: int) -> int:
        for _ in range(calls):
            self._beat()  # A burst of calls that turn slow must not look like a hang.
            self._call()
        return calls

    def close(self) -> None:
        """The pool is its caller's."""


def action_batches(space: Space[Any], rows: int) -> Iterator[Any]:
    """Random actions without end. They are drawn beforehand, as that can cost more than a step."""
    batched = batch_space(space, rows)
    batched.seed(0)
    batches, end = [batched.sample()], time.perf_counter() + _ACTION_SECONDS
    while len(batches) < _ACTION_BATCHES and time.perf_counter() < end:
        batches.append(batched.sample())
    return itertools.cycle(batches)

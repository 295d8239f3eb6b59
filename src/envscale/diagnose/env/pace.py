"""Step pools for a set time, and show the supervisor that they still answer."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gymnasium import Space
from gymnasium.vector.utils import batch_space

from envscale.jobs.timing.loop import TimingLoop, Window
from envscale.system.files import write_whole

_BEAT_SECONDS = 0.1
_EVERY_BURST = 10**9
_ACTION_BATCHES = 61
_ACTION_SECONDS = 0.1


class Pace:
    """The supervisor reads the stage from `stage_file`, and a sign of life from its date."""

    def __init__(self, stage_file: Path) -> None:
        self._file = stage_file
        self._beat_due = 0.0

    def announce(self, stage: str) -> None:
        write_whole(self._file, stage, durable=False)

    def measure(self, call: Callable[[], object], seconds: float, least: int = 2) -> Window:
        """On the suite's timing loop, with each call as one step, and each burst as one slice."""

        def run(calls: int) -> int:
            for _ in range(calls):  # a burst of calls that turn slow must not look like a hang
                if (now := time.perf_counter()) > self._beat_due:
                    self._file.touch()
                    self._beat_due = now + _BEAT_SECONDS
                call()
            return calls

        loop = TimingLoop(run)
        windows = [loop.measure(seconds, _EVERY_BURST)]
        while sum(window.steps for window in windows) < least:
            windows.append(loop.measure(0))
        return Window.joined(windows, _EVERY_BURST)


def sampled_actions(space: Space[Any], rows: int) -> Iterator[Any]:
    """Endless batches of any space, drawn beforehand, as that can cost more than a step."""
    batched = batch_space(space, rows)
    batched.seed(0)
    batches, end = [batched.sample()], time.perf_counter() + _ACTION_SECONDS
    while len(batches) < _ACTION_BATCHES and time.perf_counter() < end:
        batches.append(batched.sample())
    return itertools.cycle(batches)

"""Step pools for a set time, and show the supervisor that they still answer."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gymnasium import Space
from gymnasium.vector.utils import batch_space

from envscale.system.files import write_whole

_BEAT_SECONDS = 0.1
_ACTION_BATCHES = 61
_ACTION_SECONDS = 0.1


class Pace:
    """The supervisor reads the stage from `stage_file`, and a sign of life from its date."""

    def __init__(self, stage_file: Path) -> None:
        self._file = stage_file
        self._due = 0.0

    def announce(self, stage: str) -> None:
        write_whole(self._file, stage, durable=False)

    def repeat(self, call: Callable[[], object], seconds: float, least: int = 2) -> list[float]:
        """How long each call took."""
        durations: list[float] = []
        now = time.perf_counter()
        end = now + seconds
        while now < end or len(durations) < least:
            if now > self._due:
                self._file.touch()
                self._due = now + _BEAT_SECONDS
            start = time.perf_counter()
            call()
            now = time.perf_counter()
            durations.append(now - start)
        return durations


def action_batches(space: Space[Any], rows: int) -> Iterator[Any]:
    """Random actions without end. They are drawn beforehand, as that can cost more than a step."""
    batched = batch_space(space, rows)
    batched.seed(0)
    batches, end = [batched.sample()], time.perf_counter() + _ACTION_SECONDS
    while len(batches) < _ACTION_BATCHES and time.perf_counter() < end:
        batches.append(batched.sample())
    return itertools.cycle(batches)

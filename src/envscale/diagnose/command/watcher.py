"""Sampling a running tree of processes, as often as costs next to nothing."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from envscale.diagnose.command.rules import command_causes
from envscale.diagnose.command.timeline import Watched
from envscale.diagnose.split import published_split
from envscale.diagnose.usage import Snapshot
from envscale.study.sample import Cause
from envscale.system.cpus import cpu_limits
from envscale.system.energy import energy_meter

SHORTEST_SAMPLE, _LONGEST_SAMPLE = 0.1, 2.0
_SAMPLES_BEFORE_SLOWING = 3000
_SLEEP_TO_WORK = 20  # so that watching takes at most a twentieth of one CPU


class Watcher:
    """Watches the descendants of `keeper`. `cpus` are those that they are confined to, if any."""

    def __init__(self, keeper: int, cpus: Sequence[int] = ()) -> None:
        self._run, self._keeper = Watched(cpu_limits(cpus)), keeper
        self._first = self._last = Snapshot(keeper, self._run.machine.granted)

    @property
    def seconds(self) -> float:
        return self._last.time - self._first.time

    def sample(self) -> float:
        """Returns the seconds until the next sample is due."""
        if (early := self._last.time + SHORTEST_SAMPLE / 2 - time.monotonic()) > 0:
            return early + SHORTEST_SAMPLE / 2
        cost = time.thread_time()
        energy_meter(Path("/")).read()  # or its counters would go round unseen in a long run
        now = Snapshot(self._keeper, self._run.machine.granted)
        uses, load = now.since(self._last)
        if not (uses := [use for use in uses if use.pid != self._keeper]):
            return SHORTEST_SAMPLE  # not started yet, or ended
        seconds = now.time - self._last.time
        foreign = max(0.0, load.foreign - (time.thread_time() - cost) / seconds)  # not our own
        self._run.add(seconds, uses, dataclasses.replace(load, foreign=foreign))
        self._last = now
        by_age = min(_LONGEST_SAMPLE, self.seconds / _SAMPLES_BEFORE_SLOWING)
        return max(SHORTEST_SAMPLE, by_age, _SLEEP_TO_WORK * (time.thread_time() - cost))

    def watched(self, timer_folder: Path, exit_status: int | None) -> Watched:
        self._run.split, self._run.exit_status = published_split(timer_folder), exit_status
        return self._run

    def finish(self, timer_folder: Path) -> tuple[Cause, ...]:
        """What held the run back, largest first."""
        return tuple(command_causes(self.watched(timer_folder, None)))

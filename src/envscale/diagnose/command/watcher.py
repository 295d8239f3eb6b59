"""Sampling a running tree of processes, as often as costs next to nothing."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from envscale.diagnose.command.rules import command_causes
from envscale.diagnose.command.timeline import Moment, Timeline, Watched
from envscale.diagnose.split import published_split
from envscale.diagnose.usage import Snapshot, has_library
from envscale.study.sample import Cause
from envscale.system.cpus import cpu_limits
from envscale.system.energy import energy_meter

SHORTEST_SAMPLE, _LONGEST_SAMPLE = 0.1, 2.0
_SAMPLES_BEFORE_SLOWING = 3000
_SLEEP_TO_WORK = 20  # so that watching takes at most a twentieth of one CPU


class Watcher:
    """Watches the descendants of `keeper`. `cpus` are those that they are confined to, if any."""

    def __init__(self, keeper: int, cpus: Sequence[int] = ()) -> None:
        self._machine = cpu_limits(cpus)
        self._keeper = keeper
        self._timeline = Timeline()
        self._first = self._last = Snapshot(keeper, self._machine.granted)

    @property
    def seconds(self) -> float:
        return self._last.time - self._first.time

    def sample(self) -> float:
        """Returns the seconds until the next sample is due."""
        if (early := self._last.time + SHORTEST_SAMPLE / 2 - time.monotonic()) > 0:
            return early + SHORTEST_SAMPLE / 2
        cost = time.thread_time()
        energy_meter(Path("/")).read()  # or its counters would go round unseen in a long run
        last, now = self._last, Snapshot(self._keeper, self._machine.granted)
        if not (uses := [use for use in now.uses_since(last) if use.pid != self._keeper]):
            return SHORTEST_SAMPLE  # not started yet, or ended
        load, seconds = now.load_since(last), now.time - last.time
        foreign = max(0.0, load.foreign - (time.thread_time() - cost) / seconds)  # not our own
        sample = self._timeline.add(seconds, uses, dataclasses.replace(load, foreign=foreign))
        if sample.moment is Moment.SINGLE and not self._timeline.has_library:
            self._timeline.has_library = has_library(sample.busiest)
        self._last = now
        by_age = min(_LONGEST_SAMPLE, self.seconds / _SAMPLES_BEFORE_SLOWING)
        return max(SHORTEST_SAMPLE, by_age, _SLEEP_TO_WORK * (time.thread_time() - cost))

    def watched(self, timer_folder: Path, exit_status: int | None) -> Watched:
        return self._timeline.finish(self._machine, published_split(timer_folder), exit_status)

    def finish(self, timer_folder: Path) -> tuple[Cause, ...]:
        """What held the run back, largest first."""
        return tuple(command_causes(self.watched(timer_folder, None)))

"""What an attempt at a run takes over from the earlier ones, and when there have been enough."""

import dataclasses
import itertools
import math
import platform
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envscale.errors import UsageError
from envscale.jobs.evidence import conditions
from envscale.jobs.program.command import continues
from envscale.jobs.program.metrics import counter_among, read_curve
from envscale.launcher.run.rank import RankError
from envscale.launcher.run.repeat import Node
from envscale.study.attempts import Attempt, Attempts
from envscale.study.spec import CellSpec

OUT_OF_TIME = "its time was used up"  # an attempt's ending

_MOST_IDLE_REQUEUES = 3


class _Progress(NamedTuple):
    """What the metrics lines of an attempt count, as `steps` or the like."""

    first: float
    furthest: float
    uncounted: int  # the figures in files that have no such count

    @classmethod
    def of(cls, folder: Path) -> "_Progress":
        first, furthest, uncounted = math.inf, 0.0, 0
        for path in folder.glob("rank-*.metrics.jsonl"):
            curve = read_curve([path], ended_well=False)
            if counter := counter_among(curve):
                counts = curve[counter].values.tolist()
                first, furthest = min(first, *counts), max(furthest, *counts)
            else:
                uncounted += sum(len(column.lines) for column in curve.values())
        return cls(first, furthest, uncounted)


def check_progress(attempts: Attempts, requeues: int) -> None:
    """Before another attempt begins. `resume` sends a new job, which may try as often again."""
    try:
        attempts.check_records()
    except UsageError as error:
        raise RankError(f"{error}; to go on without that attempt's time, remove the file") from None
    if requeues < _MOST_IDLE_REQUEUES:
        return
    folders = attempts.counted()
    spans = [_Progress.of(folder) for folder in folders]
    if _starts_over(spans[:-_MOST_IDLE_REQUEUES], spans[-_MOST_IDLE_REQUEUES:]):
        raise RankError(
            f"it was requeued {_MOST_IDLE_REQUEUES} times with no new metrics line, and counted "
            "from the same step each time; have it load its state, and its count, from "
            "{checkpoints}, or resume with a longer slurm.time="
        )
    start_points = [Attempt.read(folder).start_point for folder in folders[-_MOST_IDLE_REQUEUES:]]
    if start_points.count(_point_reached(attempts, spans)) == _MOST_IDLE_REQUEUES:
        raise RankError(
            f"it was requeued {_MOST_IDLE_REQUEUES} times with no new metrics line or checkpoint; "
            "have it save in {checkpoints} on SIGTERM, or resume with a longer slurm.time="
        )


def _starts_over(before: Sequence[_Progress], last: Sequence[_Progress]) -> bool:
    """A program that saves checkpoints and never loads them changes them in every attempt."""
    firsts = {each.first for each in last}
    goes_further = _furthest(last) > _furthest(before)
    return bool(before) and len(firsts) == 1 and firsts != {math.inf} and not goes_further


def _point_reached(attempts: Attempts, spans: Sequence[_Progress]) -> str:
    """A line is new only if it goes further: a program that starts from nothing repeats its own."""
    uncounted = sum(each.uncounted for each in spans)
    return f"{attempts.checkpoints_digest()} {_furthest(spans)} {uncounted}"


def _furthest(spans: Sequence[_Progress]) -> float:
    return max([0.0, *(each.furthest for each in spans)])


class Continuation:
    """Make it once the attempt has begun, and before its ranks start."""

    def __init__(self, cell: CellSpec, attempts: Attempts, node: Node) -> None:
        self._attempts, self._is_named = attempts, continues(cell)
        is_continued = self.has_checkpoints()
        self._earlier = attempts.unstored() if is_continued else []
        self.blank = Attempt(
            is_continued,
            _point_reached(attempts, [_Progress.of(folder) for folder in self._earlier]),
            host=platform.node(),
            cpu_model=conditions.cpu_model(),
            sources=node.sources_of(cell),
        )
        self._timeout = node.timeout or math.inf
        # A run that has used up its time gets as much again from `resume`.
        latest_first = map(Attempt.read, reversed(self._earlier))
        spent = itertools.takewhile(lambda each: each.ending != OUT_OF_TIME, latest_first)
        self.seconds_allowed = self._timeout - sum(each.seconds for each in spent)

    def has_checkpoints(self) -> bool:
        """A program may also find their folder in its environment, which no plan can see."""
        return self._is_named or any(self._attempts.checkpoints.glob("*"))

    def why_stopped(self) -> str:
        reason = f"was stopped at timeout={self._timeout:g} s"
        if self.has_checkpoints():
            reason += " over all its attempts (`resume` gives it as long again)"
        return reason

    def summed(self, last: Attempt, rank: int) -> Attempt:
        parts = [*(Attempt.read(folder, rank) for folder in self._earlier), last]
        split: Counter[str] = Counter()
        for part in parts:
            split.update(part.split)
        return dataclasses.replace(
            last,
            seconds=sum(part.seconds for part in parts),
            cpu_seconds=sum(part.cpu_seconds for part in parts),
            peak_memory_bytes=max(part.peak_memory_bytes for part in parts),
            split=dict(split),
        )

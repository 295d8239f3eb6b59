"""Cells whose repeats are interleaved: which of them run next, and when they have run enough."""

import contextlib
import math
from collections.abc import Sequence

from envscale.jobs.envs.families import family_of
from envscale.launcher.dispatch import store
from envscale.launcher.grouping import sets_of, why_alone
from envscale.launcher.plan import MAX_REPEATS
from envscale.study import estimates
from envscale.study.folder import Study
from envscale.study.result import CellResult
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec


class OpenCell:
    """A cell that has no result yet, with the repeats that it has so far."""

    def __init__(self, study: Study, cell: CellSpec) -> None:
        self.cell = cell
        self.repeats = store.saved_repeats(study, cell)
        self.is_new = True  # it has had no repeat in this attempt
        self.alone = why_alone(cell)  # why it takes whole windows, if it does
        counts_earlier = cell.precision and cell.first_repeat
        self._extended = _extended_repeats(study, cell) if counts_earlier else []

    @property
    def next_repeats(self) -> list[int]:
        """The numbers of those that it lacks; or of one more, if it lacks none."""
        count = max(self.cell.repeats, len(self.repeats) + 1)
        return sorted(set(range(count)) - self.repeats.keys())[: count - len(self.repeats)]

    @property
    def samples(self) -> tuple[RankSample, ...]:
        return tuple(sample for _, ranks in sorted(self.repeats.items()) for sample in ranks)

    @property
    def may_gain_from_stops(self) -> bool:
        """A user's env may keep to the wall clock. Its first set in each attempt finds out."""
        return self.is_new and family_of(self.cell.env.id) == "python"

    def rates(self) -> estimates.Repeats:
        summary = CellResult(self.cell, "ok", samples=self.samples).summary()
        both = [*self._extended, *zip(summary.frames_per_second, summary.sets, strict=True)]
        values, sets = [value for value, _ in both], [name for _, name in both]
        return estimates.Repeats(values, sets, sequential=self.cell.precision > 0)


def _extended_repeats(study: Study, cell: CellSpec) -> list[tuple[float, str]]:
    """The rate and the set of each repeat of the cells that this one adds repeats to."""
    repeats: list[tuple[float, str]] = []
    for other in study.cells:
        if other.point == cell.point and other.id != cell.id:
            with contextlib.suppress(ResultError):
                summary = read_summary(study.result_path(other.id))
                sets = summary.sets or ("",) * len(summary.frames_per_second)
                repeats += zip(summary.frames_per_second, sets, strict=True)
    return repeats


class Comparison:
    def __init__(self, study: Study, cells: Sequence[CellSpec], seconds: float) -> None:
        """`seconds` is its share of `max_time`."""
        self.open = {cell.id: OpenCell(study, cell) for cell in cells}
        self._seconds = seconds
        self._earlier_rounds = min(len(each.repeats) for each in self.open.values())
        self.round_seconds: list[float] = []
        self._sets = sets_of([cell for cell in cells if not why_alone(cell)])

    def due(self) -> list[OpenCell]:
        """Those that need another repeat."""
        cells = self.open.values()
        open_ended = any(each.cell.max_time for each in cells) and not self._is_precise()
        return [each for each in cells if self._needs_more(each, open_ended)]

    def next_set(self, due: Sequence[OpenCell]) -> list[OpenCell]:
        """Those that take turns go first. A cell that takes whole windows is a set of one."""
        if due[0].cell.concurrent:
            return list(due)
        takes_turns = {each.cell.id for each in due if not each.alone}
        for cells in self._sets:
            if together := [self.open[cell.id] for cell in cells if cell.id in takes_turns]:
                return together
        return [due[0]]

    def halve(self, crowded: Sequence[OpenCell], why: str) -> None:
        """Make smaller sets of the one that holds these cells."""
        whole = next(cells for cells in self._sets if crowded[0].cell in cells)
        self._sets.remove(whole)
        for part in sets_of(whole, math.ceil(len(whole) / 2)):
            self._sets.append(part)
            if len(part) == 1 and (lone := self.open.get(part[0].id)):
                lone.alone = lone.alone or why

    def seconds_left(self, after_rounds: int = 0) -> float:
        """An earlier attempt's rounds are taken to have cost what this one's do."""
        rounds = len(self.round_seconds)
        each = sum(self.round_seconds) / max(1, rounds)
        return self._seconds - (self._earlier_rounds + rounds + after_rounds) * each

    def _needs_more(self, each: OpenCell, open_ended: bool) -> bool:
        count, cell = len(each.repeats), each.cell
        if not cell.max_time or not count:
            return count < cell.repeats
        wanted = MAX_REPEATS if open_ended else cell.repeats
        return count < wanted and self.seconds_left(after_rounds=1) >= 0

    def _is_precise(self) -> bool:
        targets = [each.cell.precision for each in self.open.values() if each.cell.precision]
        rates = [each.rates() for each in self.open.values()]
        enough = all(len(each.values) >= estimates.MIN_SEQUENTIAL_REPEATS for each in rates)
        return bool(targets) and enough and estimates.widest_margin(rates) <= min(targets)

"""Cells that are compared: which of them take turns together, and when they have run enough."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from envscale.jobs.availability import method_named
from envscale.jobs.families import family_of
from envscale.launcher.dispatch import outcomes
from envscale.launcher.planning.plan import MAX_REPEATS
from envscale.launcher.run.turns import subject_of
from envscale.study import estimates
from envscale.study.folder import Study
from envscale.study.result import CellResult
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec

# With more, a cell's turns would be seconds apart.
MOST_IN_A_SET = 48
_LONGEST_SHARED_SET_SECONDS = 10.0  # counted


@dataclass(eq=False)
class Member:
    """A cell that is being measured."""

    cell: CellSpec
    repeats: outcomes.Repeats
    inherited: bool  # it has repeats of an earlier attempt, not yet checked against a new one
    alone: str  # why it takes whole windows, if it does
    earlier: list[tuple[float, str]] = field(default_factory=list)  # of the cells that it extends

    @property
    def next_repeat(self) -> int:
        return min(set(range(len(self.repeats) + 1)) - self.repeats.keys())

    @property
    def may_gain_from_stops(self) -> bool:
        """A user's env may keep to the wall clock. Its first set in each attempt finds out."""
        is_first = self.inherited or not self.repeats
        return is_first and family_of(self.cell.env.id) == "python"

    def rates(self) -> estimates.Repeats:
        samples = tuple(sample for ranks in self.repeats.values() for sample in ranks)
        summary = CellResult(self.cell, "ok", samples=samples).summary()
        both = [*self.earlier, *zip(summary.frames_per_second, summary.sets, strict=True)]
        values, sets = [value for value, _ in both], [name for _, name in both]
        return estimates.Repeats(values, sets, sequential=self.cell.precision > 0)


class Comparison:
    def __init__(self, study: Study, cells: Sequence[CellSpec], seconds: float) -> None:
        """`seconds` is its share of `max_time`."""
        self.members = [_member(study, cell) for cell in cells]
        self._seconds = seconds
        self._rounds = min(len(each.repeats) for each in self.members)
        self._round_seconds: list[float] = []
        self._sets = [sorted(self.members, key=_point_of)]
        while large := next((c for c in self._sets if len(c) > MOST_IN_A_SET), None):
            self.part(large[0])

    def due(self) -> list[Member]:
        """Those that need another repeat."""
        open_ended = any(each.cell.max_time for each in self.members) and not self._is_precise()
        return [each for each in self.members if self._needs_more(each, open_ended)]

    def sets(self, due: Sequence[Member]) -> Iterator[list[Member]]:
        """Each shares the machine as one set. A cell that takes whole windows is one by itself."""
        for members in self._sets:
            if together := [each for each in members if each in due and not each.alone]:
                yield together
        yield from ([each] for each in due if each.alone)

    def part(self, member: Member, why: str = "") -> None:
        """Halve its set: between two envs if it has several, or else two worker counts."""
        members = next(each for each in self._sets if member in each)
        middle = len(members) // 2
        changes = _changes(members, lambda e: subject_of(e.cell)) or _changes(members, _point_of)
        cut = min(changes or [middle], key=lambda at: abs(at - middle))
        halves, at = [members[:cut], members[cut:]], self._sets.index(members)
        self._sets[at : at + 1] = halves
        for half in halves:
            if len(half) == 1:
                half[0].alone = half[0].alone or why

    def round_took(self, seconds: float) -> None:
        self._rounds += 1
        self._round_seconds.append(seconds)

    def seconds_left(self, after_rounds: int = 0) -> float:
        """An earlier attempt's rounds are taken to have cost what this one's do."""
        each = sum(self._round_seconds) / max(1, len(self._round_seconds))
        return self._seconds - (self._rounds + after_rounds) * each

    def _needs_more(self, member: Member, open_ended: bool) -> bool:
        count, cell = len(member.repeats), member.cell
        if not cell.max_time or not count:
            return count < cell.repeats
        wanted = MAX_REPEATS if open_ended else cell.repeats
        return count < wanted and self.seconds_left(after_rounds=1) >= 0

    def _is_precise(self) -> bool:
        target = min((e.cell.precision for e in self.members if e.cell.precision), default=0)
        rates = [each.rates() for each in self.members]
        enough = all(len(each.values) >= estimates.MIN_SEQUENTIAL_REPEATS for each in rates)
        return bool(target) and enough and estimates.widest_margin(rates) <= target


def joined_where_short(groups: Iterable[list[CellSpec]]) -> Iterator[list[CellSpec]]:
    """Short comparisons of several worker counts share their sets, so that each lasts longer.

    What a second CPU adds depends on what else its host runs, and that changes within seconds.
    No pairing cancels it, but turns that are spread over more time average it.
    """
    shared: list[CellSpec] = []
    for group in groups:
        if not _gains_from_sharing(group):
            yield group
            continue
        both = shared + group
        seconds = sum(cell.duration for cell in both)
        if shared and (len(both) > MOST_IN_A_SET or seconds > _LONGEST_SHARED_SET_SECONDS):
            yield shared
            both = group
        shared = both
    if shared:
        yield shared


def _gains_from_sharing(group: Sequence[CellSpec]) -> bool:
    has_own_end = any(cell.max_time for cell in group)
    return not has_own_end and len({cell.workers for cell in group if not _why_alone(cell)}) > 1


def _changes(members: Sequence[Member], key: Callable[[Member], object]) -> list[int]:
    keys = list(map(key, members))
    return [at for at in range(1, len(keys)) if keys[at] != keys[at - 1]]


def _member(study: Study, cell: CellSpec) -> Member:
    repeats = outcomes.saved_repeats(study, cell)
    member = Member(cell, repeats, inherited=bool(repeats), alone=_why_alone(cell))
    if cell.precision and cell.first_repeat:
        for other in study.cells:
            if other.point == cell.point and other.id != cell.id:
                with contextlib.suppress(ResultError):
                    summary = read_summary(study.result_path(other.id))
                    sets = summary.sets or ("",) * len(summary.frames_per_second)
                    member.earlier += zip(summary.frames_per_second, sets, strict=True)
    return member


def _why_alone(cell: CellSpec) -> str:
    if cell.nodes > 1:
        return "it runs on several nodes"
    return method_named(cell.method.name).whole_windows or ("" if cell.turn else "turn=0")


def _point_of(member: Member) -> tuple[str, int, int]:
    return subject_of(member.cell), member.cell.seed, member.cell.workers

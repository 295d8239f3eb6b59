"""How long cells take, and which of them run together.

A job holds comparisons, whose repeats are interleaved. A comparison holds sets, whose cells take
turns. `group` makes all three. Concurrent cells are one set, whose runs fill the machine.
"""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from envscale.jobs.availability import method_named
from envscale.launcher.sharing import Demand, at_once
from envscale.launcher.topology import Topology
from envscale.study.spec import CellSpec
from envscale.system.groups import split_by

MOST_IN_A_SET = 48  # with more, a cell's turns would be seconds apart

_UNKNOWN_RUN_SECONDS = 3600.0  # for a program whose `duration` was not given
_BARRIER_SECONDS = 2.0
_WITH_LEAD_INS = 1.3  # each turn begins uncounted
_STAGGERED = 1.5  # the warm-ups, on average
# No result of a comparison is final before its last round, so keep that from being far off.
_LONGEST_COMPARISON_SECONDS = 1800
_LONGEST_SHARED_SET_SECONDS = 10.0  # counted

# Where a group is cut, first to last. What is compared stays together longest: an env's methods
# at one point, and a program's worker counts.
_ENV_CUTS = ("pause", "env", "workers", "seed", "placement", "id")
_PROGRAM_CUTS = ("env", "params", "seed", "placement", "id")
_SET_CUTS = ("pause", "env", "seed", "workers", "id")


def repeat_seconds(cell: CellSpec) -> float:
    """An estimate, on the safe side, of one repeat with its start-up."""
    start_up = method_named(cell.method.name).setup_seconds
    if cell.nodes > 1:
        start_up += _BARRIER_SECONDS
    if cell.command:
        return start_up + (cell.duration or _UNKNOWN_RUN_SECONDS)
    return start_up + cell.warmup * _STAGGERED + cell.duration * _WITH_LEAD_INS


def estimated_seconds(cells: Iterable[CellSpec]) -> float:
    return sum(map(_cell_seconds, cells))


def job_seconds(cells: Sequence[CellSpec], machine: Topology) -> float:
    """An estimate for cells of which some may run side by side."""
    alone = estimated_seconds(cell for cell in cells if not cell.concurrent)
    return alone + sum(map(_wave_seconds, waves_of(cells, machine)))


def longest_first(cells: Iterable[CellSpec]) -> list[CellSpec]:
    """The order in which concurrent cells start: the short and narrow ones fill the gaps."""
    return sorted(cells, key=lambda cell: (-_cell_seconds(cell), -cell.workers))


def waves_of(cells: Sequence[CellSpec], machine: Topology) -> list[list[CellSpec]]:
    """The concurrent cells, in groups that the machine holds at once."""
    concurrent = longest_first(cell for cell in cells if cell.concurrent)
    whole = 1 + 1e-9  # ten tenths may add up to more than one
    return group(concurrent, lambda cell: 1 / at_once(machine, Demand.of(cell)), ["id"], whole)


def _wave_seconds(wave: Sequence[CellSpec]) -> float:
    return max(map(_cell_seconds, wave))


def _cell_seconds(cell: CellSpec) -> float:
    if cell.max_time:
        return max(cell.allowance, repeat_seconds(cell))
    return cell.repeats * repeat_seconds(cell)


def with_allowances(cells: Sequence[CellSpec]) -> list[CellSpec]:
    """Share out `max_time` beforehand, so that a study's jobs need not agree while they run."""
    totals: dict[float, float] = collections.defaultdict(float)
    for cell in cells:
        if cell.max_time:
            totals[cell.max_time] += repeat_seconds(cell)
    return [
        dataclasses.replace(c, allowance=c.max_time * repeat_seconds(c) / totals[c.max_time])
        if c.max_time
        else c
        for c in cells
    ]


def subject_of(cell: CellSpec) -> str:
    """The same for cells that are compared."""
    return repr((cell.env, cell.pause))


def why_alone(cell: CellSpec) -> str:
    """Why the cell cannot take turns, as far as its settings tell."""
    if cell.nodes > 1:
        return "it runs on several nodes"
    return method_named(cell.method.name).whole_windows or ("" if cell.turn else "turn=0")


def jobs_of(cells: Sequence[CellSpec], seconds: float, machine: Topology) -> list[list[CellSpec]]:
    cuts = _PROGRAM_CUTS if any(cell.command for cell in cells) else _ENV_CUTS
    alone = [cell for cell in cells if not cell.concurrent]
    jobs = group(alone, lambda cell: _cell_seconds(cell) / seconds, cuts)
    used = math.inf
    for wave in waves_of(cells, machine):
        if used + _wave_seconds(wave) > seconds:
            jobs.append([])
            used = 0
        jobs[-1] += wave
        used += _wave_seconds(wave)
    return jobs


def comparisons_of(cells: Sequence[CellSpec]) -> list[list[CellSpec]]:
    """One for each subject, except that short curves share one, so that its sets last longer.

    What a second CPU adds depends on what else its host runs, and that changes within seconds.
    No pairing cancels it, but turns that are spread over more time average it.
    """

    def share_of_time(cell: CellSpec) -> float:
        return cell.repeats * repeat_seconds(cell) / _LONGEST_COMPARISON_SECONDS

    def share_of_set(cell: CellSpec) -> float:
        counted = cell.duration / _LONGEST_SHARED_SET_SECONDS
        return max(counted, 1 / MOST_IN_A_SET, share_of_time(cell))

    concurrent = longest_first(cell for cell in cells if cell.concurrent)
    comparisons, short_curves = [concurrent] if concurrent else [], []
    for subject in split_by((cell for cell in cells if not cell.concurrent), subject_of):
        is_curve = len({cell.workers for cell in subject if not why_alone(cell)}) > 1
        has_own_end = any(cell.max_time for cell in subject)
        if is_curve and not has_own_end and sum(map(share_of_set, subject)) <= 1:
            short_curves += subject
        else:
            cuts = _PROGRAM_CUTS[:-1] if subject[0].command else _ENV_CUTS  # a curve stays whole
            comparisons += group(subject, share_of_time, cuts)
    return group(short_curves, share_of_set, _ENV_CUTS) + comparisons


def sets_of(cells: Sequence[CellSpec], most: int = MOST_IN_A_SET) -> list[list[CellSpec]]:
    """Of about equal size, and none with over `most` cells."""
    if not cells:
        return []
    size = math.ceil(len(cells) / math.ceil(len(cells) / most))
    return group(cells, lambda _: 1, _SET_CUTS, size)


def group(
    cells: Sequence[CellSpec],
    size_of: Callable[[CellSpec], float],
    cuts: Sequence[str],
    limit: float = 1.0,
) -> list[list[CellSpec]]:
    """Groups of cells that need the same nodes, and whose sizes add up to at most `limit`.

    Too many are cut where the first of the settings `cuts` differs, then the second, and so on.
    Neighbouring parts are then joined while they fit. A part that no cut divides may be too large.
    """

    def parts_of(part: list[CellSpec], cuts: Sequence[str]) -> Iterator[list[CellSpec]]:
        if not cuts or sum(map(size_of, part)) <= limit:
            yield part
            return
        for smaller in split_by(part, lambda cell: repr(getattr(cell, cuts[0]))):
            yield from parts_of(smaller, cuts[1:])

    groups: list[list[CellSpec]] = []
    for alike in split_by(cells, lambda cell: repr((cell.node_type, cell.nodes))):
        used = math.inf
        for part in parts_of(alike, cuts):
            size = sum(map(size_of, part))
            if used + size > limit:
                groups.append([])
                used = 0
            groups[-1] += part
            used += size
    return groups

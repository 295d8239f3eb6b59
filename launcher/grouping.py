"""How long cells take, and which of them belong together."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from envscale.jobs.availability import method_named
from envscale.study.spec import CellSpec

UNKNOWN_RUN_SECONDS = 3600.0  # for a program whose `duration` was not given

_BARRIER_SECONDS = 2.0
_WITH_LEAD_INS = 1.3  # each turn begins uncounted
_STAGGERED = 1.5  # on average
_NEVER_COMPARED = ("node_type", "nodes", "pause", "env")


def repeat_seconds(cell: CellSpec) -> float:
    """An estimate, on the safe side, of one repeat with its start-up."""
    start_up = method_named(cell.method.name).setup_seconds + _BARRIER_SECONDS * (cell.nodes > 1)
    if cell.command:
        return start_up + (cell.duration or UNKNOWN_RUN_SECONDS)
    return start_up + cell.warmup * _STAGGERED + cell.duration * _WITH_LEAD_INS


def estimated_seconds(cells: Iterable[CellSpec]) -> float:
    return sum(
        max(cell.allowance, repeat_seconds(cell)) if cell.max_time else _planned_seconds(cell)
        for cell in cells
    )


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


def _planned_seconds(cell: CellSpec) -> float:
    return cell.repeats * repeat_seconds(cell)


def comparisons(
    cells: Sequence[CellSpec], most_seconds: float, whole_curves: bool = False
) -> Iterator[list[CellSpec]]:
    """Groups whose repeats are interleaved on one machine.

    A group is all the cells of an env. If that is too long, it is those of one worker count, and
    so on, so that the methods at one point are parted last. Of a program it is the worker counts
    that are compared, so they are parted last, and with `whole_curves` never.
    """

    def split(group: Sequence[CellSpec], keys: list[str]) -> Iterator[list[CellSpec]]:
        parts = collections.defaultdict(list)
        for cell in group:
            parts[repr(getattr(cell, keys[0]))].append(cell)
        for part in parts.values():
            too_long = sum(map(_planned_seconds, part)) > most_seconds
            if keys[1:] and (keys[1] in _NEVER_COMPARED or too_long):
                yield from split(part, keys[1:])
            else:
                yield part

    order = ["workers", "seed", "placement", "id"]
    if any(cell.command for cell in cells):
        order = ["params", "seed", "placement", *([] if whole_curves else ["id"])]
    return split(cells, [*_NEVER_COMPARED, *order])

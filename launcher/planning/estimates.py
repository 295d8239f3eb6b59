"""How long cells take, and which of them belong together."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from envscale.jobs.availability import method_named
from envscale.study.spec import CellSpec

_BARRIER_SECONDS = 2.0


def repeat_seconds(cell: CellSpec) -> float:
    """An estimate, on the safe side, of one repeat with its start-up."""
    start_up = method_named(cell.method.name).setup_seconds + _BARRIER_SECONDS * (cell.nodes > 1)
    return start_up + cell.warmup + cell.duration


def estimated_seconds(cells: Iterable[CellSpec]) -> float:
    return sum(cell.repeats * repeat_seconds(cell) for cell in cells)


def comparisons(cells: Sequence[CellSpec], most_seconds: float) -> Iterator[list[CellSpec]]:
    """Groups whose repeats are interleaved on one machine.

    A group is all the cells of an env. If that is too long, it is those of one worker count, and
    so on, so that the methods at one point are parted last.
    """

    def split(group: Sequence[CellSpec], keys: list[str]) -> Iterator[list[CellSpec]]:
        parts = collections.defaultdict(list)
        for cell in group:
            parts[repr(getattr(cell, keys[0]))].append(cell)
        for part in parts.values():
            if keys[1:] and (keys[0] == "nodes" or estimated_seconds(part) > most_seconds):
                yield from split(part, keys[1:])
            else:
                yield part

    return split(cells, ["nodes", "env", "workers", "seed", "placement", "id"])

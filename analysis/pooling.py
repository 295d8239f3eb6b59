"""Cells that are alike, as one figure that knows what went in and what was left out."""

import itertools
import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from envscale.analysis.cell import Cell, value_text
from envscale.analysis.identity import grouped, identity, setting_texts


@dataclass
class PooledCell(Cell):
    joined: tuple[Cell, ...] = ()

    @property
    def parts(self) -> tuple[Cell, ...]:
        return self.joined


def as_repeats(cells: Sequence[Cell], axes: Sequence[str]) -> list[Cell]:
    """Without these settings, so that their values become repeats of one cell."""

    def stripped(cell: Cell) -> Cell:
        settings = {key: value for key, value in cell.settings.items() if key not in axes}
        over = (f"{key}={value_text(cell.settings[key])}" for key in axes if key in cell.settings)
        return replace(cell, settings=settings, pooled_over=", ".join(over))

    return list(map(stripped, cells))


def pooled(cells: Sequence[Cell]) -> list[Cell]:
    """One series' cells. One without a figure joins those with its settings, and is counted."""
    if len(cells) == 1:
        return list(cells)

    def point(cell: Cell) -> Hashable:
        return cell.workers, frozenset(setting_texts(cell).items())

    joined = []
    for members in grouped(cells, point).values():
        ran = (cell for cell in members if cell.ok)
        pools = list(grouped(ran, lambda cell: frozenset(identity(cell).items())).values()) or [[]]
        pools[0] += [cell for cell in members if not cell.ok]
        joined += [_joined(alike) if alike[1:] else alike[0] for alike in pools]
    return joined


def _joined(parts: list[Cell]) -> Cell:
    cells = [cell for cell in parts if cell.ok]
    first = cells[0] if cells else max(parts, key=lambda cell: cell.status == "failed")
    own = {field.name: getattr(first, field.name) for field in fields(Cell)}
    whole = PooledCell(**own, joined=tuple(parts))
    if len(cells) < 2:
        return whole
    chain = itertools.chain.from_iterable
    conditions = grouped(chain(cell.conditions.items() for cell in cells), lambda item: item[0])
    busy = [cell.busy_cpus for cell in cells if cell.busy_cpus is not None]
    typical = sorted(cells, key=lambda cell: cell.rate.value)[len(cells) // 2]
    names = dict.fromkeys(chain(cell.measures for cell in cells))
    return replace(
        whole,
        samples=tuple(chain(cell.samples for cell in cells)),
        sets=tuple(chain(cell.sets or [""] * len(cell.samples) for cell in cells)),
        precision=min((cell.precision for cell in cells if cell.precision), default=0.0),
        measures={name: tuple(tally(whole, name).values) for name in names},
        conditions={name: max(value for _, value in found) for name, found in conditions.items()},
        mismatches=tuple(chain(cell.mismatches for cell in cells)),
        busy_cpus=statistics.median(busy) if busy else None,
        peak_memory_bytes=max(cell.peak_memory_bytes or 0 for cell in cells) or None,
        watts=typical.watts,
        split=typical.split,
        causes=typical.causes,
        unsettled=next((cell.unsettled for cell in cells if cell.unsettled), ""),
        earlier_attempts=sum(cell.earlier_attempts for cell in cells),
    )


class Tally(NamedTuple):
    """A metric's values in one cell."""

    values: list[float]
    planned: int  # how many there would be if none were left out
    left_out: list[str]  # such as "seed=3 ended as nan"


def tally(cell: Cell, metric: str) -> Tally:
    """Runs of one seed say the same of a metric, so among several seeds they count as one."""
    seeds = grouped(cell.parts, lambda part: part.pooled_over)
    values, planned, left_out = [], 0, []
    for seed, parts in seeds.items():
        outcomes = [outcome for part in parts for outcome in _outcomes(part, metric)]
        finite = [outcome for outcome in outcomes if not isinstance(outcome, str)]
        if len(seeds) > 1:
            values += [statistics.median(finite)] if finite else []
            planned += 1
        else:
            values += finite
            planned += len(outcomes)
        for repeat, outcome in enumerate(outcomes):
            if isinstance(outcome, str):
                run = f"repeat {repeat}" if len(outcomes) > 1 or not seed else ""
                left_out.append(" ".join(filter(None, (seed, run, outcome))))
    return Tally(values, planned, left_out)


def _outcomes(cell: Cell, metric: str) -> list[float | str]:
    """Each repeat's value, or why it has none."""
    if not cell.ok:
        return [cell.gap]
    if metric not in cell.measures:
        return ["wrote no value"] * len(cell.samples)
    outcomes: list[float | str] = []
    flags = cell.unwritten.get(metric, ())
    for value, is_unwritten in itertools.zip_longest(cell.measures[metric], flags):
        if is_unwritten:
            outcomes.append("wrote no value")
        else:
            outcomes.append(value if math.isfinite(value) else f"ended as {value}")
    return outcomes

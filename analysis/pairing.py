"""One cell against another. Every ratio, speed-up, efficiency and winner comes from here."""

from collections.abc import Sequence

from envscale.analysis.cell import Cell
from envscale.study import estimates
from envscale.study.estimates import LEVEL, Estimate

Pair = tuple[Cell, Cell]


def ratio_of(cell: Cell, baseline: Cell | None, level: float = LEVEL) -> Estimate | None:
    """How many times as fast the cell is, from the sets in which the two took turns if they did."""
    if baseline is None or not (cell.ok and baseline.ok):
        return None
    if cell is baseline:
        return Estimate(1.0)
    return estimates.ratio(cell.repeats, baseline.repeats, level)


def mean_ratio_of(pairs: Sequence[Pair], level: float = LEVEL) -> Estimate | None:
    repeats = [(cell.repeats, baseline.repeats) for cell, baseline in pairs]
    return estimates.mean_ratio(repeats, level) if repeats else None


def efficiency_of(speedup: Estimate | None, growth: float) -> Estimate | None:
    """The speed-up as a share of the growth in workers or nodes."""
    return speedup and scaled(speedup, 1 / growth)


def scaled(estimate: Estimate, factor: float) -> Estimate:
    value, low, high = estimate
    return Estimate(value * factor, low and low * factor, high and high * factor)


def took_turns(cell: Cell, other: Cell) -> bool:
    return bool(cell.sets and other.sets and estimates.paired_ratios(cell.repeats, other.repeats))


def beats(cell: Cell, other: Cell) -> bool:
    """Beyond doubt. Cells that did not take turns must also have intervals that lie apart."""
    ratio = ratio_of(cell, other)
    if ratio is None or estimates.verdict(ratio) != "faster":
        return False
    return took_turns(cell, other) or (cell.rate.low or 0) > (other.rate.high or 0)


def contenders(cells: Sequence[Cell]) -> list[Cell]:
    """The fastest cell, and all that it does not beat. A winner is alone in this list."""
    ran = sorted((cell for cell in cells if cell.ok), key=lambda cell: -cell.rate.value)
    if not ran:
        return []
    first = next((cell for cell in ran[1:] if beats(cell, ran[0])), ran[0])
    return [first, *(cell for cell in ran if cell is not first and not beats(first, cell))]

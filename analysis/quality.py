"""Reasons to doubt the figures: each with the number that raised it, and what to try."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envscale.analysis import estimates
from envscale.analysis.cell import Cell, count_of
from envscale.analysis.table import percent


class _Rule(NamedTuple):
    problem: str
    measure: Callable[[Cell], float]
    limit: float
    evidence: Callable[[float], str]
    advice: str


def _throttled_share(cell: Cell) -> float:
    seconds, duration = cell.conditions.get("throttled_seconds", 0.0), cell.settings.get("duration")
    return seconds / duration if seconds and isinstance(duration, int | float) and duration else 0.0


_RULES = (
    _Rule(
        "noise",
        lambda cell: estimates.spread(cell.samples),
        0.10,
        lambda spread: f"repeats spread by {percent(spread)}",
        "Raise duration= or repeats=, or use an idle machine.",
    ),
    _Rule(
        "throttling",
        _throttled_share,
        0.01,
        lambda share: f"the CPU quota held it back for {percent(share)} of its window",
        "Use no more workers than the quota allows, or raise the quota.",
    ),
    _Rule(
        "thermal throttling",
        lambda cell: cell.conditions.get("thermal_throttles", 0),
        1,
        lambda count: f"the CPU slowed down {count_of(int(count), 'time')} for heat",
        "Let the machine cool, or lengthen warmup= to measure its hot state.",
    ),
    _Rule(
        "a shared machine",
        lambda cell: cell.conditions.get("foreign_share", 0),
        0.10,
        lambda share: f"other processes used {percent(share)} of its CPUs",
        "Stop them, or ask for an exclusive node.",
    ),
    _Rule(
        "a shared host",
        lambda cell: cell.conditions.get("steal_share", 0),
        0.05,
        lambda share: f"the hypervisor took {percent(share)} of its CPUs",
        "Use a dedicated instance or bare metal.",
    ),
)


def warnings_about(cells: Sequence[Cell]) -> list[str]:
    """One line for each kind of trouble, naming its worst cell."""
    ran = [cell for cell in cells if cell.ok and not cell.credit]
    warnings = []

    def share(count: int) -> str:
        return f"{count:,} of {count_of(len(ran), 'cell')}"

    for rule in _RULES:
        if found := [(value, cell) for cell in ran if (value := rule.measure(cell)) >= rule.limit]:
            value, cell = max(found, key=lambda item: item[0])
            warnings.append(
                f"{rule.problem} in {share(len(found))}. Worst is {cell.name}: "
                f"{rule.evidence(value)}. {rule.advice}"
            )
    if misplaced := [cell for cell in ran if cell.mismatches]:
        warnings.append(
            f"placement was not as planned in {share(len(misplaced))}, such as "
            f"{misplaced[0].name}: {misplaced[0].mismatches[0]}"
        )
    if few := [len(cell.samples) for cell in ran if len(cell.samples) < estimates.MIN_REPEATS]:
        warnings.append(
            f"too few repeats ({min(few)}) in {share(len(few))}, so no intervals. "
            f"They need {estimates.MIN_REPEATS}; repeats=5 or more gives narrow ones."
        )
    return warnings

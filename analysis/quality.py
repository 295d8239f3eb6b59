"""Reasons to doubt the figures: each with the number that raised it, and what to try."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envscale.analysis.cell import Cell, count_of, value_text
from envscale.analysis.notes import listed
from envscale.analysis.pairing import ratio_of, took_turns
from envscale.analysis.series import Panel, Series, panels
from envscale.study import estimates
from envscale.study.notation import percent

_NOISY, _WANTED = 0.10, 0.05  # half-widths of an interval
_MOST_COMPARED = 40


class _Rule(NamedTuple):
    problem: str
    measure: Callable[[Cell], float]
    limit: float
    evidence: Callable[[float], str]
    advice: str


def _throttled_share(cell: Cell) -> float:
    if "throttled_share" in cell.conditions:
        return cell.conditions["throttled_share"]
    # Older files do not say how long each repeat counted.
    seconds, duration = cell.conditions.get("throttled_seconds", 0.0), cell.settings.get("duration")
    return seconds / duration if seconds and isinstance(duration, int | float) and duration else 0.0


_RULES = (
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


def warnings_about(series: Sequence[Series], paired: bool = True) -> list[str]:
    """One line for each kind of trouble, naming its worst cell.

    Unless `paired`, the rates themselves are at stake, and not the ratios within the study.
    """
    ran = [cell for each in series for cell in each.cells if cell.ok and not cell.credit]
    warnings = _shortfall(panels(series))

    def share(count: int) -> str:
        return f"{count:,} of {count_of(len(ran), 'cell')}"

    if noisy := [doubt for panel in panels(series) for doubt in _doubts(panel, paired)]:
        margin, what, repeats = max(noisy)
        needed = estimates.repeats_needed(margin, repeats, _WANTED)
        warnings.append(
            f"noise in {share(len(noisy))}. Worst is {what}, known to within {percent(margin)}. "
            f"About {needed:,} repeats would bring that to {_WANTED:.0%}; "
            f"precision={_WANTED:.0%} repeats until it is so."
        )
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
        seeds = {value_text(cell.settings.get("seed")) for cell in ran}
        warnings.append(
            f"too few repeats ({min(few)}) in {share(len(few))}, so no intervals. "
            f"They need {estimates.MIN_REPEATS}; repeats=5 or more gives narrow ones."
            + " --pool seed takes the seeds as repeats."
            * (len(seeds) >= estimates.MIN_REPEATS)
        )
    return warnings


def _doubts(panel: Panel, paired: bool) -> Iterator[tuple[float, str, int]]:
    """The wide intervals among the figures shown: each half-width, whose it is, and its repeats."""
    baseline = panel.baseline.best if panel.baseline else None
    shown = [cell for each in panel.series for cell in each.curve]
    partner = baseline or next(iter(shown), None)
    for cell in shown:
        if cell.credit or cell.precision:
            continue
        estimate, what, repeats = cell.rate, cell.name, len(cell.samples)
        if paired and partner and took_turns(cell, partner):
            if cell is partner and len(shown) > 1:
                continue
            if cell is not partner:
                estimate = ratio_of(cell, partner) or estimate
                what += f" over {partner.method}"
                repeats = len(estimates.paired_ratios(cell.repeats, partner.repeats))
        if (margin := estimate.margin) and margin >= _NOISY:
            yield margin, what, repeats


def _shortfall(found: Sequence[Panel]) -> list[str]:
    """What was reached, where `precision=` asked for more."""
    missed = []
    for panel in found:
        cells = [cell for each in panel.series for cell in each.cells if cell.ok and cell.precision]
        cells.sort(key=lambda cell: -estimates.spread(cell.samples))
        wanted = min((cell.precision for cell in cells), default=0.0)
        reached = estimates.widest_margin([cell.repeats for cell in cells[:_MOST_COMPARED]])
        if reached > wanted:
            missed.append((reached, wanted, min(len(c.samples) for c in cells), panel.subject))
    if not missed:
        return []
    reached, wanted, repeats, subject = max(missed)
    line = f"precision={100 * wanted:g}% was not reached on {listed(each[3] for each in missed)}"
    if math.isinf(reached):
        return [f"{line}: there were too few repeats for an interval. Raise max_time=."]
    return [
        f"{line}. With {count_of(repeats, 'repeat')}, {subject} reached {percent(reached)}; "
        f"about {estimates.repeats_needed(reached, repeats, wanted):,} would do. "
        "`envscale extend` adds repeats."
    ]

"""Reasons to doubt the figures: each with the number that raised it, and what to try."""

import math
from collections.abc import Iterator, Sequence

from envscale.analysis.frame import Row
from envscale.analysis.stats.points import Point, Ratio
from envscale.analysis.stats.series import Panel
from envscale.study import estimates
from envscale.study.notation import listed, percent
from envscale.system.text import counted

_NOISY, _WANTED = 0.10, 0.05  # half-widths of an interval
_MOST_COMPARED = 40
# For each condition: from what value it is a problem, its name, and the evidence and advice.
_LIMITS = {
    "throttled_share": (
        0.01,
        "throttling",
        "the CPU quota held it back for {:.0%} of its window. "
        "Use no more workers than the quota allows, or raise the quota.",
    ),
    "thermal_throttles": (
        1,
        "thermal throttling",
        "the CPU slowed down {:,.0f} times for heat. "
        "Let the machine cool, or lengthen warmup= to measure its hot state.",
    ),
    "foreign_share": (
        0.10,
        "a shared machine",
        "other processes used {:.0%} of its CPUs. Stop them, or ask for an exclusive node.",
    ),
    "steal_share": (
        0.05,
        "a shared host",
        "the hypervisor took {:.0%} of its CPUs. Use a dedicated instance or bare metal.",
    ),
}


def warnings_about(panels: Sequence[Panel], paired: bool = True) -> list[str]:
    """One line for each kind of trouble, naming its worst cell.

    Unless `paired`, the rates themselves are at stake, and not the ratios within the study.
    """
    ran = [point for panel in panels for point in _measured(panel)]
    warnings = _shortfall(panels)

    def share(count: int) -> str:
        return f"{count:,} of {counted(len(ran), 'cell')}"

    if noisy := [doubt for panel in panels for doubt in _wide_intervals(panel, paired)]:
        margin, what, repeats = max(noisy)
        needed = estimates.repeats_needed(margin, repeats, _WANTED)
        warnings.append(
            f"noise in {share(len(noisy))}. Worst is {what}, known to within {percent(margin)}. "
            f"About {needed:,} repeats would bring that to {_WANTED:.0%}; "
            f"precision={_WANTED:.0%} repeats until it is so."
        )
    for condition, (limit, problem, text) in _LIMITS.items():
        values = ((_condition(cell, condition), point) for point in ran for cell in point.ran)
        if found := [(value, point) for value, point in values if value >= limit]:
            value, worst = max(found, key=lambda item: item[0])
            where = share(len({point for _, point in found}))
            warnings.append(f"{problem} in {where}. Worst is {worst.name}: {text.format(value)}")
    misplaced = {
        point: cell.mismatches[0] for point in ran for cell in point.ran if cell.mismatches
    }
    if misplaced:
        point, mismatch = next(iter(misplaced.items()))
        problem = f"placement was not as planned in {share(len(misplaced))}"
        warnings.append(f"{problem}, such as {point.name}: {mismatch}")
    if few := [len(point.samples) for point in ran if len(point.samples) < estimates.MIN_REPEATS]:
        warnings.append(
            f"too few repeats ({min(few)}) in {share(len(few))}, so no intervals. "
            f"They need {estimates.MIN_REPEATS}; repeats=5 or more gives narrow ones."
        )
        if len({repr(point.settings.get("seed")) for point in ran}) >= estimates.MIN_REPEATS:
            warnings[-1] += " --pool seed takes the seeds as repeats."
    return warnings


def _measured(panel: Panel) -> list[Point]:
    return [
        point for each in panel.series for point in each.points if point.ok and not point.credit
    ]


def _condition(cell: Row, name: str) -> float:
    if name == "throttled_share" and name not in cell.conditions:
        # Older files do not say how long each repeat counted.
        seconds, duration = cell.conditions.get("throttled_seconds"), cell.settings.get("duration")
        return seconds / duration if seconds and duration else 0.0
    return float(cell.conditions.get(name, 0))


def _wide_intervals(panel: Panel, paired: bool) -> Iterator[tuple[float, str, int]]:
    """Among the figures shown: each half-width, whose it is, and its repeats."""
    shown = [point for each in panel.series for point in each.curve]
    for point in shown:
        partner = panel.baseline.best if panel.baseline else shown[0]
        estimate, what, repeats = point.rate, point.name, len(point.samples)
        if paired and len(shown) > 1 and (ratio := Ratio(point, partner)).is_paired:
            estimate = ratio.estimate or estimate
            what += f" over {partner.method}"
            repeats = len(estimates.paired_ratios(point.repeats, partner.repeats))
        margin = estimate.margin or 0
        if margin >= _NOISY and not (point.credit or point.repeats.sequential):
            yield margin, what, repeats


def _shortfall(panels: Sequence[Panel]) -> list[str]:
    """What was reached, where `precision=` asked for more."""
    missed = []
    for panel in panels:
        points = [point for point in _measured(panel) if point.repeats.sequential]
        points.sort(key=lambda point: -estimates.spread(point.samples))
        wanted = min((c.precision for p in points for c in p.ran if c.precision), default=0.0)
        reached = estimates.widest_margin([point.repeats for point in points[:_MOST_COMPARED]])
        if reached > wanted:
            missed.append((reached, wanted, min(len(p.samples) for p in points), panel.subject))
    if not missed:
        return []
    reached, wanted, repeats, subject = max(missed)
    line = f"precision={100 * wanted:g}% was not reached on {listed(each[3] for each in missed)}"
    if math.isinf(reached):
        return [f"{line}: there were too few repeats for an interval. Raise max_time=."]
    return [
        f"{line}. With {counted(repeats, 'repeat')}, {subject} reached {percent(reached)}; "
        f"about {estimates.repeats_needed(reached, repeats, wanted):,} would do. "
        "`envscale extend` adds repeats."
    ]

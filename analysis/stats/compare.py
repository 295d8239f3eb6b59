"""Two sets of results, point against point."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from envscale.analysis.stats.identity import described, identities, numbered, setting_texts, varies
from envscale.analysis.stats.points import Point, Tally
from envscale.analysis.stats.scores import Question
from envscale.analysis.stats.series import Series, points_in
from envscale.errors import UsageError
from envscale.study import estimates
from envscale.study.notation import listed
from envscale.system.groups import grouped

REGRESSIONS = ("slower", "worse", "lost")


@dataclass
class Pair:
    """A point of A and the one of B that matches it; or, with neither, the mean of all pairs."""

    before: Point | None = None
    after: Point | None = None
    settings: str = ""  # what tells it from others of its env, method and worker count
    ratio: estimates.Estimate | None = None
    difference: estimates.Estimate | None = None  # of a metric: B minus A
    verdict: str = "not compared"

    @property
    def sides(self) -> list[Point]:
        return [side for side in (self.before, self.after) if side]

    @property
    def is_measured(self) -> bool:
        return sum(side.ok for side in self.sides) == 2

    @property
    def is_judged(self) -> bool:
        return sum(len(side.samples) >= estimates.MIN_REPEATS for side in self.sides) == 2

    @property
    def is_lost(self) -> bool:
        """B lacks the cell, or a figure that A has, be it that of one seed."""
        if self.before is None or self.after is None:
            return self.before is not None
        if not self.is_measured:
            return self.before.ok
        lost_seeds = _seeds(self.before) - _seeds(self.after)
        has_more_gaps = len(self.after.gaps) > len(self.before.gaps)
        return has_more_gaps or any(gap.pooled_over in lost_seeds for gap in self.after.gaps)


def compare(
    a: Sequence[Series], b: Sequence[Series], level: float, tolerance: float
) -> tuple[list[Pair], Pair | None]:
    """The pairs and their mean. The chance of any false verdict among them is at most 1 - level."""
    pairs = _matched(points_in(a), points_in(b))
    judged = [pair for pair in pairs if pair.is_judged]
    # Bonferroni's correction: of twenty unchanged cells, one would else fail the gate.
    each_level = 1 - (1 - level) / (len(judged) + 1 if len(judged) > 1 else 1)
    for pair in pairs:
        if pair.is_measured:
            pair.ratio = estimates.ratio(*_repeats(pair), each_level)
            pair.verdict = estimates.verdict(pair.ratio, tolerance)
        if pair.is_lost:
            pair.verdict = "lost"
    # One cell with too few repeats must not leave the mean of the others without an interval.
    averaged = judged or [pair for pair in pairs if pair.is_measured]
    if len(averaged) < 2:
        return pairs, None
    ratio = estimates.mean_ratio([_repeats(pair) for pair in averaged], each_level)
    verdict = estimates.verdict(ratio, tolerance)
    verdicts = {verdict, *(pair.verdict for pair in pairs)}
    if verdict != "slower" and "faster" in verdicts and not verdicts.isdisjoint(REGRESSIONS):
        verdict = "mixed"
    return pairs, Pair(ratio=ratio, verdict=verdict)


def compare_scores(
    a: Sequence[Series], b: Sequence[Series], asked: Question, level: float, tolerance: float
) -> list[Pair]:
    """By the means of a metric. The tolerance is a share of A's."""
    pairs = _matched(points_in(a), points_in(b))
    tallies = [[side.tally(asked.metric or "") for side in pair.sides] for pair in pairs]
    judged = sum(sum(len(t.values) >= estimates.MIN_REPEATS for t in two) == 2 for two in tallies)
    each_level = 1 - (1 - level) / max(1, judged)
    for pair, (old, *others) in zip(pairs, tallies, strict=True):
        if not pair.before or not old.values:
            continue
        new = others[0] if others else Tally([], 0, [], [])
        if new.values:
            pair.difference = _, low, high = _difference(new, old, each_level)
            allowed, pair.verdict = tolerance * abs(statistics.mean(old.values)), "cannot tell"
            if low is not None and high is not None and (low > allowed or high < -allowed):
                pair.verdict = "better" if (low > 0) != asked.lowest else "worse"
        if not new.values or len(new.left_out) > len(old.left_out):
            pair.verdict = "lost"
    return pairs


def _difference(new: Tally, old: Tally, level: float) -> estimates.Estimate:
    before, after = (dict(zip(t.seeds, t.values, strict=True)) for t in (old, new))
    if len(before) > 1 and before.keys() == after.keys():
        return estimates.mean([after[seed] - before[seed] for seed in before], level)
    return estimates.difference(new.values, old.values, level)


def _seeds(point: Point) -> set[str]:
    return {cell.pooled_over for cell in point.ran}


def _repeats(pair: Pair) -> tuple[estimates.Repeats, estimates.Repeats]:
    """Of B and A. Runs of one seed are paired, so that what it costs more than another cancels."""
    before, after = pair.sides
    if len(_seeds(after)) == 1 or _seeds(after) != _seeds(before):
        return after.repeats, before.repeats
    return _by_seed(after), _by_seed(before)


def _by_seed(point: Point) -> estimates.Repeats:
    runs = []
    for seed, cells in grouped(point.ran, lambda cell: cell.pooled_over).items():
        rates = (rate for cell in cells for rate in cell.rate)
        runs += [(rate, f"{seed} {index}") for index, rate in enumerate(rates)]
    values, sets = zip(*runs, strict=True)
    return estimates.Repeats(values, sets, point.repeats.sequential)


def _matched(before: list[Point], after: list[Point]) -> list[Pair]:
    """Match on what varies within a side. What differs only between them is being compared."""
    points = before + after
    cells = pd.DataFrame([point.head for point in points], dtype=object).astype({"ok": bool})
    side = pd.Series(cells.index >= len(before))
    facts, certain = identities(cells)
    labels = facts.reindex(columns=["env", "method", "workers", "unit", "pause"], fill_value="")
    place = numbered(*(labels[key] for key in labels))
    is_key = varies(certain, numbered(side, place)).any()
    if "hardware" in facts:
        is_key["hardware"] = bool(varies(certain, side)["hardware"].any())
    keys = [key for key in facts.columns if is_key[key]]
    codes = [sorted({point.code for point in each}) for each in (before, after)]
    if "code" in keys and codes[0] != codes[1]:
        raise UsageError(
            f"one side ran several versions of the code: A has {listed(codes[0])}, B has "
            f"{listed(codes[1])}; leave one out with --where code!=DIGEST, or add --pool code"
        )
    matches = numbered(place, *(facts[key] for key in keys))
    pauses = [setting_texts(point.settings).get("pause", "") for point in points]
    settings = described(facts[keys].assign(pause=pauses))
    pairs: dict[int, Pair] = {}
    for point, is_after, match, text in zip(points, side, matches, settings, strict=True):
        pair = pairs.setdefault(match, Pair(settings=text))
        held = pair.after if is_after else pair.before
        if held is None or (point.ok and not held.ok):
            setattr(pair, "after" if is_after else "before", point)
    if not any(pair.before and pair.after for pair in pairs.values()):
        hint = "to set methods against each other, use `envscale report --table ratios`"
        if "study" in keys:
            hint = "--pool study joins the studies of one side"
        raise UsageError(
            f"A and B have no cell in common: A has {listed(each.name for each in before[:3])}, "
            f"B has {listed(each.name for each in after[:3])}. Cells are matched by "
            f"{', '.join(['env', 'method', 'workers', 'pause', *keys])}; {hint}"
        )
    return list(pairs.values())

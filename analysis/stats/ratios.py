"""Each engine's best against a baseline's best, env by env."""

from collections.abc import Iterable, Sequence

from envscale.analysis.frame import matches
from envscale.analysis.stats.points import marks_of, ratio_of
from envscale.analysis.stats.series import (
    PLAIN_PYTHON,
    Series,
    family,
    fastest,
    method_order,
    qualified,
)
from envscale.errors import UsageError, unknown_name
from envscale.study import estimates
from envscale.system.groups import grouped


class Ratio:
    """One engine's modes on one env and machine, against those of the baseline."""

    def __init__(self, engine: str, modes: list[Series], baseline_modes: list[Series]) -> None:
        self.engine, self.modes, self.baseline_modes = engine, modes, baseline_modes
        self.series = fastest(modes)
        self.baseline = fastest(baseline_modes) if baseline_modes else None
        self.sides = self.series.best, self.baseline.best if self.baseline else None
        self.estimate = ratio_of(*self.sides)
        self.marks = marks_of(self.sides)


def default_baseline(series: Sequence[Series]) -> str:
    ran = [family(each.name) for each in series if each.best.ok] or [family(series[0].name)]
    return next((name for name in ("envpool", PLAIN_PYTHON) if name in ran), ran[0])


def ratios_of(series: Sequence[Series], baseline: str) -> dict[str, list[Ratio]]:
    """By machine and group. `baseline` is a method, an engine or a pattern, or several."""

    def is_baseline(each: Series) -> bool:
        return any(matches(name, baseline) for name in (family(each.name), each.name, each.method))

    if not any(map(is_baseline, series)):
        names = (name for each in series for name in (family(each.name), each.name))
        raise UsageError(unknown_name("baseline", baseline, names))
    found: dict[str, list[Ratio]] = {}
    for members in grouped(series, lambda each: (each.hardware, each.env, each.group)).values():
        baseline_modes = [each for each in members if is_baseline(each)]
        others = sorted((each for each in members if not is_baseline(each)), key=method_order)
        engines = grouped(others, lambda each: qualified(family(each.name), each.best.variant))
        for engine, modes in engines.items():
            where = qualified(modes[0].hardware, modes[0].group)
            found.setdefault(where, []).append(Ratio(engine, modes, baseline_modes))
    return found


def known_by_engine(ratios: Iterable[Ratio]) -> dict[str, list[Ratio]]:
    """Those whose sides both have a figure, from the lowest."""
    known = [(each.estimate.value, each) for each in ratios if each.estimate]
    engines = grouped(known, lambda item: item[1].engine)
    return {
        engine: [each for _, each in sorted(items, key=lambda item: item[0])]
        for engine, items in engines.items()
    }


def mean_of(known: Sequence[Ratio]) -> tuple[estimates.Estimate, str]:
    """Their geometric mean, and its marks."""
    pairs = [
        (each.series.best.repeats, each.baseline.best.repeats) for each in known if each.baseline
    ]
    return estimates.mean_ratio(pairs), marks_of(side for each in known for side in each.sides)

"""Each engine's best against a baseline's best, env by env."""

from collections.abc import Iterable, Sequence

from envscale.analysis.frame import matches
from envscale.analysis.stats.points import Ratio, marks_of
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


class EngineRatio(Ratio):
    """One engine's modes on one env and machine, against those of the baseline."""

    def __init__(self, engine: str, modes: list[Series], baseline_modes: list[Series]) -> None:
        self.engine, self.modes, self.baseline_modes = engine, modes, baseline_modes
        self.series = fastest(modes)
        self.other = fastest(baseline_modes) if baseline_modes else None
        super().__init__(self.series.best, self.other.best if self.other else None)


def default_baseline(series: Sequence[Series]) -> str:
    ran = [family(each.name) for each in series if each.best.ok] or [family(series[0].name)]
    return next((name for name in ("envpool", PLAIN_PYTHON) if name in ran), ran[0])


def ratios_of(series: Sequence[Series], baseline: str) -> dict[str, list[EngineRatio]]:
    """By machine and group. `baseline` is a method, an engine or a pattern, or several."""

    def is_baseline(each: Series) -> bool:
        return any(matches(name, baseline) for name in (family(each.name), each.name, each.method))

    if not any(map(is_baseline, series)):
        names = (name for each in series for name in (family(each.name), each.name))
        raise UsageError(unknown_name("baseline", baseline, names))
    found: dict[str, list[EngineRatio]] = {}
    for members in grouped(series, lambda each: (each.hardware, each.env, each.group)).values():
        baseline_modes = [each for each in members if is_baseline(each)]
        others = sorted((each for each in members if not is_baseline(each)), key=method_order)
        engines = grouped(others, lambda each: qualified(family(each.name), each.best.variant))
        for engine, modes in engines.items():
            where = qualified(modes[0].hardware, modes[0].group)
            found.setdefault(where, []).append(EngineRatio(engine, modes, baseline_modes))
    return found


def known_by_engine(ratios: Iterable[EngineRatio]) -> dict[str, list[EngineRatio]]:
    """Those whose sides both have a figure, from the lowest."""
    engines = grouped((each for each in ratios if each.estimate), lambda each: each.engine)
    return {name: sorted(known, key=size_of) for name, known in engines.items()}


def size_of(ratio: Ratio) -> float:
    return ratio.estimate.value if ratio.estimate else 0


def mean_of(known: Sequence[EngineRatio]) -> tuple[estimates.Estimate, str]:
    """Their geometric mean, and its marks."""
    pairs = [(each.point.repeats, each.baseline.repeats) for each in known if each.baseline]
    return estimates.mean_ratio(pairs), marks_of(side for each in known for side in each.sides)

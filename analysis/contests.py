"""Each engine's best set against a baseline's best, env by env."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from envscale.analysis.cell import Cell, marks_of
from envscale.analysis.identity import grouped
from envscale.analysis.pairing import mean_ratio_of, ratio_of
from envscale.analysis.selection import matches
from envscale.analysis.series import PLAIN_PYTHON, Series, family, leader, method_order, qualified
from envscale.errors import UsageError, unknown_name
from envscale.study.estimates import Estimate


@dataclass(frozen=True)
class Contest:
    """One engine's modes on one env, against the baseline's."""

    engine: list[Series]
    baseline: Series | None  # at its best mode

    @functools.cached_property
    def entrant(self) -> Series:
        return leader(self.engine)

    @property
    def rival(self) -> Cell | None:
        return self.baseline.best if self.baseline else None

    @functools.cached_property
    def ratio(self) -> Estimate | None:
        return ratio_of(self.entrant.best, self.rival)

    @property
    def sides(self) -> list[Cell | None]:
        return [self.entrant.best, self.rival]


@dataclass(frozen=True)
class Field:
    """All the contests on one machine: by engine, then by env."""

    where: str
    baseline: str
    series: list[Series]
    baselines: dict[str, list[Series]]  # by env; empty where the baseline was not run
    contests: dict[str, dict[str, Contest]]

    def ratio_pairs(self) -> list[tuple[Cell, Cell | None]]:
        contests = (contest for by_env in self.contests.values() for contest in by_env.values())
        return [(contest.entrant.best, contest.rival) for contest in contests]

    @property
    def rival(self) -> str:
        return " or ".join(map(str.strip, self.baseline.split(",")))


def fields_of(series: Sequence[Series], baseline: str | None = None) -> list[Field]:
    """`baseline` is a method, an engine or a pattern; by default EnvPool, else the for-loop."""
    baseline = baseline or _default_baseline(series)
    names = list(dict.fromkeys(name for each in series for name in (family(each.name), each.name)))
    if not any(_is(each, baseline) for each in series):
        raise UsageError(unknown_name("baseline", baseline, names))
    fields = []
    for where, members in grouped(series, lambda s: qualified(s.hardware, s.group)).items():
        baselines = {
            env: [each for each in panel if _is(each, baseline)]
            for env, panel in grouped(members, lambda each: each.env).items()
        }
        rivals = {env: leader(modes) for env, modes in baselines.items() if modes}
        others = [each for each in members if not _is(each, baseline)]
        others.sort(key=lambda each: method_order(each.name))
        contests = {
            engine: {
                env: Contest(modes, rivals.get(env))
                for env, modes in grouped(entrants, lambda each: each.env).items()
            }
            for engine, entrants in grouped(others, _engine).items()
        }
        if contests:
            fields.append(Field(where, baseline, members, baselines, contests))
    return fields


def engine_label(engine: str, contests: dict[str, Contest]) -> str:
    marks = (mark for contest in contests.values() for mark in contest.entrant.marks.split())
    return " ".join([engine, *dict.fromkeys(marks)])


def mean_of(contests: dict[str, Contest]) -> Estimate | None:
    pairs = [
        (contest.entrant.best, contest.rival)
        for contest in contests.values()
        if contest.rival and contest.ratio
    ]
    return mean_ratio_of(pairs)


def marks_of_mean(contests: dict[str, Contest]) -> str:
    return marks_of(side for each in contests.values() if each.ratio for side in each.sides)


def _is(series: Series, baseline: str) -> bool:
    return any(
        matches(name, baseline) for name in (family(series.name), series.name, series.method)
    )


def _engine(series: Series) -> str:
    return qualified(family(series.name), series.variant)


def _default_baseline(series: Sequence[Series]) -> str:
    ran = [family(each.name) for each in series if each.best.ok] or [family(series[0].name)]
    return next((name for name in ("envpool", PLAIN_PYTHON) if name in ran), ran[0])

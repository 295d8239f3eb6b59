"""Each engine's best against a baseline's best: per env, and over all of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from envscale.analysis import estimates
from envscale.analysis.cell import Cell
from envscale.analysis.estimates import Estimate
from envscale.analysis.selection import matches
from envscale.analysis.series import (
    PLAIN_PYTHON,
    Series,
    family,
    grouped,
    leader,
    method_order,
    qualified,
)
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
    with_interval,
)
from envscale.analysis.tables.notes import notes_on, rate_entry, ratio_of, with_gaps
from envscale.errors import UsageError, unknown_name

_BEST = "Each side is taken at its best mode, worker count and batch shape for that env."


@dataclass(frozen=True)
class Contest:
    """One engine's modes on one env, against the baseline's."""

    engine: list[Series]
    baseline: list[Series]

    @property
    def winner(self) -> Series:
        return leader(self.engine)

    @property
    def rival(self) -> Cell | None:
        return leader(self.baseline).best if self.baseline else None

    @functools.cached_property
    def ratio(self) -> Estimate | None:
        return ratio_of(self.winner.best, self.rival)


@dataclass(frozen=True)
class Field:
    """All the contests on one machine: by engine, then by env."""

    where: str
    baseline: str
    series: list[Series]
    baselines: dict[str, list[Series]]  # by env; empty where the baseline was not run
    contests: dict[str, dict[str, Contest]]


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
        others = [each for each in members if not _is(each, baseline)]
        others.sort(key=lambda each: method_order(each.name))
        contests = {
            engine: {
                env: Contest(modes, baselines[env])
                for env, modes in grouped(entrants, lambda each: each.env).items()
            }
            for engine, entrants in grouped(others, _engine).items()
        }
        if contests:
            fields.append(Field(where, baseline, members, baselines, contests))
    return fields


def engine_label(engine: str, contests: dict[str, Contest]) -> str:
    marks = (mark for contest in contests.values() for mark in contest.winner.marks.split())
    return " ".join([engine, *dict.fromkeys(marks)])


def ratios(series: Sequence[Series], baseline: str | None = None) -> Table:
    table = Table("ratios", when_empty="there is no method but the baseline")
    for field in fields_of(series, baseline):
        columns = [Column("env", False), Column(f"{field.baseline}, {field.series[0].unit}")]
        columns += [Column(engine_label(*item)) for item in field.contests.items()]
        title = f"Speed as a multiple of {field.baseline}'s best on {field.where}"
        section = Section(title, columns, notes=[_BEST, *notes_on(field.series)])
        for env, modes in field.baselines.items():
            entries = [_entry(contests.get(env)) for contests in field.contests.values()]
            section.rows.append([Entry(env), _baseline_entry(modes), *entries])
        for engine, contests in field.contests.items():
            table.records += [_record(engine, contest) for contest in contests.values()]
        if len(field.baselines) > 1:
            _add_summary(field, section, table.records)
        table.sections.append(section)
    return table


def _is(series: Series, baseline: str) -> bool:
    return any(
        matches(name, baseline) for name in (family(series.name), series.name, series.method)
    )


def _engine(series: Series) -> str:
    return qualified(family(series.name), series.variant)


def _default_baseline(series: Sequence[Series]) -> str:
    ran = [family(each.name) for each in series if each.best.ok] or [family(series[0].name)]
    return next((name for name in ("envpool", PLAIN_PYTHON) if name in ran), ran[0])


def _baseline_entry(modes: list[Series]) -> Entry:
    if not modes:
        return Entry("not run", style="problem")
    best = leader(modes)
    entry = rate_entry(best.best, (cell for each in modes for cell in each.cells))
    mode = best.method.removeprefix(family(best.name)).strip("_ ") if len(modes) > 1 else ""
    if not best.best.ok:
        return entry
    return entry.adding(mode).adding(best.marks.strip())


def _entry(contest: Contest | None) -> Entry:
    if contest and not contest.winner.best.ok:
        return rate_entry(contest.winner.best)
    if contest is None or contest.ratio is None:
        return ABSENT
    return with_gaps(with_interval(contest.ratio), (c for s in contest.engine for c in s.cells))


def _record(engine: str, contest: Contest) -> Record:
    rival = contest.rival
    return {
        "row": "env",
        "engine": engine,
        **contest.winner.record(contest.winner.best),
        "baseline": leader(contest.baseline).method if rival else None,
        "baseline_workers": rival.workers if rival and rival.ok else None,
        "baseline_fps": rival.rate.value if rival and rival.ok else None,
        **estimate_fields("ratio", contest.ratio),
    }


def mean_of(contests: dict[str, Contest]) -> Estimate | None:
    pairs = [
        (contest.winner.best.samples, contest.rival.samples)
        for contest in contests.values()
        if contest.rival and contest.ratio
    ]
    return estimates.mean_ratio(pairs) if pairs else None


def _add_summary(field: Field, section: Section, records: list[Record]) -> None:
    envs = len(field.baselines)
    means, lowests = [Entry(f"geometric mean of {envs}"), Entry("")], [Entry("lowest"), Entry("")]
    for engine, contests in field.contests.items():
        known = {env: ratio for env, contest in contests.items() if (ratio := contest.ratio)}
        mean = mean_of(contests)
        if mean is None:
            means.append(ABSENT)
            lowests.append(ABSENT)
            continue
        worst = min(known, key=lambda env: known[env].value)
        part = f"of only {len(known)}" if len(known) < envs else ""
        means.append(with_interval(mean, style="best").adding(part))
        lowests.append(with_interval(known[worst]).adding(worst))
        keys = {"engine": engine, **contests[worst].winner.keys(), "envs": len(known)}
        del keys["method"]
        for row, env, ratio in (("geometric mean", None, mean), ("lowest", worst, known[worst])):
            records.append({"row": row, **keys, "env": env, **estimate_fields("ratio", ratio)})
    section.start_block()
    section.rows += [means, lowests]

"""Ratios to a baseline: per env, and over all of them."""

from collections.abc import Sequence

from envscale.analysis import estimates
from envscale.analysis.contests import Contest, Field, engine_label, fields_of, mean_of
from envscale.analysis.estimates import Estimate
from envscale.analysis.series import (
    Series,
    family,
    leader,
    method_order,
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
from envscale.analysis.tables.notes import notes_on, rate_entry, with_gaps

_BEST = "Each side is taken at its best mode, worker count and batch shape for that env."
_ENVS_ACROSS = 4


def ratios(series: Sequence[Series], baseline: str | None = None) -> Table:
    table = Table("ratios", when_empty="there is no method but the baseline")
    for field in fields_of(series, baseline):
        title = f"Speed as a multiple of {field.rival} at its best, on {field.where}"
        lay_out = _by_engine if len(field.baselines) <= _ENVS_ACROSS else _by_env
        section = lay_out(field, title)
        section.notes += [_BEST, *notes_on(field.series)]
        table.sections.append(section)
        for engine, contests in field.contests.items():
            table.records += [_record(engine, contest) for contest in contests.values()]
        if len(field.baselines) > 1:
            for engine, contests in field.contests.items():
                table.records += _summary_records(engine, contests)
    return table


def _by_engine(field: Field, title: str) -> Section:
    """For a few envs: two columns for each, and a row for each engine."""
    section = Section(title, [Column("method", False)])
    baseline_row = [Entry(field.rival)]
    for env, modes in field.baselines.items():
        unit = next(each.unit for each in field.series if each.env == env)
        section.columns += [Column(f"{env}, {unit}"), Column("ratio")]
        ran = bool(modes) and leader(modes).best.ok
        baseline_row += [_best_of(modes), Entry("1.00x", _mode_of(modes)) if ran else ABSENT]
    rows = {method_order(field.baseline): [baseline_row]}
    means = []
    for engine, contests in field.contests.items():
        row = [Entry(engine_label(engine, contests))]
        for env in field.baselines:
            contest = contests.get(env)
            row.append(_best_of(contest.engine) if contest else ABSENT)
            row.append(_ratio_entry(contest.ratio) if contest and contest.ratio else ABSENT)
        first = next(iter(contests.values())).winner.name
        rows.setdefault(method_order(family(first)), []).append(row)
        if len(_known(contests)) == len(field.baselines) > 1 and (mean := mean_of(contests)):
            means.append(f"{row[0].text} {' '.join(with_interval(mean)[:2]).strip()}")
    section.rows = [row for place in sorted(rows) for row in rows[place]]
    if means:
        section.notes.append(f"Geometric mean over the envs: {'; '.join(means)}.")
    return section


def _by_env(field: Field, title: str) -> Section:
    """For many envs: a row for each, then their mean and the lowest."""
    columns = [Column("env", False), Column(f"{field.rival}, {field.series[0].unit}")]
    columns += [Column(engine_label(*item)) for item in field.contests.items()]
    section = Section(title, columns)
    for env, modes in field.baselines.items():
        entries = [_entry(contests.get(env)) for contests in field.contests.values()]
        section.rows.append([Entry(env), _best_of(modes).adding(_mode_of(modes)), *entries])
    envs = len(field.baselines)
    means, lowests = [Entry(f"geometric mean of {envs}"), Entry("")], [Entry("lowest"), Entry("")]
    for engine, contests in field.contests.items():
        known, mean = _known(contests), mean_of(contests)
        if mean is None:
            means.append(ABSENT)
            lowests.append(ABSENT)
            continue
        part = f"of only {len(known)}" if len(known) < envs else ""
        means.append(with_interval(mean, style="best").adding(part))
        lowests.append(with_interval(known[_lowest(known)]))
        section.notes.append(f"{engine} is lowest on {_lowest(known)}.")
    section.start_block()
    section.rows += [means, lowests]
    return section


def _best_of(modes: list[Series]) -> Entry:
    if not modes:
        return Entry("not run", style="problem")
    return rate_entry(leader(modes).best, (cell for each in modes for cell in each.cells))


def _mode_of(modes: list[Series]) -> str:
    """Which of the baseline's modes won, with its marks."""
    if not modes or not (best := leader(modes)).best.ok:
        return ""
    mode = best.method if len(modes) > 1 else ""
    if len({family(each.name) for each in modes}) == 1:
        mode = mode.removeprefix(family(best.name)).strip("_ ")
    return (mode + best.marks).strip()


def _ratio_entry(ratio: Estimate) -> Entry:
    return with_interval(ratio, style="best" if estimates.verdict(ratio) == "faster" else "")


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


def _known(contests: dict[str, Contest]) -> dict[str, Estimate]:
    return {env: ratio for env, contest in contests.items() if (ratio := contest.ratio)}


def _lowest(known: dict[str, Estimate]) -> str:
    return min(known, key=lambda env: known[env].value)


def _summary_records(engine: str, contests: dict[str, Contest]) -> list[Record]:
    if not (known := _known(contests)):
        return []
    worst = _lowest(known)
    keys = {"engine": engine, **contests[worst].winner.keys(), "envs": len(known)}
    del keys["method"]
    rows = (("geometric mean", None, mean_of(contests)), ("lowest", worst, known[worst]))
    return [
        {"row": row, **keys, "env": env, **estimate_fields("ratio", ratio)}
        for row, env, ratio in rows
    ]

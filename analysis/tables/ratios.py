"""Ratios to a baseline: per env, and over all of them."""

from collections.abc import Sequence

from envscale.analysis.cell import marks_of
from envscale.analysis.contests import (
    Contest,
    Field,
    engine_label,
    fields_of,
    marks_of_mean,
    mean_of,
)
from envscale.analysis.identity import grouped
from envscale.analysis.notes import (
    AT_ITS_BEST,
    figure_title,
    notes_on,
    pairing_notes,
    rate_entry,
    ratio_entry,
    with_count,
)
from envscale.analysis.pairing import took_turns
from envscale.analysis.series import Series, family, leader, method_order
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
from envscale.study.estimates import Estimate, verdict
from envscale.study.notation import times

_FEW = 4


def ratios(series: Sequence[Series], baseline: str | None = None) -> Table:
    table = Table("ratios", when_empty="there is no method but the baseline")
    for field in fields_of(series, baseline):
        title = f"Speed as a multiple of {field.rival} at its best, on {field.where}"
        is_wide = len(field.baselines) > _FEW >= len(field.contests)
        section = (_row_per_env if is_wide else _block_per_env)(field, title)
        section.notes += [AT_ITS_BEST, *pairing_notes(field.ratio_pairs()), *notes_on(field.series)]
        table.sections.append(section)
        for engine, contests in field.contests.items():
            table.records += [_record(engine, contest) for contest in contests.values()]
        if len(field.baselines) > 1:
            for engine, contests in field.contests.items():
                table.records += _summary_records(engine, contests)
    return table


def _unit_title(field: Field) -> str:
    return " or ".join(dict.fromkeys(figure_title(each.unit) for each in field.series))


def _block_per_env(field: Field, title: str) -> Section:
    columns = [Column("env", False), Column("method", False), Column(_unit_title(field))]
    section = Section(title, [*columns, Column("ratio")], keys=2)
    entrants = grouped(
        ((env, engine) for engine, contests in field.contests.items() for env in contests),
        lambda entry: entry[0],
    )
    for env, modes in field.baselines.items():
        ran = bool(modes) and leader(modes).best.ok
        name = f"{field.rival} {_mode_of(modes)}".strip()
        rows = [(field.baseline, [Entry(name), _best_of(modes), Entry("1.00x") if ran else ABSENT])]
        for _, engine in entrants.get(env, ()):
            contest = field.contests[engine][env]
            row = [Entry(engine + contest.entrant.marks), _best_of(contest.engine)]
            rows.append(
                (
                    family(contest.entrant.name),
                    [*row, _ratio_entry(contest.ratio, marks_of(contest.sides))],
                )
            )
        section.start_block()
        rows.sort(key=lambda row: method_order(row[0]))
        section.rows += [[Entry(env), *row] for _, row in rows]
    means = [
        f"{engine_label(engine, contests)} {times.whole(mean)}{marks_of_mean(contests)}"
        for engine, contests in field.contests.items()
        if len(_known(contests)) == len(field.baselines) > 1 and (mean := mean_of(contests))
    ]
    if means:
        section.notes.append(f"Geometric mean over the envs: {'; '.join(means)}.")
    return section


def _row_per_env(field: Field, title: str) -> Section:
    """For many envs and few engines, with their mean and the lowest."""
    columns = [Column("env", False), Column(f"{field.rival}, {_unit_title(field)}")]
    columns += [Column(engine_label(*item)) for item in field.contests.items()]
    section = Section(title, columns)
    for env, modes in field.baselines.items():
        entries = [_entry(contests.get(env)) for contests in field.contests.values()]
        section.rows.append([Entry(env), _best_of(modes).adding(_mode_of(modes)), *entries])
    envs = len(field.baselines)
    means, lowests = [Entry(f"geometric mean of {envs}"), Entry("")], [Entry("lowest"), Entry("")]
    for engine, contests in field.contests.items():
        if not (known := _known(contests)):
            means.append(ABSENT)
            lowests.append(ABSENT)
            continue
        part = f"of only {len(known)}" if len(known) < envs else ""
        means.append(_ratio_entry(mean_of(contests), marks_of_mean(contests)).adding(part))
        worst = contests[_lowest(known)]
        lowests.append(ratio_entry(worst.ratio, worst.sides))
        section.notes.append(f"The lowest figure of {engine} is on {_lowest(known)}.")
    section.start_block()
    section.rows += [means, lowests]
    return section


def _best_of(modes: list[Series]) -> Entry:
    if not modes:
        return Entry("not run", style="problem")
    return rate_entry(leader(modes).best, [cell for each in modes for cell in each.cells])


def _mode_of(modes: list[Series]) -> str:
    """The mode that the baseline is taken at, with its marks."""
    if not modes or not (best := leader(modes)).best.ok:
        return ""
    mode = best.method if len(modes) > 1 else ""
    if len({family(each.name) for each in modes}) == 1:
        mode = mode.removeprefix(family(best.name)).strip("_ ")
    return (mode + best.marks).strip()


def _ratio_entry(ratio: Estimate | None, marks: str) -> Entry:
    if ratio is None:
        return ABSENT
    return with_interval(ratio, style="best" if verdict(ratio) == "faster" else "").adding(marks)


def _entry(contest: Contest | None) -> Entry:
    if contest and not contest.entrant.best.ok:
        return rate_entry(contest.entrant.best)
    if contest is None or contest.ratio is None:
        return ABSENT
    entry, best = ratio_entry(contest.ratio, contest.sides), contest.entrant.best
    return with_count(entry, best, [cell for each in contest.engine for cell in each.cells])


def _record(engine: str, contest: Contest) -> Record:
    rival = contest.rival
    return {
        "row": "env",
        "engine": engine,
        **contest.entrant.record(contest.entrant.best, rival),
        "baseline": contest.baseline.method if contest.baseline else None,
        "baseline_workers": rival.workers if rival and rival.ok else None,
        "baseline_repeats": len(rival.samples) if rival else None,
        "baseline_left_out": rival.left_out if rival else None,
        "baseline_fps": rival.rate.value if rival and rival.ok else None,
        **estimate_fields("ratio", contest.ratio),
        "paired": took_turns(contest.entrant.best, rival) if rival else None,
    }


def _known(contests: dict[str, Contest]) -> dict[str, Estimate]:
    return {env: ratio for env, contest in contests.items() if (ratio := contest.ratio)}


def _lowest(known: dict[str, Estimate]) -> str:
    return min(known, key=lambda env: known[env].value)


def _summary_records(engine: str, contests: dict[str, Contest]) -> list[Record]:
    if not (known := _known(contests)):
        return []
    worst = _lowest(known)
    keys = {"engine": engine, **contests[worst].entrant.keys(), "envs": len(known)}
    del keys["method"]
    rows = (
        ("geometric mean", None, mean_of(contests), marks_of_mean(contests)),
        ("lowest", worst, known[worst], marks_of(contests[worst].sides)),
    )
    return [
        {"row": row, **keys, "env": env, **estimate_fields("ratio", ratio), "marks": marks}
        for row, env, ratio, marks in rows
    ]

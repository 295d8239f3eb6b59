"""The table `ratios`: each engine against a baseline, per env and over all of them."""

from collections.abc import Sequence

from envscale.analysis.stats.points import took_turns
from envscale.analysis.stats.ratios import Ratio, known_by_engine, mean_of, ratios_of
from envscale.analysis.stats.series import Series, family, points_in
from envscale.analysis.tables.notes import AT_ITS_BEST, notes_on, pairing_notes
from envscale.analysis.tables.table import (
    Entry,
    Record,
    Table,
    Value,
    estimate_fields,
    figure_title,
    rate_entry,
    with_interval,
)
from envscale.study.estimates import Estimate, verdict
from envscale.study.notation import times


def ratios(series: Sequence[Series], baseline: str) -> Table:
    table = Table(when_empty="there is no method but the baseline")
    name = baseline.replace(",", " or ")
    for where, found in ratios_of(series, baseline).items():
        unit = " or ".join(dict.fromkeys(figure_title(each.series.unit) for each in found))
        title = f"Speed as a multiple of {name} at its best, on {where}"
        section = table.section(title, ("env", "method", unit, name, "ratio"), keys=2)
        section.rows += map(_row, found)
        table.records += map(_record, found)
        envs = len({each.series.env for each in found})
        for engine, known in known_by_engine(found).items() if envs > 1 else ():
            (mean, marks), lowest = mean_of(known), known[0]
            keys = {"engine": engine, **lowest.series.keys(), "envs": len(known)}
            del keys["method"]
            fields = estimate_fields("ratio", mean) | {"env": None, "marks": marks}
            table.records.append({"row": "geometric mean"} | keys | fields)
            fields = estimate_fields("ratio", lowest.estimate) | {"marks": lowest.marks}
            table.records.append({"row": "lowest"} | keys | fields)
            if len(known) > 1:
                count = str(envs) if len(known) == envs else f"only {len(known)}"
                label = f"geometric mean of {count}"
                section.rows.append(
                    [label, engine + lowest.series.marks, "", "", _entry(mean, marks)]
                )
                section.notes.append(f"The lowest ratio of {engine} is on {lowest.series.env}.")
        members = {mode: None for each in found for mode in each.baseline_modes + each.modes}
        section.notes += [AT_ITS_BEST, *pairing_notes(each.sides for each in found)]
        section.notes += notes_on(list(members))
    return table


def _row(ratio: Ratio) -> list[Value]:
    own = rate_entry(ratio.series.best, points_in(ratio.modes))
    baseline = Entry("not run", style="problem")
    if best := ratio.baseline:
        baseline = rate_entry(best.best, points_in(ratio.baseline_modes))
        mode = best.method if len(ratio.baseline_modes) > 1 and best.best.ok else ""
        if len({family(each.name) for each in ratio.baseline_modes}) == 1:
            mode = mode.removeprefix(family(best.name)).strip("_ ")
        baseline = baseline.adding((mode + best.marks).strip())
    entry = _entry(ratio.estimate, ratio.marks) if ratio.estimate else None
    return [ratio.series.env, ratio.engine + ratio.series.marks, own, baseline, entry]


def _entry(ratio: Estimate, marks: str) -> Entry:
    return with_interval(ratio, times, verdict(ratio) == "faster").adding(marks)


def _record(ratio: Ratio) -> Record:
    point, baseline = ratio.sides
    return {
        "row": "env",
        "engine": ratio.engine,
        **ratio.series.record(point, baseline),
        "baseline": ratio.baseline.method if ratio.baseline else None,
        "baseline_workers": baseline.workers if baseline and baseline.ok else None,
        "baseline_repeats": len(baseline.samples) if baseline else None,
        "baseline_left_out": baseline.left_out if baseline else None,
        "baseline_fps": baseline.rate.value if baseline and baseline.ok else None,
        **estimate_fields("ratio", ratio.estimate),
        "paired": took_turns(point, baseline) if baseline else None,
    }

"""The tables of each method at its best: `overview`, `single` and `ratios`."""

from collections.abc import Iterator, Sequence

from envscale.analysis.cell import FRAMES
from envscale.analysis.stats.points import Point, Ratio, gaps_in
from envscale.analysis.stats.ratios import EngineRatio, known_by_engine, mean_of, ratios_of
from envscale.analysis.stats.series import Panel, Series, family, method_order, panels, points_in
from envscale.analysis.tables.notes import AT_ITS_BEST, winner_note
from envscale.analysis.tables.table import Entry, PointRow, Row, Section, estimate_fields
from envscale.study.estimates import Estimate, verdict
from envscale.study.notation import number, plain, times
from envscale.system.groups import grouped

_MACHINES_ACROSS = 8


def overview(found: Sequence[Panel]) -> Iterator[Section]:
    for machines in grouped(found, lambda panel: panel.subject).values():
        if 1 < len(machines) <= _MACHINES_ACROSS:
            yield _across(machines)
            continue
        for panel in machines:
            rows = [_best_row(each, panel) for each in panel.series]
            section = Section(panel.title(f"best {panel.quantity}"), rows)
            if panel.baseline and panel.contenders[0].best.rate.low:
                section.notes.append(winner_note("Fastest", [s.method for s in panel.contenders]))
            yield section.explained(panel.series, "vs_baseline")


def _best_row(series: Series, panel: Panel) -> PointRow:
    best, baseline = series.best, panel.baseline
    row = PointRow(series, best, workers=best.workers if best.ok else None)
    row.add_rate(series.points, series is panel.winner)
    if best.unit == FRAMES and best.frame_skip != 1:
        row.entries["steps/s"] = best.steps_per_second and Entry(number(best.steps_per_second))
    row.ratios["vs_forloop"] = Ratio(best, panel.loop)
    title = f"vs {baseline.method if baseline else ''}".replace("forloop", "for-loop")
    row.add_ratio(title, "vs_baseline", Ratio(best, baseline.best if baseline else None))
    row.fields = {
        "baseline": baseline.method if baseline else None,
        "fastest": series is panel.winner,
        "cells": sum(len(point.cells) for point in series.points),
        "cells_without_figure": len(gaps_in(series.points)),
    }
    return row


def _across(machines: list[Panel]) -> Section:
    """A column for each machine. The rows of one machine give the entries and the records."""
    recorded = [_best_row(each, panel) for panel in machines for each in panel.series]
    ordered = sorted(recorded, key=lambda row: method_order(row.series))
    shown: list[Row] = []
    for method, alike in grouped(ordered, lambda row: row.series.method).items():
        rates = Row({"method": method} | dict.fromkeys(panel.hardware for panel in machines))
        speedups = Row({"method": "  vs for-loop"})
        for row in alike:
            series, speedup = row.series, row.ratios["vs_forloop"]
            rate = row.entries[series.quantity]
            rates.entries[series.hardware] = rate.adding(series.marks.strip())
            row.entries = {}
            if speedup.estimate and speedup.baseline is not row.point:
                entry = Entry.of(speedup.estimate, times).adding(speedup.marks)
                speedups.entries[series.hardware] = entry
        shown += [rates, speedups] if len(speedups.entries) > 1 else [rates]
    section = Section(f"{machines[0].subject}: best {machines[0].quantity}", [*shown, *recorded])
    return section.explained([row.series for row in ordered], "vs_forloop")


def single(series: Sequence[Series]) -> Iterator[Section]:
    chosen = (list(filter(_has_one_env, each.points)) for each in series)
    alone = [Series(points) for points in chosen if points]
    for hardware, members in grouped(alone, lambda each: each.hardware).items():
        rows = [_single_row(each, panel) for panel in panels(members) for each in panel.series]
        yield Section(f"One env on {hardware}", rows, keys=2).explained(members, "vs_forloop")


def _has_one_env(point: Point) -> bool:
    """Where a table gives no number of envs, one worker has one env unless it is asynchronous."""
    envs = point.settings.get("num_envs", None if point.method.endswith(("async", "numa")) else 1)
    return bool(point.workers == 1 and envs == 1)


def _single_row(series: Series, panel: Panel) -> Row:
    row, rate = PointRow(series, series.best), series.best.steps_per_second
    row.entries = {"env": series.subject, **row.entries}
    row.add_rate(series.points)
    row.entries["µs per step"] = Entry(plain(1e6 / rate)) if rate else None
    row.fields["seconds_per_step"] = 1 / rate if rate else None
    row.add_ratio("vs plain Python", "vs_forloop", Ratio(series.best, panel.loop))
    return row


def ratios(series: Sequence[Series], baseline: str) -> Iterator[Section]:
    name = baseline.replace(",", " or ")
    for where, found in ratios_of(series, baseline).items():
        rows, notes = [_ratio_row(each, name) for each in found], []
        envs = len({each.series.env for each in found})
        for engine, known in known_by_engine(found).items() if envs > 1 else ():
            rows += _mean_rows(known, envs)
            if len(known) > 1:
                notes.append(f"The lowest ratio of {engine} is on {known[0].series.env}.")
        members = {mode: None for each in found for mode in each.baseline_modes + each.modes}
        title = f"Speed as a multiple of {name} at its best, on {where}"
        yield Section(title, rows, [*notes, AT_ITS_BEST], keys=2).explained(list(members), "ratio")


def _ratio_row(ratio: EngineRatio, name: str) -> Row:
    series, other, baseline = ratio.series, ratio.other, ratio.baseline
    row = PointRow(series, series.best, env=series.env, method=ratio.engine + series.marks)
    row.add_rate(points_in(ratio.modes))
    row.entries[name] = Entry("not run", style="problem")
    if other:
        mode = other.method if len(ratio.baseline_modes) > 1 and other.best.ok else ""
        if len({family(each.name) for each in ratio.baseline_modes}) == 1:
            mode = mode.removeprefix(family(other.name)).strip("_ ")
        rate = Entry.of_rate(other.best, points_in(ratio.baseline_modes))
        row.entries[name] = rate.adding((mode + other.marks).strip())
    row.entries["ratio"] = ratio.estimate and _ratio_entry(ratio.estimate, ratio.marks)
    row.ratios["ratio"] = ratio
    row.fields = {
        "row": "env",
        "engine": ratio.engine,
        "baseline": other.method if other else None,
        "baseline_workers": baseline.workers if baseline and baseline.ok else None,
        "baseline_repeats": len(baseline.samples) if baseline else None,
        "baseline_left_out": baseline.left_out if baseline else None,
        "baseline_fps": baseline.rate.value if baseline and baseline.ok else None,
        "paired": ratio.is_paired if baseline else None,
    }
    return row


def _mean_rows(known: list[EngineRatio], envs: int) -> list[Row]:
    """One engine's geometric mean, which is shown if it is of several, and its lowest ratio."""
    (estimate, marks), first = mean_of(known), known[0]
    keys = {"engine": first.engine, **first.series.keys(), "envs": len(known)}
    del keys["method"]
    mean = Row({}, {"row": "geometric mean", **keys, "env": None, "marks": marks})
    mean.fields |= estimate_fields("ratio", estimate)
    if len(known) > 1:
        count = str(envs) if len(known) == envs else f"only {len(known)}"
        mean.entries["env"] = f"geometric mean of {count}"
        mean.entries["method"] = first.engine + first.series.marks
        mean.entries["ratio"] = _ratio_entry(estimate, marks)
    return [mean, Row({}, {"row": "lowest", **keys, "marks": first.marks}, {"ratio": first})]


def _ratio_entry(ratio: Estimate, marks: str) -> Entry:
    return Entry.of(ratio, times, verdict(ratio) == "faster").adding(marks)

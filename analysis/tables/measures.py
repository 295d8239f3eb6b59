"""The tables `measures` and `usage`: a program's metrics, and what it did with the machine."""

from collections.abc import Collection, Sequence

from envscale.analysis.cell import FIGURES, HOUR, RUNS
from envscale.analysis.stats.points import Point, Tally, marks_of
from envscale.analysis.stats.series import Panel, points_in
from envscale.analysis.tables.notes import gap_notes, mark_notes, notes_on
from envscale.analysis.tables.table import (
    Entry,
    Record,
    Table,
    Value,
    figure_entry,
    figure_title,
    rate_entry,
    shape_entry,
    with_count,
    with_interval,
)
from envscale.study.estimates import signed_median
from envscale.study.notation import listed, number, percent, plain
from envscale.system.groups import grouped
from envscale.system.text import counted

_PHASES = ("env", "inference", "learning", "other")
# The title of each column of `usage`, with its key in the records, its notation and its unit.
_USAGE = {
    "busy CPUs": ("busy_cpus", plain, ""),
    "CPU seconds": ("cpu_seconds", plain, ""),
    "peak memory": ("peak_memory_bytes", number, "B"),
    "watts": ("watts", plain, ""),
}


def measures(panels: Sequence[Panel]) -> Table:
    table = Table(when_empty="no cell has measures or metrics of its own")
    every_name = {name for panel in panels for p in points_in(panel.series) for name in p.metrics}
    for panel in panels:
        for method, variants in grouped(panel.series, lambda each: each.name).items():
            owners = {point: each for each in variants for point in each.points}
            if not (names := dict.fromkeys(name for point in owners for name in point.metrics)):
                continue
            titles = ("method", "workers", "envs", figure_title(panel.unit), *names)
            section = table.section(panel.title(f"measures of {method}"), titles, keys=2)
            for point, each in owners.items():
                tallies = {name: point.tally(name) for name in names}
                row: list[Value] = [
                    each.label,
                    point.workers,
                    shape_entry(point),
                    rate_entry(point),
                ]
                section.rows.append(row + [_entry(point, tally) for tally in tallies.values()])
                if point.ok:
                    section.notes += _left_out_notes(each.method, point.workers, tallies)
                table.records.append(each.record(point))
                for name, tally in tallies.items():
                    table.records[-1] |= _fields(name, tally, every_name)
            section.notes += notes_on(variants)
    return table


def _entry(point: Point, tally: Tally) -> Entry | None:
    if not tally.values:
        return Entry("none", f"n=0 of {tally.planned}", "problem") if point.ok else None
    entry = with_interval(signed_median(tally.values), number)
    if len(tally.values) < tally.planned:
        return entry.adding(f"n={len(tally.values)} of {tally.planned}")
    return entry.adding(f"n={len(tally.values)}") if point.is_pooled else entry


def _left_out_notes(method: str, workers: int, tallies: dict[str, Tally]) -> list[str]:
    """Metrics that lack the same runs share a note."""
    lacking = (name for name, tally in tallies.items() if tally.left_out)
    return [
        f"Left out of {listed(names)} for {method} at {counted(workers, 'worker')}: "
        f"{listed(runs, '; ')}."
        for runs, names in grouped(lacking, lambda name: tuple(tallies[name].left_out)).items()
    ]


def _fields(name: str, tally: Tally, every_name: Collection[str]) -> Record:
    value, low, high = signed_median(tally.values) if tally.values else (None, None, None)
    bounds = {f"measure.{name}_low": low, f"measure.{name}_high": high}
    if f"{name}_low" in every_name or f"{name}_high" in every_name:  # Those are metrics.
        bounds = {f"low.{name}": low, f"high.{name}": high}
    counts = {f"n.{name}": len(tally.values), f"left_out.{name}": "; ".join(tally.left_out)}
    return {f"measure.{name}": value, **bounds, **counts}


def usage(panels: Sequence[Panel]) -> Table:
    table = Table(when_empty="these cells say nothing of CPU time or memory")
    for panel in panels:
        owners = {p: each for each in panel.series for p in each.curve if p.summary("busy_cpus")}
        if not owners:
            continue
        titles = ("method", "workers", *_USAGE, *_PHASES, "held back by")
        section = table.section(panel.title("CPU and memory"), titles, keys=2)
        for point, each in owners.items():
            record, split = _usage_record(point), point.typical.split
            workers = with_count(Entry(str(point.workers), marks_of([point])), point)
            figures = [
                figure_entry(record[key], write, unit) for key, write, unit in _USAGE.values()
            ]
            shares = [Entry(percent(split.get(phase, 0))) if split else None for phase in _PHASES]
            section.rows.append([each.label, workers, *figures, *shares, record["cause"]])
            table.records.append(each.record(point) | record)
        if any(point.split for point in owners):
            section.notes.append("The shares of the loop are from the program's own Timer.")
        section.notes += mark_notes(list(owners)) + gap_notes(list(owners))
    return table


def _usage_record(point: Point) -> Record:
    typical, busy = point.typical, point.summary("busy_cpus") or 0
    return {
        **{name: point.summary(name) for name in FIGURES},
        "watts": typical.watts,
        "cpu_seconds": busy * HOUR / point.rate.value if point.unit == RUNS else None,
        **{f"share.{phase}": share for phase, share in typical.split.items()},
        "cause": typical.causes[0].name if typical.causes else None,
    }

"""The tables `measures` and `usage`: a program's metrics, and what it did with the machine."""

from collections.abc import Collection, Iterator, Sequence

from envscale.analysis.cell import FIGURES, HOUR, RUNS
from envscale.analysis.stats.points import Point
from envscale.analysis.stats.scores import STATS, Question
from envscale.analysis.stats.series import Panel, Series, points_in
from envscale.analysis.tables.notes import gap_notes, mark_notes
from envscale.analysis.tables.table import Entry, PointRow, Section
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


def measures(panels: Sequence[Panel], asked: Question) -> Iterator[Section]:
    every_name = {name for panel in panels for p in points_in(panel.series) for name in p.metrics}
    for panel in panels:
        for method, variants in grouped(panel.series, lambda each: each.name).items():
            names = dict.fromkeys(name for point in points_in(variants) for name in point.metrics)
            if names:
                rows = [_row(s, p, names, every_name, asked) for s in variants for p in s.points]
                notes = [note for row in rows if row.point.ok for note in _left_out(row, names)]
                if asked.stat != "median":
                    notes.insert(0, f"Each measure is the {STATS[asked.stat]} of its runs.")
                section = Section(panel.title(f"measures of {method}"), rows, notes, keys=2)
                yield section.explained(variants)


def _row(
    series: Series, point: Point, names: Collection[str], every_name: set[str], asked: Question
) -> PointRow:
    envs = Entry(point.shape) if point.shape else None
    row = PointRow(series, point, workers=point.workers, envs=envs)
    row.add_rate()
    for name in names:
        values, planned, left_out, _ = point.tally(name)
        estimate = asked.estimate(values) if values else None
        if estimate and estimate.low == estimate.high:  # a constant, such as the steps
            estimate = estimate._replace(low=None, high=None)
        entry = Entry.of(estimate, number) if estimate else Entry("none", style="problem")
        if len(values) < planned:
            entry = entry.adding(f"n={len(values)} of {planned}")
        elif point.is_pooled or (point.is_command and planned > 1):
            entry = entry.adding(f"n={len(values)}")
        row.entries[f"measure.{name}" if name in row.entries else name] = (
            entry if point.ok else None
        )
        keys = [f"measure.{name}", f"measure.{name}_low", f"measure.{name}_high"]
        if f"{name}_low" in every_name or f"{name}_high" in every_name:  # Those are metrics.
            keys[1:] = f"low.{name}", f"high.{name}"
        row.fields |= zip(keys, estimate or (None, None, None), strict=True)
        row.fields |= {f"n.{name}": len(values), f"left_out.{name}": "; ".join(left_out)}
    return row


def _left_out(row: PointRow, metrics: Collection[str]) -> Iterator[str]:
    """Metrics that lack the same runs share a note."""
    where = f"{row.series.method} at {counted(row.point.workers, 'worker')}"
    for runs, names in grouped(metrics, lambda name: row.fields[f"left_out.{name}"]).items():
        if runs:
            yield f"Left out of {listed(names)} for {where}: {listed(runs.split('; '), '; ')}."


def usage(panels: Sequence[Panel]) -> Iterator[Section]:
    for panel in panels:
        owners = {p: each for each in panel.series for p in each.curve if p.summary("busy_cpus")}
        notes = mark_notes(list(owners)) + gap_notes(list(owners))
        if any(point.split for point in owners):
            notes.insert(0, "The shares of the loop are from the program's own Timer.")
        if rows := [_usage_row(each, point) for point, each in owners.items()]:
            yield Section(panel.title("CPU and memory"), rows, notes, keys=2)


def _usage_row(series: Series, point: Point) -> PointRow:
    row = PointRow(series, point, workers=Entry(str(point.workers)).with_marks(point))
    typical, busy = point.typical, point.summary("busy_cpus") or 0
    row.fields = {
        **{name: point.summary(name) for name in FIGURES},
        "watts": typical.watts,
        "cpu_seconds": busy * HOUR / point.rate.value if point.unit == RUNS else None,
        **{f"share.{phase}": share for phase, share in typical.split.items()},
        "cause": typical.causes[0].name if typical.causes else None,
    }
    for title, (key, write, unit) in _USAGE.items():
        row.entries[title] = Entry(write(row.fields[key]) + unit) if row.fields[key] else None
    for phase in _PHASES:
        row.entries[phase] = Entry(percent(typical.split.get(phase, 0))) if typical.split else None
    row.entries["held back by"] = row.fields["cause"]
    return row

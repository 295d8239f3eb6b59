"""What a program did with its CPUs and memory, and why more workers did not help it."""

from collections.abc import Sequence

from envscale.analysis.cell import HOUR, RUNS, Cell, count_of, marks_of
from envscale.analysis.notes import all_gap_notes, mark_notes, with_count
from envscale.analysis.pairing import efficiency_of, ratio_of
from envscale.analysis.series import Panel, Series, panels
from envscale.analysis.table import ABSENT, Column, Entry, Record, Section, Table
from envscale.study.notation import number, percent, plain

_POOR_EFFICIENCY = 0.7
_PHASES = ("env", "inference", "learning", "other")


def usage(series: Sequence[Series]) -> Table:
    table = Table("usage", when_empty="these cells say nothing of CPU time or memory")
    for panel in panels(series):
        cells = [(each, cell) for each in panel.series for cell in each.curve if cell.busy_cpus]
        if not cells:
            continue
        columns = map(
            Column, ("workers", "busy CPUs", "CPU seconds", "peak memory", "watts", *_PHASES)
        )
        section = Section(
            panel.title("CPU and memory"), [Column("method", False), *columns], keys=2
        )
        section.columns.append(Column("held back by", False))
        for each, cell in cells:
            found = _record(cell)
            row = [Entry(each.label), with_count(Entry(str(cell.workers), marks_of([cell])), cell)]
            row += [
                Entry(plain(v)) if (v := found[key]) else ABSENT
                for key in ("busy_cpus", "cpu_seconds")
            ]
            row.append(Entry(f"{number(size)}B") if (size := cell.peak_memory_bytes) else ABSENT)
            row.append(Entry(plain(cell.watts)) if cell.watts else ABSENT)
            row += [Entry(percent(cell.split.get(p, 0))) if cell.split else ABSENT for p in _PHASES]
            section.rows.append([*row, Entry(found["cause"]) if cell.causes else ABSENT])
            table.records.append(each.record(cell) | found)
        if any(cell.split for _, cell in cells):
            section.notes.append("The shares of the loop are from the program's own Timer.")
        ran = [cell for _, cell in cells]
        section.notes += mark_notes(ran) + all_gap_notes(ran)
        table.sections.append(section.without_empty_columns())
    return table


def _record(cell: Cell) -> Record:
    is_run = cell.unit == RUNS
    return {
        "busy_cpus": cell.busy_cpus,
        "cpu_seconds": (cell.busy_cpus or 0) * HOUR / cell.rate.value if is_run else None,
        "peak_memory_bytes": cell.peak_memory_bytes,
        "watts": cell.watts,
        **{f"share.{phase}": share for phase, share in cell.split.items()},
        "cause": cell.causes[0].name if cell.causes else None,
    }


def poor_scaling_notes(panel: Panel) -> list[str]:
    """For each cause, the curve that it leaves least efficient at its most workers."""
    poor = []
    for series in panel.series:
        if len(series.curve) > 1 and series.curve[0].is_command:
            first, last = series.curve[0], series.curve[-1]
            efficiency = efficiency_of(ratio_of(last, first), last.workers / first.workers)
            if efficiency and efficiency.value < _POOR_EFFICIENCY:
                poor.append((efficiency.value, series.method, last))
    notes: dict[str, str] = {}
    for share, method, cell in sorted(poor, key=lambda each: each[0]):
        seen = f"{method} is {percent(share)} efficient at {count_of(cell.workers, 'worker')}."
        if cell.causes:
            cause = cell.causes[0]
            why = f"Cause: {cause.name}. {cause.evidence} Try: {cause.advice}"
            notes.setdefault(cause.name, f"{seen} {why}")
        else:
            why = "No cause showed from outside; `envscale.diagnose.Timer` in the loop may find it."
            notes.setdefault("", f"{seen} {why}")
    return list(notes.values())

"""A row for every cell as it was read: nothing is chosen, joined or left out."""

from collections.abc import Sequence

from envscale.analysis import estimates
from envscale.analysis.cell import Cell, value_text
from envscale.analysis.series import describe, varying
from envscale.analysis.table import ABSENT, Column, Entry, Record, Section, Table
from envscale.analysis.tables.notes import all_gap_notes, mark_notes, rate_entry


def cell_record(cell: Cell) -> Record:
    """The columns of `load()`, and of the CSV that `csvfile` reads back."""
    steps = cell.rate.value / cell.frame_skip if cell.ok and cell.frame_skip else None
    record = cell.record() | {
        "steps_per_second": steps,
        "frame_skip": cell.frame_skip,
        "repeats": len(cell.samples),
        "spread": estimates.spread(cell.samples) if len(cell.samples) > 1 else None,
        "samples": cell.samples,
        "cpu_model": cell.cpu_model,
        "machine": cell.machine,
        "source": cell.source,
    }
    for key, value in cell.axes().items():
        record.setdefault(key, value_text(value) if isinstance(value, list | dict) else value)
    return record | {f"measure.{name}": value for name, value in cell.measure_medians().items()}


def cells_table(cells: Sequence[Cell]) -> Table:
    columns = [Column(title, False) for title in ("hardware", "env", "method")]
    columns += [Column("workers"), Column(" or ".join(dict.fromkeys(cell.unit for cell in cells)))]
    section = Section("Cells", [*columns, Column("repeats"), Column("settings", False)])
    keys = [key for key in varying([cell.settings for cell in cells]) if key != "env.id"]
    for cell in cells:
        labels = (cell.hardware, cell.env, cell.method + cell.mark, str(cell.workers))
        settings = describe(cell.settings, keys)
        row = [*map(Entry, labels), rate_entry(cell), Entry(str(len(cell.samples)))]
        section.rows.append([*row, Entry(settings) if settings else ABSENT])
    section.notes = mark_notes(cells) + all_gap_notes(cells)
    return Table("cells", [section.without_empty_columns()], [cell_record(cell) for cell in cells])

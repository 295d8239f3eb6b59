"""A row for every cell as it was read: nothing is chosen, joined or left out."""

from collections.abc import Sequence

from envscale.analysis.cell import Cell, value_text
from envscale.analysis.csvfile import NO_SET, OWN_COLUMNS
from envscale.analysis.identity import describer, setting_texts, varying
from envscale.analysis.notes import all_gap_notes, figure_title, mark_notes, rate_entry
from envscale.analysis.pooling import tally
from envscale.analysis.table import ABSENT, Column, Entry, Record, Section, Table
from envscale.study import estimates


def cell_record(cell: Cell) -> Record:
    """The columns of `load()`, and of the CSV that `csvfile` reads back."""
    record = cell.record() | {
        "frame_skip": cell.frame_skip,
        "spread": estimates.spread(cell.samples) if len(cell.samples) > 1 else None,
        "samples": cell.samples,
        "sets": tuple(name or NO_SET for name in cell.sets),
        "whole_windows": cell.whole_windows,
        "precision": cell.precision or None,
        "busy_cpus": cell.busy_cpus,
        "peak_memory_bytes": cell.peak_memory_bytes,
        "watts": cell.watts,
        "node_cores": cell.node_cores or None,
        "date": cell.date,
        "job": cell.job,
        "cpu_model": cell.cpu_model,
        "machine": cell.machine,
        "source": cell.source,
    }
    for key, value in cell.axes().items():
        if key not in record or (key in OWN_COLUMNS and not cell.is_ours):
            record[key] = value_text(value) if isinstance(value, list | dict) else value
    for name in cell.measures if cell.ok else ():
        if left_out := tally(cell, name).left_out:
            record[f"left_out.{name}"] = "; ".join(left_out)
    return record | {f"measure.{name}": value for name, value in cell.measure_medians().items()}


def cells_table(cells: Sequence[Cell]) -> Table:
    columns = [Column(title, False) for title in ("hardware", "env", "method")]
    units = (figure_title(cell.unit) for cell in cells)
    columns += [Column("workers"), Column(" or ".join(dict.fromkeys(units)))]
    section = Section("Cells", [*columns, Column("repeats"), Column("settings", False)], keys=4)
    keys = [key for key in varying(list(map(setting_texts, cells))) if key != "env.id"]
    describe = describer(keys)
    for cell in cells:
        labels = (cell.hardware, cell.env, cell.method + cell.mark, str(cell.workers))
        settings = describe(setting_texts(cell))
        row = [*map(Entry, labels), rate_entry(cell), Entry(str(len(cell.samples)))]
        section.rows.append([*row, Entry(settings) if settings else ABSENT])
    section.notes = mark_notes(cells) + all_gap_notes(cells)
    return Table("cells", [section.without_empty_columns()], [cell_record(cell) for cell in cells])

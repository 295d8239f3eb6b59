"""The table `cells`: a row for every cell as it was read. Nothing is chosen, joined or left out."""

import statistics

import pandas as pd

from envscale.analysis.cell import FIGURES, value_text
from envscale.analysis.frame import axes_of, cells_of, rows_of
from envscale.analysis.reading.csvfile import NO_SET, OWN_COLUMNS
from envscale.analysis.stats.identity import described, setting_texts, text_frame
from envscale.analysis.stats.points import Point
from envscale.analysis.tables.notes import gap_notes, mark_notes
from envscale.analysis.tables.table import Entry, Record, Row, Section
from envscale.study import estimates


def cells(frame: pd.DataFrame) -> list[Section]:
    points, rows = [Point([cell]) for cell in rows_of(cells_of(frame))], []
    quantity = " or ".join(dict.fromkeys(point.quantity for point in points))
    settings = text_frame([setting_texts(point.settings) for point in points])
    varying = settings.loc[:, (settings.nunique() > 1) & (settings.columns != "env.id")]
    for point, text in zip(points, described(varying), strict=True):
        entries = {
            "hardware": point.hardware,
            "env": point.env,
            "method": point.method + point.mark,
        }
        entries |= {"workers": point.workers, quantity: Entry.of_rate(point)}
        entries |= {"repeats": Entry(str(len(point.samples))), "settings": text or None}
        rows.append(Row(entries, _record(point)))
    return [Section("Cells", rows, mark_notes(points) + gap_notes(points), keys=4)]


def cells_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """What `load()` returns."""
    table = pd.DataFrame.from_records([_record(Point([cell])) for cell in rows_of(cells_of(frame))])
    floats = ("fps", "fps_low", "fps_high", "steps_per_second", "spread", "seconds", *FIGURES)
    types = dict.fromkeys(floats, "float64") | dict.fromkeys(("frame_skip", "node_cores"), "Int64")
    settings = {key for each in frame["settings"] for key in each}
    table["date"] = pd.to_datetime(table["date"], utc=True, errors="coerce", format="ISO8601")
    return table.astype({name: kind for name, kind in types.items() if name not in settings})


def _record(cell: Point) -> Record:
    """The columns of `load()`, and of the CSV that `csvfile` reads back."""
    record = cell.record() | {
        "frame_skip": cell.frame_skip,
        "spread": estimates.spread(cell.samples) if len(cell.samples) > 1 else None,
        "samples": cell.samples,
        "sets": tuple(name or NO_SET for name in cell.repeats.sets),
        "whole_windows": cell.whole_windows,
        "precision": cell.precision or None,
        **{name: getattr(cell, name) for name in FIGURES},
        "node_cores": cell.node_cores or None,
        **{name: getattr(cell, name) for name in ("date", "job", "cpu_model", "machine", "source")},
    }
    for key, value in axes_of(cell.head).items():
        if key not in record or (key in OWN_COLUMNS and not cell.is_ours):
            record[key] = value_text(value) if isinstance(value, list | dict) else value
    for name in cell.metrics if cell.ok else ():
        tally = cell.tally(name)
        if tally.left_out:
            record[f"left_out.{name}"] = "; ".join(tally.left_out)
        if tally.values:
            record[f"measure.{name}"] = statistics.median(tally.values)
    return record

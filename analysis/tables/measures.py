"""A method's own measures, and the metrics that a program wrote."""

import math
import statistics
from collections.abc import Collection, Sequence

from envscale.analysis.cell import Cell, count_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import figure_title, listed, notes_on, rate_entry, shape_entry
from envscale.analysis.pooling import Tally, tally
from envscale.analysis.series import Series, panels
from envscale.analysis.table import ABSENT, Column, Entry, Record, Section, Table, with_interval
from envscale.study.estimates import LEVEL, MIN_REPEATS, Estimate, median
from envscale.study.notation import number

_RANKED_FROM = 6  # values, from which the lowest and highest bound the median at LEVEL


def measures(series: Sequence[Series]) -> Table:
    table = Table("measures", when_empty="no cell has measures or metrics of its own")
    every_name = {name for each in series for cell in each.cells for name in cell.measures}
    for panel in panels(series):
        for method, variants in grouped(panel.series, lambda each: each.name).items():
            cells = [(each, cell) for each in variants for cell in each.cells]
            names = list(dict.fromkeys(name for _, cell in cells for name in cell.measures))
            if not names:
                continue
            columns = map(Column, ("workers", "envs", figure_title(panel.unit), *names))
            title = panel.title(f"measures of {method}")
            section = Section(title, [Column("method", False), *columns], keys=2)
            for each, cell in cells:
                tallies = {name: tally(cell, name) for name in names}
                row = [Entry(each.label), Entry(str(cell.workers)), shape_entry(cell)]
                row += [rate_entry(cell), *(_entry(cell, found) for found in tallies.values())]
                section.rows.append(row)
                if cell.ok:
                    section.notes += _left_out_notes(each.method, cell.workers, tallies)
                record = each.record(cell)
                for name, found in tallies.items():
                    record |= _fields(name, found, every_name)
                table.records.append(record)
            section.notes += notes_on(variants)
            table.sections.append(section.without_empty_columns())
    return table


def _entry(cell: Cell, found: Tally) -> Entry:
    if not cell.ok:
        return ABSENT
    if not found.values:
        return Entry("none", f"n=0 of {found.planned}", "problem")
    entry = with_interval(estimate_of(found.values), number)
    if len(found.values) < found.planned:
        return entry.adding(f"n={len(found.values)} of {found.planned}")
    return entry.adding(f"n={len(found.values)}") if len(cell.parts) > 1 else entry


def _left_out_notes(method: str, workers: int, tallies: dict[str, Tally]) -> list[str]:
    """Metrics that lack the same runs share a note."""
    lacking = (name for name, found in tallies.items() if found.left_out)
    return [
        f"Left out of {listed(names)} for {method} at {count_of(workers, 'worker')}: "
        f"{listed(runs, '; ')}."
        for runs, names in grouped(lacking, lambda name: tuple(tallies[name].left_out)).items()
    ]


def _fields(name: str, found: Tally, every_name: Collection[str]) -> Record:
    value, low, high = estimate_of(found.values) or (None, None, None)
    bounds = {f"measure.{name}_low": low, f"measure.{name}_high": high}
    if f"{name}_low" in every_name or f"{name}_high" in every_name:  # Those are metrics.
        bounds = {f"low.{name}": low, f"high.{name}": high}
    counts = {f"n.{name}": len(found.values), f"left_out.{name}": "; ".join(found.left_out)}
    return {f"measure.{name}": value, **bounds, **counts}


def estimate_of(values: Sequence[float]) -> Estimate | None:
    """The median. A measure may be negative, so few values get Student's t without logarithms."""
    if len(values) < MIN_REPEATS or min(values) == max(values):
        return Estimate(statistics.median(values)) if values else None
    if len(values) >= _RANKED_FROM:
        return median(values)
    from scipy.special import stdtrit

    middle, mean = statistics.median(values), statistics.mean(values)
    error = statistics.stdev(values) / math.sqrt(len(values))
    reach = float(stdtrit(len(values) - 1, (1 + LEVEL) / 2)) * error
    return Estimate(middle, min(middle, mean - reach), max(middle, mean + reach))

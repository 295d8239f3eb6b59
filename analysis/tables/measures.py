"""A method's own measures, and the metrics that a program wrote."""

import math
import statistics
from collections.abc import Sequence

from envscale.analysis.notes import figure_title, notes_on, rate_entry, shape_entry
from envscale.analysis.series import Series, grouped, panels
from envscale.analysis.table import Column, Entry, Section, Table, estimate_fields, with_interval
from envscale.study.estimates import LEVEL, MIN_REPEATS, Estimate, median
from envscale.study.notation import number

_RANKED_FROM = 6  # values, from which the lowest and highest bound the median at LEVEL


def measures(series: Sequence[Series]) -> Table:
    table = Table("measures", when_empty="no cell has measures or metrics of its own")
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
                found = {name: estimate_of(cell.finite(name)) for name in names}
                row = [Entry(each.label), Entry(str(cell.workers)), shape_entry(cell)]
                row += [rate_entry(cell), *(with_interval(e, number) for e in found.values())]
                section.rows.append(row)
                record = each.record(cell)
                for name in cell.measures:
                    record |= estimate_fields(f"measure.{name}", found[name])
                table.records.append(record)
            section.notes = notes_on(variants)
            table.sections.append(section.without_empty_columns())
    return table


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

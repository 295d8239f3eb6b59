"""What the scaling laws make of each curve."""

import math
from collections.abc import Sequence

from envscale.analysis import fits
from envscale.analysis.cell import HOUR, RUNS, gaps_in, marks_of
from envscale.analysis.notes import figure_title, notes_on, time_for, with_gaps
from envscale.analysis.series import PLAIN_PYTHON, Series, panels
from envscale.analysis.table import Column, Entry, Section, Table, estimate_fields, with_interval
from envscale.study.estimates import Estimate
from envscale.study.notation import number, percent, plain, rough

_CANNOT_TELL = Entry("cannot tell")
_NOTES = (
    "Serial share: Amdahl's law. Crosstalk and peak: the Universal Scalability Law (USL). They "
    f"need {fits.AMDAHL_POINTS} and {fits.USL_POINTS} worker counts. Brackets give 95% intervals.",
    "A projection is the law's value at twice the most workers measured, by the USL where it "
    "could be fitted. It assumes CPUs for them all, and no limit that the curve has not yet met.",
)


def fit(series: Sequence[Series]) -> Table:
    table = Table("fit", when_empty="the for-loop has no workers to fit a law to")
    for panel in panels(each for each in series if each.name != PLAIN_PYTHON):
        titles = ("points", "serial share", "crosstalk", "peak at workers")
        columns = [Column("method", False), *map(Column, titles)]
        ends = {2 * each.curve[-1].workers for each in panel.series if each.curve}
        where = f" at {min(ends)} workers" if len(ends) == 1 else ""
        columns.append(Column(f"projected {figure_title(panel.unit)}{where}"))
        section = Section(panel.title("scaling laws"), columns, notes=[*_NOTES])
        section.notes += notes_on(panel.series)
        for each in panel.series:
            _add_fit(each, section, table, say_where=not where)
        table.sections.append(section)
    return table


def _add_fit(series: Series, section: Section, table: Table, say_where: bool) -> None:
    workers = [cell.workers for cell in series.curve]
    rates = [cell.rate.value for cell in series.curve]
    amdahl, usl = fits.amdahl(workers, rates), fits.usl(workers, rates)
    law, most = usl or amdahl, max(workers, default=0)
    share = amdahl.serial_share if amdahl else None
    crosstalk, peak = (usl.crosstalk, usl.peak_workers) if usl else (None, None)
    projection = law.rate(2 * most) if law else None
    if projection and (projection.high or 0) > 1000 * projection.value:
        projection = projection._replace(high=math.inf)
    section.rows.append(
        [
            Entry(series.label),
            with_gaps(Entry(str(len(workers)), marks_of(series.curve)), series.points.values()),
            with_interval(share, percent) if share else _CANNOT_TELL,
            with_interval(crosstalk, rough) if crosstalk else _CANNOT_TELL,
            _peak_entry(peak, most),
            _projection_entry(projection, series.unit, f"at {2 * most}" * say_where),
        ]
    )
    table.records.append(
        {
            **series.keys(),
            "points": len(workers),
            "cells_without_figure": len(gaps_in(series.points.values())),
            "left_out": "; ".join(
                f"workers={count} {cell.left_out}"
                for count, cell in series.points.items()
                if cell.left_out
            ),
            "marks": marks_of(series.curve),
            **estimate_fields("serial_share", share),
            **estimate_fields("usl_serial_share", usl.serial_share if usl else None),
            **estimate_fields("crosstalk", crosstalk),
            **estimate_fields("peak_workers", peak),
            "peak_is_projected": peak.value > most if peak else None,
            "projected_workers": 2 * most if projection else None,
            **estimate_fields("projected_fps", projection),
            "unit": series.unit,
        }
    )


def _projection_entry(rate: Estimate | None, unit: str, where: str) -> Entry:
    if rate is None:
        return _CANNOT_TELL
    if unit == RUNS:
        return with_interval(time_for(HOUR, rate), plain).adding(where)
    return with_interval(rate, number).adding(where)


def _peak_entry(peak: Estimate | None, most_workers: int) -> Entry:
    # Where the fit has next to no crosstalk, rounding error alone would place a peak.
    if peak is None or peak.value > 1000 * most_workers:
        return _CANNOT_TELL
    entry = with_interval(peak, rough)
    if peak.value > most_workers:
        return entry.adding("projected")
    return entry

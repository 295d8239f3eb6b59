"""What the scaling laws make of each curve."""

import math
from collections.abc import Sequence

from envscale.analysis import fits
from envscale.analysis.estimates import Estimate
from envscale.analysis.series import PLAIN_PYTHON, Series, panels
from envscale.analysis.table import (
    Column,
    Entry,
    Section,
    Table,
    estimate_fields,
    number,
    percent,
    with_interval,
)
from envscale.analysis.tables.notes import notes_on, with_gaps
from envscale.analysis.tables.scaling import title_of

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
        columns += [Column(f"projected {panel[0].unit}"), Column("at workers")]
        section = Section(title_of(panel, "scaling laws"), columns, notes=[*_NOTES])
        section.notes += notes_on(panel)
        for each in panel:
            _add_fit(each, section, table)
        table.sections.append(section)
    return table


def _add_fit(series: Series, section: Section, table: Table) -> None:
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
            with_gaps(Entry(str(len(workers))), series.points.values()),
            with_interval(share, percent) if share else _CANNOT_TELL,
            with_interval(crosstalk, "{:.2g}".format) if crosstalk else _CANNOT_TELL,
            _peak_entry(peak, most),
            with_interval(projection, number) if projection else _CANNOT_TELL,
            Entry(str(2 * most) if projection else ""),
        ]
    )
    table.records.append(
        {
            **series.keys(),
            "points": len(workers),
            "cells_without_figure": len(series.points) - len(workers),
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


def _peak_entry(peak: Estimate | None, most_workers: int) -> Entry:
    # Where the fit has next to no crosstalk, rounding error alone would place a peak.
    if peak is None or peak.value > 1000 * most_workers:
        return _CANNOT_TELL
    entry = with_interval(peak, lambda count: f"{count:,.0f}" if count < math.inf else "∞")
    if peak.value > most_workers:
        return entry.adding("projected")
    return entry

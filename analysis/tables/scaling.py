"""The tables `scaling`, `nodes` and `fit`: what more workers or nodes give."""

import math
from collections.abc import Sequence

from envscale.analysis.cell import HOUR, RUNS
from envscale.analysis.stats import fits
from envscale.analysis.stats.points import Point, gaps_in, marks_of, ratio_of
from envscale.analysis.stats.series import PLAIN_PYTHON, SHAPE, Panel, Series, panels, qualified
from envscale.analysis.tables.notes import notes_on, pairing_notes
from envscale.analysis.tables.table import (
    Entry,
    Record,
    Table,
    Value,
    estimate_fields,
    figure_title,
    rate_entry,
    ratio_entry,
    shape_entry,
    with_gaps,
    with_interval,
)
from envscale.study.notation import number, percent, plain, rough
from envscale.system.groups import grouped
from envscale.system.text import counted

_POOR_EFFICIENCY = 0.7
_SPEEDUP = (
    "Speed-up is over the method's own fewest {0}; efficiency is the speed-up as a share of the "
    "growth in {0}."
)
_LAWS = (
    "Serial share: Amdahl's law. Crosstalk and peak: the Universal Scalability Law (USL). They "
    f"need {fits.AMDAHL_POINTS} and {fits.USL_POINTS} worker counts. Brackets give 95% intervals.",
    "A projection is the law's value at twice the most workers measured, by the USL where it "
    "could be fitted. It assumes CPUs for them all, and no limit that the curve has not yet met.",
)


def scaling(found: Sequence[Panel], with_records: bool) -> Table:
    """Its records take a fifth of a large report's time, and only CSV and JSON have them."""
    table = Table()
    for panel in found:
        unit = figure_title(panel.unit)
        titles = ("method", "workers", "envs", unit, "speed-up", "efficiency")
        section = table.section(panel.title(f"{unit} by workers"), titles, keys=2)
        for each in panel.series:
            first = each.curve[0] if each.curve else each.best
            for point in each.by_workers:
                entries, fields = _gain(point, first, point.workers / first.workers)
                rate = rate_entry(point, each.shapes[point.workers])
                section.rows.append([each.label, point.workers, shape_entry(point), rate, *entries])
                if with_records:
                    shape = {key: point.settings.get(key) for key in SHAPE}
                    fields |= estimate_fields("vs_forloop", ratio_of(point, panel.loop))
                    table.records.append(each.record(point, first, panel.loop) | shape | fields)
        pairs = ((point, each.curve[0]) for each in panel.series for point in each.curve)
        section.notes += [_SPEEDUP.format("workers"), *pairing_notes(pairs), *_causes(panel)]
        if any(isinstance(row[2], Entry) and "/" in row[2].text for row in section.rows):
            section.notes.append("Envs of 6/2 are 6 in all, stepped in batches of 2.")
        section.notes += notes_on(panel.series)
    return table


def _gain(point: Point, first: Point, growth: float) -> tuple[list[Value], Record]:
    """The speed-up, and its share of the growth in workers or nodes."""
    speedup = ratio_of(point, first)
    efficiency = speedup and speedup.times(1 / growth)
    fields = estimate_fields("speedup", speedup) | estimate_fields("efficiency", efficiency)
    sides = [point, first]
    return [ratio_entry(speedup, sides), ratio_entry(efficiency, sides, percent)], fields


def _causes(panel: Panel) -> list[str]:
    """For each cause, the program's curve that it leaves least efficient at its most workers."""
    ends = []
    for series in (each for each in panel.series if each.curve and each.best.is_command):
        first, last = series.curve[0], series.curve[-1]
        _, fields = _gain(last, first, last.workers / first.workers)
        if fields["efficiency"] < _POOR_EFFICIENCY:
            ends.append((fields["efficiency"], series.method, last))
    notes: dict[str, str] = {}
    for share, method, point in sorted(ends, key=lambda end: end[0]):
        seen = f"{method} is {percent(share)} efficient at {counted(point.workers, 'worker')}."
        name, why = "", "No cause showed from outside; `envscale.diagnose.Timer` may find it."
        if causes := point.typical.causes:
            name = causes[0].name
            why = f"Cause: {name}. {causes[0].evidence} Try: {causes[0].advice}"
        notes.setdefault(name, f"{seen} {why}")
    return list(notes.values())


def nodes(series: Sequence[Series]) -> Table:
    table = Table(when_empty="it needs two node counts; run with nodes=1,2,4")
    for (node_type, subject), members in grouped(
        series, lambda s: (s.node_type, s.subject)
    ).items():
        owners = {point: each for each in members for point in each.by_workers}
        curves = grouped(owners, lambda point: (point.method, point.variant, point.workers))
        swept = [curve for curve in curves.values() if len({point.nodes for point in curve}) > 1]
        if not swept:
            continue
        unit, pairs = figure_title(members[0].unit), []
        titles = ("method", "nodes", unit, "speed-up", "efficiency")
        section = table.section(f"{subject}: {unit} by nodes of {node_type}", titles, keys=2)
        for curve in swept:
            curve.sort(key=lambda point: point.nodes)
            first = next((point for point in curve if point.ok), curve[0])
            for point in curve:
                entries, fields = _gain(point, first, point.nodes / first.nodes)
                name = qualified(owners[point].label, f"workers={point.workers}")
                section.rows.append([name, point.nodes, rate_entry(point), *entries])
                table.records.append(
                    owners[point].record(point, first) | {"nodes": point.nodes} | fields
                )
                pairs.append((point, first))
        section.notes += [_SPEEDUP.format("nodes"), "Workers are counted on each node."]
        section.notes += pairing_notes(pairs) + notes_on(members)
    return table


def fit(series: Sequence[Series]) -> Table:
    table = Table(when_empty="the for-loop has no workers to fit a law to")
    for panel in panels(each for each in series if each.name != PLAIN_PYTHON):
        titles = ["method", "points", "serial share", "crosstalk", "peak at workers"]
        titles.append(f"projected {figure_title(panel.unit)}")
        section = table.section(panel.title("scaling laws"), titles)
        for each in panel.series:
            entries, record = _laws(each)
            count = with_gaps(Entry(str(len(each.curve)), record["marks"]), each.by_workers)
            section.rows.append([each.label, count, *(e or Entry("cannot tell") for e in entries)])
            table.records.append(record)
        section.notes += [*_LAWS, *notes_on(panel.series)]
    return table


def _laws(series: Series) -> tuple[list[Entry | None], Record]:
    workers = [point.workers for point in series.curve]
    rates = [point.rate.value for point in series.curve]
    amdahl, usl = fits.amdahl(workers, rates), fits.usl(workers, rates)
    law, most = usl or amdahl, max(workers, default=0)
    share = amdahl.serial_share if amdahl else None
    crosstalk, peak = (usl.crosstalk, usl.peak_workers) if usl else (None, None)
    projection = law.rate(2 * most) if law else None
    if projection and (projection.high or 0) > 1000 * projection.value:
        projection = projection._replace(high=math.inf)
    peak_entry = projected = None
    # Where the fit has next to no crosstalk, rounding error alone would place a peak.
    if peak and peak.value <= 1000 * most:
        peak_entry = with_interval(peak, rough).adding("projected" if peak.value > most else "")
    if projection:
        shown = (projection.inverse(HOUR), plain) if series.unit == RUNS else (projection, number)
        projected = with_interval(*shown).adding(f"at {2 * most}")
    left_out = (
        f"workers={each.workers} {each.left_out}" for each in series.by_workers if each.left_out
    )
    record = {
        **series.keys(),
        "points": len(workers),
        "cells_without_figure": len(gaps_in(series.by_workers)),
        "left_out": "; ".join(left_out),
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
    share_entry = with_interval(share, percent) if share else None
    crosstalk_entry = with_interval(crosstalk, rough) if crosstalk else None
    return [share_entry, crosstalk_entry, peak_entry, projected], record

"""The tables `scaling`, `nodes` and `fit`: what more workers or nodes give."""

import math
from collections.abc import Iterator, Sequence

from envscale.analysis.cell import HOUR, RUNS
from envscale.analysis.stats import fits
from envscale.analysis.stats.points import SHAPE, Point, Ratio, gaps_in, marks_of
from envscale.analysis.stats.series import PLAIN_PYTHON, Panel, Series, panels, qualified
from envscale.analysis.tables.table import Entry, PointRow, Row, Section, estimate_fields
from envscale.study.notation import percent, rough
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


def scaling(found: Sequence[Panel]) -> Iterator[Section]:
    for panel in found:
        rows = [_scaling_row(each, p, panel) for each in panel.series for p in each.by_workers]
        notes = [_SPEEDUP.format("workers"), *_causes(rows)]
        if any("/" in row.point.shape for row in rows):
            notes.append("Envs of 6/2 are 6 in all, stepped in batches of 2.")
        section = Section(panel.title(f"{panel.quantity} by workers"), rows, notes, keys=2)
        yield section.explained(panel.series, "speedup")


def _scaling_row(series: Series, point: Point, panel: Panel) -> PointRow:
    first = series.curve[0] if series.curve else series.best
    envs = Entry(point.shape) if point.shape else None
    row = PointRow(series, point, workers=point.workers, envs=envs)
    row.fields = {key: point.settings.get(key) for key in SHAPE}
    row.add_rate(series.shapes[point.workers])
    _add_gain(row, first, point.workers / first.workers)
    row.ratios["vs_forloop"] = Ratio(point, panel.loop)
    return row


def _add_gain(row: PointRow, first: Point, growth: float) -> None:
    """The speed-up, and its share of the growth in workers or nodes."""
    row.add_ratio("speed-up", "speedup", Ratio(row.point, first))
    row.add_ratio("efficiency", "efficiency", Ratio(row.point, first, 1 / growth), percent)


def _causes(rows: list[PointRow]) -> list[str]:
    """For each cause, the program's curve that it leaves least efficient at its most workers."""
    ends = [row for row in rows if row.point.is_command and [row.point] == row.series.curve[-1:]]
    shares = [(row.record()["efficiency"], row.series.method, row.point) for row in ends]
    notes: dict[str, str] = {}
    for share, method, point in sorted(shares, key=lambda end: end[0]):
        seen = f"{method} is {percent(share)} efficient at {counted(point.workers, 'worker')}."
        name, why = "", "No cause showed from outside; `envscale.diagnose.Timer` may find it."
        if causes := point.typical.causes:
            name = causes[0].name
            why = f"Cause: {name}. {causes[0].evidence} Try: {causes[0].advice}"
        if share < _POOR_EFFICIENCY:
            notes.setdefault(name, f"{seen} {why}")
    return list(notes.values())


def nodes(series: Sequence[Series]) -> Iterator[Section]:
    groups = grouped(series, lambda each: (each.node_type, each.subject))
    for (node_type, subject), members in groups.items():
        owners = {point: each for each in members for point in each.by_workers}
        curves = grouped(owners, lambda point: (point.method, point.variant, point.workers))
        rows = []
        for curve in (each for each in curves.values() if len({p.nodes for p in each}) > 1):
            curve.sort(key=lambda point: point.nodes)
            first = next((point for point in curve if point.ok), curve[0])
            for point in curve:
                name = qualified(owners[point].label, f"workers={point.workers}")
                rows.append(row := PointRow(owners[point], point, method=name, nodes=point.nodes))
                row.fields["nodes"] = point.nodes
                row.add_rate()
                _add_gain(row, first, point.nodes / first.nodes)
        if rows:
            title = f"{subject}: {members[0].quantity} by nodes of {node_type}"
            notes = [_SPEEDUP.format("nodes"), "Workers are counted on each node."]
            yield Section(title, rows, notes, keys=2).explained(members, "speedup")


def fit(series: Sequence[Series]) -> Iterator[Section]:
    for panel in panels(each for each in series if each.name != PLAIN_PYTHON):
        rows = list(map(_laws, panel.series))
        yield Section(panel.title("scaling laws"), rows, list(_LAWS)).explained(panel.series)


def _laws(series: Series) -> Row:
    workers = [point.workers for point in series.curve]
    rates = [point.rate.value for point in series.curve]
    amdahl, usl = fits.amdahl(workers, rates), fits.usl(workers, rates)
    law, most = usl or amdahl, max(workers, default=0)
    share = amdahl.serial_share if amdahl else None
    crosstalk, peak = (usl.crosstalk, usl.peak_workers) if usl else (None, None)
    projection = law.rate(2 * most) if law else None
    if projection and (projection.high or 0) > 1000 * projection.value:
        projection = projection._replace(high=math.inf)
    unknown = peak_entry = projected = Entry("cannot tell")
    # Where the fit has next to no crosstalk, rounding error alone would place a peak.
    if peak and peak.value <= 1000 * most:
        peak_entry = Entry.of(peak, rough).adding("projected" if peak.value > most else "")
    if projection:
        figure = projection.inverse(HOUR) if series.unit == RUNS else projection
        projected = Entry.of(figure, series.best.notation).adding(f"at {2 * most}")
    entries = {
        "method": series.label,
        "points": Entry(str(len(workers)), marks_of(series.curve)).with_gaps(series.by_workers),
        "serial share": Entry.of(share, percent) if share else unknown,
        "crosstalk": Entry.of(crosstalk, rough) if crosstalk else unknown,
        "peak at workers": peak_entry,
        f"projected {series.quantity}": projected,
    }
    left_out = (f"workers={p.workers} {p.left_out}" for p in series.by_workers if p.left_out)
    fields = {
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
    return Row(entries, fields)

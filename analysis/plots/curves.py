"""Throughput against workers, on logarithmic axes."""

import functools
import math
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from envscale.analysis.cell import RUNS, Cell, gaps_in, marks_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import figure_of, figure_title
from envscale.analysis.plots.style import (
    IDEAL,
    Legend,
    Palette,
    Plot,
    error_bars,
    ink,
    log_limits,
    log_ticks,
)
from envscale.analysis.series import Panel, Series, leader
from envscale.analysis.table import printable
from envscale.study.notation import tick

_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)), (0, (7, 2)), (0, (2, 1)))
_MOST_CURVES = 40
_DODGE = 0.028  # of the axis, between error bars that would cover each other


def curves(machines: list[Panel], alike: list[Panel]) -> Plot:
    """One panel for these machines, on the axes of all that are `alike`."""
    hardware = "" if machines[1:] else machines[0].hardware
    too_full = sum(len(panel.series) for panel in machines) > _MOST_CURVES
    draw = functools.partial(_draw, machines, alike)
    return Plot(machines[0].subject, hardware, 2.8, draw, too_full)


def _draw(machines: list[Panel], alike: list[Panel], axes: Axes, palette: Palette) -> Legend:
    cells = _cells(alike)
    counts = sorted({cell.workers for cell in cells})
    places = _dodged(_cells(machines), math.log(counts[-1] / counts[0]))
    one_method = len({each.method for panel in machines for each in panel.series}) == 1
    legend: Legend = {}
    keys: Legend = {}
    for index, panel in enumerate(machines):
        for series in panel.series:
            if one_method and machines[1:]:
                label, look = panel.hardware, palette(panel.hardware)._asdict()
            else:
                label, look = _label(series), palette(series.method, series.name)._asdict()
            legend[label] = Line2D([], [], **look)
            if machines[1:] and not one_method:
                look["ls"] = _DASHES[index % len(_DASHES)]
                keys[panel.hardware] = Line2D([], [], color=ink(), ls=look["ls"])
            _draw_curve(axes, series, [places[id(cell)] for cell in series.curve], look)
    if not machines[1:]:
        first = leader(machines[0].series).curve[0]
        growth = counts[-1] / first.workers
        start = figure_of(first).value
        ideal = [start, start / growth if first.unit == RUNS else start * growth]
        [keys[IDEAL]] = axes.plot(
            [first.workers, counts[-1]], ideal, color=ink(), lw=0.9, ls=":", zorder=1
        )
    _frame(axes, counts, cells)
    return legend | keys


def _cells(panels: Iterable[Panel]) -> list[Cell]:
    return [cell for panel in panels for each in panel.series for cell in each.curve]


def _label(series: Series) -> str:
    gaps = ", ".join(dict.fromkeys(cell.status for cell in gaps_in(series.points.values())))
    return series.label + (f" ({'some ' * bool(series.curve)}{gaps})" if gaps else "")


def _dodged(cells: list[Cell], log_span: float) -> dict[int, float]:
    """Each cell's place along the axis. Those whose error bars meet stand side by side."""
    places = {id(cell): float(cell.workers) for cell in cells}
    for workers, here in grouped((c for c in cells if c.rate.low), lambda c: c.workers).items():
        clusters: list[list[Cell]] = []
        top = 0.0
        for cell in sorted(here, key=lambda cell: cell.rate.low or 0):
            if (cell.rate.low or 0) > top:
                clusters.append([])
            clusters[-1].append(cell)
            top = max(top, cell.rate.high or 0)
        for cluster in clusters:
            for index, cell in enumerate(cluster):
                shift = (index - (len(cluster) - 1) / 2) * min(_DODGE, 0.14 / len(cluster))
                places[id(cell)] = workers * math.exp(shift * log_span)
    return places


def _draw_curve(axes: Axes, series: Series, places: list[float], look: dict[str, Any]) -> None:
    figures = [figure_of(cell) for cell in series.curve]
    axes.plot(places, [each.value for each in figures], **look)
    for place, figure, cell in zip(places, figures, series.curve, strict=True):
        if marks := marks_of([cell]):
            beside: dict[str, Any] = {"xytext": (3, 3), "textcoords": "offset points"}
            axes.annotate(marks, (place, figure.value), **beside)
    if bounded := [pair for pair in zip(places, figures, strict=True) if pair[1].low]:
        at, known = zip(*bounded, strict=True)
        values = [each.value for each in known]
        axes.errorbar(at, values, error_bars(known), ls="", color=look["color"], lw=0.8)


def _frame(axes: Axes, counts: list[int], cells: list[Cell]) -> None:
    limits = log_limits([end for cell in cells for end in figure_of(cell) if end], 0.08)
    axes.set(xscale="log", yscale="log", xlim=log_limits(counts, 0.08), ylim=limits)
    axes.set(xlabel="workers", ylabel=printable(figure_title(cells[0].unit)))
    ticks = _spaced(counts)
    axes.set_xticks(ticks, [str(count) for count in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    log_ticks(axes.yaxis, limits, tick)
    axes.grid(True)


def _spaced(counts: list[int]) -> list[int]:
    """As many worker counts as fit along a logarithmic axis: the ends, then powers of two."""
    gap = math.log(counts[-1] / counts[0]) / 11
    ticks = [counts[0], counts[-1]]
    for count in sorted(counts, key=int.bit_count):
        if all(abs(math.log(count / each)) >= gap for each in ticks):
            ticks.append(count)
    return sorted(ticks)

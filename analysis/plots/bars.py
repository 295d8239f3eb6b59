"""The overview: a bar for each method's best."""

import functools
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from envscale.analysis.cell import marks_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import figure_of, figure_title
from envscale.analysis.pairing import ratio_of
from envscale.analysis.plots.style import (
    FAINT,
    Legend,
    Palette,
    Plot,
    error_bars,
    ink,
    label_rows,
    wrapped,
)
from envscale.analysis.series import Panel, Series, method_order
from envscale.analysis.table import printable
from envscale.study.notation import number, tick, times

_MOST_BARS = 100
_LONGEST_WHISKER = 1.5  # times the longest bar; the axis ends there


def bars(machines: list[Panel], alike: list[Panel]) -> Plot:
    """One panel for these machines, on the axis of all that are `alike`."""
    count = sum(len(panel.series) for panel in machines)
    labels = [_name(each).split("\n") for panel in machines for each in panel.series]
    height = 0.8 + count * max(0.17 if machines[1:] else 0.24, 0.16 * max(map(len, labels)))
    longest = max(len(line) for lines in labels for line in lines)
    hardware = "" if machines[1:] else machines[0].hardware
    draw = functools.partial(_draw, machines, alike)
    return Plot(machines[0].subject, hardware, height, draw, count > _MOST_BARS, longest)


def _draw(machines: list[Panel], alike: list[Panel], axes: Axes, palette: Palette) -> Legend:
    entries = [(each, panel) for panel in machines for each in panel.series]
    entries.sort(key=lambda entry: method_order(entry[0].name))
    methods = grouped(entries, lambda entry: entry[0].label)
    legend: Legend = {}
    labels = []
    for row, across in enumerate(methods.values()):
        for place, (series, panel) in enumerate(across):
            thickness = (0.85 if machines[1:] else 0.7) / len(machines)
            y = row + thickness * (place - (len(across) - 1) / 2)
            labels.append((y, *_label(series, panel)))
            if machines[1:]:
                colour = palette(panel.hardware).color
                legend[panel.hardware] = Patch(color=colour)
            else:
                colour = palette(series.name, series.name).color
            if series.best.ok:
                _bar(axes, series, y, thickness, colour)
    axes.set_yticks(range(len(methods)), [_name(across[0][0]) for across in methods.values()])
    label_rows(axes, len(methods), labels)
    figures = [figure_of(s.best) for panel in alike for s in panel.series if s.best.ok]
    longest = max(each.value for each in figures)
    reach = min(max(each.high or each.value for each in figures), _LONGEST_WHISKER * longest)
    axes.set(xlim=(0, reach * 1.03), xlabel=f"best {printable(figure_title(machines[0].unit))}")
    axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=FuncFormatter(_tick))
    return legend


def _name(series: Series) -> str:
    return wrapped(series.method, 22) + series.marks


def _tick(value: float, _: object) -> str:
    return tick(value)


def _bar(axes: Axes, series: Series, y: float, thickness: float, colour: Any) -> None:
    figure = figure_of(series.best)
    look: dict[str, Any] = {"color": colour, "edgecolor": "white", "linewidth": 0}
    if figure.low:
        look |= {"xerr": error_bars([figure]), "error_kw": {"lw": 0.8, "ecolor": ink()}}
    axes.barh(y, figure.value, thickness, hatch="///" if series.best.credit else None, **look)


def _label(series: Series, panel: Panel) -> tuple[str, dict[str, Any]]:
    cell = series.best
    if not cell.ok:
        return cell.status, {"color": FAINT, "style": "italic"}
    text = number(figure_of(cell).value) + marks_of([cell])
    if (speedup := ratio_of(cell, panel.loop)) and cell is not panel.loop:
        text += f" ({times(speedup.value)}{marks_of([cell, panel.loop])})"
    if series.partial:
        text += " partial"
    return text, {"weight": "bold"} if _stands_out(series, panel) else {}


def _stands_out(series: Series, panel: Panel) -> bool:
    """A winner whose lead can be seen: the bars do not show the pairing."""
    if series is not panel.winner:
        return False
    others = (each.best for each in panel.series if each is not series and each.best.ok)
    return all((cell.rate.high or 0) < (series.best.rate.low or 0) for cell in others)

"""The overview: a bar for each method's best."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from envscale.analysis.plots.style import FAINT, compact, error_bars, look_of, wrapped, write_beside
from envscale.analysis.series import Series, leader
from envscale.analysis.table import printable, times
from envscale.analysis.tables.notes import plain_python, ratio_of

_OVER_A_WHISKER = {"facecolor": "white", "linewidth": 0, "pad": 1}


def draw_bars(panel: list[Series], axes: Axes) -> None:
    winner, loop = leader(panel), plain_python(panel)
    top = winner.best.rate.value
    reach = min(max(s.best.rate.high or top for s in panel if s.best.ok), 1.5 * top)
    for row, series in enumerate(panel):
        cell = series.best
        if not cell.ok:
            write_beside(axes, cell.status, 0, row, color=FAINT, style="italic")
            continue
        bars: dict[str, Any] = (
            {"xerr": error_bars([cell.rate]), "capsize": 2} if cell.rate.low else {}
        )
        colour, hatch = look_of(series.name)[0], "///" if cell.credit else None
        look: dict[str, Any] = {
            "color": colour,
            "hatch": hatch,
            "edgecolor": "white",
            "linewidth": 0,
        }
        axes.barh(row, cell.rate.value, 0.7, error_kw={"lw": 0.8}, **look, **bars)
        text = compact(cell.rate.value)
        if (speedup := ratio_of(cell, loop)) and cell is not loop:
            text += f" ({times(speedup.value)})"
        text += " partial" * series.partial
        end = min(cell.rate.high or cell.rate.value, reach)
        weight = "bold" if series is winner else "normal"
        write_beside(axes, text, end, row, weight=weight, bbox=_OVER_A_WHISKER)
    axes.set_yticks(range(len(panel)), [wrapped(series.label, 22) for series in panel])
    axes.set(ylim=(len(panel) - 0.4, -0.6), xlim=(0, max(reach, top) * 1.6))
    axes.set_xlabel(f"best {printable(winner.unit)}" + (" (times the for-loop)" if loop else ""))
    axes.xaxis.set(major_locator=MaxNLocator(4), major_formatter=FuncFormatter(compact))
    axes.tick_params(axis="y", length=0)

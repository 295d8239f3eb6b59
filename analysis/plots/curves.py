"""Throughput against workers, on logarithmic axes."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from envscale.analysis.plots.style import INK, compact, error_bars, log_ticks, look_of, wrapped
from envscale.analysis.series import Series, leader
from envscale.analysis.table import printable

_DASHES = ("-", "--", "-.", (0, (1, 1)))


def draw_curves(panel: list[Series], axes: Axes) -> None:
    handles, labels = [], []
    for index, series in enumerate(panel):
        rates = [cell.rate for cell in series.curve]
        workers = [cell.workers for cell in series.curve]
        colour, marker = look_of(series.name)
        dashes = _DASHES[sum(look_of(each.name)[0] == colour for each in panel[:index]) % 4]
        look: dict[str, Any] = {"color": colour, "marker": marker, "ms": 4, "lw": 1.3, "ls": dashes}
        handles += axes.plot(workers, [rate.value for rate in rates], **look)
        if bounded := [(at, rate) for at, rate in zip(workers, rates, strict=True) if rate.low]:
            at, known = zip(*bounded, strict=True)
            values = [rate.value for rate in known]
            axes.errorbar(at, values, error_bars(known), ls="", color=colour, lw=0.8, capsize=2)
        gaps = ", ".join(dict.fromkeys(c.status for c in series.points.values() if not c.ok))
        labels.append(
            wrapped(series.label + (f" ({'some ' * bool(rates)}{gaps})" * bool(gaps)), 22)
        )
    counts = sorted({cell.workers for series in panel for cell in series.curve})
    first = leader(panel).curve[0]
    span = [first.workers, counts[-1]]
    ideal = [first.rate.value * count / first.workers for count in span]
    handles += axes.plot(span, ideal, color=INK, lw=0.9, ls=":", zorder=1)
    labels.append("ideal for the fastest")
    axes.set(xscale="log", yscale="log", xlabel="workers", ylabel=printable(panel[0].unit))
    ticks = _spaced(counts)
    axes.set_xticks(ticks, [str(count) for count in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    log_ticks(axes.yaxis, axes.get_ylim(), compact)
    axes.grid(True)
    axes.legend(handles, labels, ncols=2, loc="upper center", bbox_to_anchor=(0.45, -0.2))


def _spaced(counts: list[int]) -> list[int]:
    """As many worker counts as fit along a logarithmic axis: the ends, then powers of two."""
    gap = math.log(counts[-1] / counts[0]) / 11
    ticks = [counts[0], counts[-1]]
    for count in sorted(counts, key=int.bit_count):
        if all(abs(math.log(count / tick)) >= gap for tick in ticks):
            ticks.append(count)
    return sorted(ticks)

"""Charts on a figure, by Matplotlib's constrained layout and the style file beside this one."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from envscale.analysis.plots.charts import (
    IDEAL,
    LOSS,
    MAX_PANELS,
    NEEDS,
    PARTIAL,
    Chart,
    Datum,
    caption_of,
    charts_of,
)
from envscale.analysis.report import Report
from envscale.analysis.tables.table import printable
from envscale.errors import UsageError, unknown_name
from envscale.study.notation import tick
from envscale.system.groups import grouped

# Labels are the user's text, with any dollar signs, and a figure has the size that was asked for.
_ALWAYS = {"text.parse_math": False, "text.usetex": False, "savefig.bbox": None}
# A hue for each engine and a shade for each mode.
_LOOKS = {
    "forloop": ("#b0b0b0", "X"),
    "subprocess": ("#6b6b6b", "P"),
    "envpool_sync": ("#f2b75c", "o"),
    **dict.fromkeys(("envpool_async", "envpool"), ("#e08214", "s")),
    "envpool_numa": ("#a34e06", "D"),
    "native_sync": ("#74b4e0", "o"),
    **dict.fromkeys(("native_async", "native"), ("#1f78b4", "s")),
    "native_numa": ("#0b3c6d", "D"),
    "lanes": ("#009e73", "^"),
    "process": ("#7b5ea7", "v"),
    "sample_factory": ("#cc79a7", "<"),
}
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)), (0, (7, 2)), (0, (2, 1)))
_THIN = {"lw": 0.8}
_TOO_SMALL = "give a larger --size, a smaller --font-size, or fewer cells with --where"


@dataclass(frozen=True)
class Style:
    """What the user asked of a figure. Sizes are in inches."""

    width: float | None = None
    height: float | None = None
    font: str | None = None
    font_size: float | None = None
    overlay: bool = False  # machines share a panel
    log: bool = False  # for the overview and learning curves; the other plots are always so
    matplotlibrc: bool = True
    more: dict[str, Any] = field(default_factory=dict)


class _Palette:
    """Gives each name one colour and marker: its method's, if that is still free."""

    def __init__(self, has_own_colours: bool) -> None:
        self.legend: dict[str, Line2D] = {}
        self._free = {} if has_own_colours else dict(_LOOKS)
        colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
        self._spare = zip(itertools.cycle(colours), itertools.cycle("osD^v<>hp*"))
        self._given: dict[str, tuple[str, str]] = {}

    def look(self, datum: Datum, linestyle: str) -> dict[str, Any]:
        name = datum.line.rstrip(" †≈") or datum.method
        if name not in self._given:
            is_free = datum.method in self._free
            self._given[name] = self._free.pop(datum.method) if is_free else next(self._spare)
        colour, marker = self._given[name]
        look: dict[str, Any] = {"color": colour, "marker": marker, "ls": linestyle}
        if datum.line == IDEAL:
            look = {"color": mpl.rcParams["text.color"], "ls": ":", "lw": 0.9}
        # A method that has a mark in some panels is listed once, with it.
        if datum.line and (name not in self.legend or name != datum.line):
            self.legend[name] = Line2D([], [], label=_wrapped(datum.line, 40), **look)
        return look


def image(report: Report, name: str, form: str, style: Style) -> bytes:
    """One figure with all the panels of a table's plot."""
    if name not in NEEDS:
        raise UsageError(f"the table {name} has no plot; these have: {', '.join(NEEDS)}")
    charts = charts_of(report, name, style.overlay)
    if not charts:
        raise UsageError(f"nothing to plot: {name} needs {NEEDS[name]}")
    if len(charts) > MAX_PANELS or any(chart.is_too_full for chart in charts):
        raise UsageError(
            f"too much for one figure, which holds {MAX_PANELS} panels of 100 bars or 40 curves; "
            "choose with --where, join seeds with --pool seed, or plot envs with --table ratios"
        )
    caption = caption_of(report, name)
    if len({chart.hardware for chart in charts}) == 1 and charts[0].hardware:
        caption.insert(0, f"On {charts[0].hardware}.")
        charts = [replace(chart, hardware="") for chart in charts]
    return render(charts, caption, style, form)


def render(charts: Sequence[Chart], caption: Sequence[str], style: Style, form: str) -> bytes:
    """The user's matplotlibrc overrides our style, and options both."""
    own: dict[Any, Any] = {}
    if style.matplotlibrc:
        own = dict(mpl.rc_params_from_file(mpl.matplotlib_fname(), use_default_template=False))
        own.pop("backend", None)
    asked = {"font.size": style.font_size, "font.family": style.font and _font(style.font)}
    settings: Any = own | _ALWAYS | style.more | {key: asked[key] for key in asked if asked[key]}
    ours = Path(__file__).with_name("envscale.mplstyle")
    with mpl.style.context(["default", ours]), mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            figure = compose(charts, caption, style, own)
        except UserWarning:
            raise UsageError(f"the labels leave no room for the plot; {_TOO_SMALL}") from None
        # Without a date, the same results give the same file.
        unset = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate",)}
        image = io.BytesIO()
        figure.savefig(image, format=form, metadata=dict.fromkeys(unset.get(form, ())))
    return image.getvalue()


def compose(
    charts: Sequence[Chart], caption: Sequence[str], style: Style, own: dict[str, Any]
) -> Figure:
    """`own` is what the user's matplotlibrc sets."""
    em = mpl.rcParams["font.size"] / 72
    size = (style.width, style.height)
    width, height = size if style.width else own.get("figure.figsize", size)
    columns = 2 if len(charts) == 4 else min(3, len(charts))
    if width:
        columns = min(columns, max(1, int(width / em / 26)))
    width = width or max(columns * 36, 42 if caption else 0) * em
    lines = [charts[start : start + columns] for start in range(0, len(charts), columns)]
    heights = [max(map(_height, line)) for line in lines]
    figure = Figure((width, height or sum(heights) * em), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    palette, shared = _Palette("axes.prop_cycle" in own), dict[tuple[str, str], Axes]()
    for index, chart in enumerate(charts):
        axes = figure.add_subplot(grid[divmod(index, columns)])
        letters = width / columns / em * (1.3 if chart.along else 0.9)
        axes.set_title(_wrapped(chart.title, int(letters)))
        first = shared.setdefault((chart.env, chart.quantity), axes)
        if chart.kind == "curves":
            axes.set(yscale="log" if style.log else "linear")
            _draw_bands(axes, chart, palette)
        elif chart.kind == "scaling":
            axes.set(xscale="log", yscale="log")
            axes.sharey(first)
            _draw_curves(axes, chart, palette)
        else:
            if style.log or chart.kind == "ratios":
                axes.set(xscale="log")
                axes.sharex(first)
            _draw_rows(axes, chart, palette)
    taken = _add_legend(figure, list(palette.legend.values()))
    if caption:
        sentences = " ".join(note.removesuffix(".") + "." for note in caption)
        text = _wrapped(sentences, int(2.6 * width / em), lines=20)
        label = figure.supxlabel(text, x=0.01, ha="left", color="#666666")
        taken += label.get_window_extent().height
    if not height:
        figure.set_figheight(figure.get_figheight() + taken / figure.dpi)
    _set_ticks(figure, charts)  # Matplotlib's own labels are formulas, very wide as plain text.
    figure.draw_without_rendering()
    _set_ticks(figure, charts)
    return figure


def _height(chart: Chart) -> float:
    """In ems."""
    if chart.along:
        return 22
    rows = grouped(chart.data, lambda datum: datum.place)
    lines = max(max(len(data), _row_label(row).count("\n") + 1) for row, data in rows.items())
    return 8 + len(rows) * (1.25 * lines + 0.5)


def _add_legend(figure: Figure, handles: list[Line2D]) -> float:
    """In as many columns as fit. Returns its height in pixels."""
    for columns in range(min(len(handles), 8), 0, -1):
        legend = figure.legend(handles=handles, loc="outside upper center", ncols=columns)
        if legend.get_window_extent().width < 0.98 * figure.bbox.width or columns == 1:
            return legend.get_window_extent().height
        legend.remove()
    return 0


def _draw_curves(axes: Axes, chart: Chart, palette: _Palette) -> None:
    machines = dict.fromkeys(datum.machine for datum in chart.data)
    dashes: dict[str, Any] = dict(zip(machines, itertools.cycle(_DASHES)))
    for (_, machine), data in grouped(chart.data, lambda d: (d.line, d.machine)).items():
        look = palette.look(data[0], "-") | ({"ls": dashes[machine]} if machine else {})
        known = [(float(d.place), d.estimate, d.text) for d in data if d.estimate]
        axes.plot([x for x, _, _ in known], [each.value for _, each, _ in known], **look)
        for x, (value, low, high), marks in known:
            if low and high:
                axes.errorbar(x, value, [[value - low], [high - value]], c=look["color"], lw=0.8)
            if marks:
                axes.annotate(marks, (x, value), (3, 3), textcoords="offset points")
    for machine in filter(None, machines):
        key: dict[str, Any] = {"color": mpl.rcParams["text.color"], "ls": dashes[machine]}
        palette.legend[machine] = Line2D([], [], label=_wrapped(machine, 40), **key)
    axes.set(xlabel=chart.along, ylabel=printable(chart.quantity))
    axes.grid(True)


def _draw_bands(axes: Axes, chart: Chart, palette: _Palette) -> None:
    """A few markers on each line tell the settings apart in grey print."""
    for index, data in enumerate(grouped(chart.data, lambda datum: datum.line).values()):
        look, points = palette.look(data[0], "-"), [d for d in data if d.text != LOSS]
        colour, x = look["color"], np.array([d.place for d in points], float)
        y, low, high = np.array([d.estimate or (None,) * 3 for d in points], float).T
        whole = np.where([d.text == PARTIAL for d in points], np.nan, y)
        if axes.get_yscale() == "log" and (y <= 0).any():
            raise UsageError(f"--log needs values above 0, and {chart.quantity} has others")
        axes.fill_between(x, low, high, color=colour, alpha=0.18, lw=0)
        if len(x) == 1:
            axes.vlines(x, low, high, color=colour, lw=0.8)
        if np.isnan(whole).any():
            axes.plot(x, y, color=colour, ls="--", lw=1)
        axes.plot(x, whole, color=colour)
        every = max(1, len(x) // 6)
        marked = slice(index * every // 4 % every, None, every)
        axes.plot(x[marked], y[marked], marker=look["marker"], ls="", color=colour)
        losses, known = np.array([d.place for d in data if d.text == LOSS], float), np.isfinite(y)
        if len(losses) and known.any():
            heights = np.interp(losses, x[known], y[known])
            axes.plot(losses, heights, "x", color=colour, ms=7, mew=1.5, clip_on=False)
    axes.set(xlabel=printable(chart.along), ylabel=_wrapped(chart.quantity, 30))
    axes.margins(x=0.02)
    axes.grid(True)


def _draw_rows(axes: Axes, chart: Chart, palette: _Palette) -> None:
    """Bars, or dots on a logarithmic axis, where a bar's length would mean nothing."""
    rows = grouped(chart.data, lambda datum: datum.place)
    thickness = 0.8 / max(map(len, rows.values()))
    is_log, texts = axes.get_xscale() == "log", {}
    for row, data in enumerate(rows.values()):
        for index, datum in enumerate(data):
            y = row + thickness * (index - (len(data) - 1) / 2)
            texts[y], look = datum.text, palette.look(datum, "")
            if not datum.estimate:
                continue
            value, low, high = datum.estimate
            whiskers = [[value - low], [high - value]] if low and high else None
            if is_log:
                axes.errorbar(value, y, xerr=whiskers, lw=1, **look)
            else:
                axes.barh(y, value, thickness, xerr=whiskers, color=look["color"], error_kw=_THIN)
    if chart.kind == "ratios":
        axes.axvline(1, color=mpl.rcParams["text.color"], lw=0.9)
    if not is_log:  # One wide interval must not dwarf the bars.
        longest = max(datum.estimate.value for datum in chart.data if datum.estimate)
        axes.set_xlim(0, min(axes.get_xlim()[1], 1.5 * longest))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_wrapped(chart.quantity, 40))
    axes.set_yticks(range(len(rows)), [_row_label(row) for row in rows])
    axes.tick_params(axis="y", length=0)
    axes.xaxis.grid(is_log)
    # Figures stand in a column to the right of the axes, where they can cover nothing.
    column = axes.secondary_yaxis("right")
    column.set_yticks(list(texts), list(texts.values()))
    column.tick_params(length=0, labelsize="small")
    column.spines[:].set_visible(False)


def _set_ticks(figure: Figure, charts: Sequence[Chart]) -> None:
    """As many as the present layout has room for."""
    for axes, chart in zip(figure.axes, charts, strict=True):
        if chart.kind == "curves":
            _set_round_ticks(axes.xaxis, tick)
            _set_round_ticks(axes.yaxis, tick)
        elif chart.kind == "scaling":
            _set_worker_ticks(axes, chart)
            _set_round_ticks(axes.yaxis, tick)
        else:
            _set_round_ticks(axes.xaxis, "{:,g}x".format if chart.kind == "ratios" else tick)


def _set_worker_ticks(axes: Axes, chart: Chart) -> None:
    counts = sorted({int(datum.place) for datum in chart.data})
    gap = math.log(counts[-1] / counts[0]) / max(2, 1.3 * axes.xaxis.get_tick_space())
    ticks = [counts[0], counts[-1]]
    for count in sorted(counts, key=int.bit_count):  # powers of two first
        if all(abs(math.log(count / each)) >= gap for each in ticks):
            ticks.append(count)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()


def _set_round_ticks(axis: Any, write: Callable[[float], str]) -> None:
    """Left to itself, Matplotlib gives a short logarithmic axis no ticks at all."""
    (low, high), room = axis.get_view_interval(), min(8, max(2, axis.get_tick_space() - 1))
    locator: ticker.Locator = ticker.MaxNLocator(max(2, room - 1), steps=[1, 2, 5, 10])
    if axis.get_scale() == "log" and high > 3 * low:
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = ticker.LogLocator(subs=steps, numticks=99).tick_values(low, high)
            inside = [each for each in ticks if low <= each <= high]
            if len(inside) >= 2:
                locator = ticker.FixedLocator(inside[:: math.ceil(len(inside) / room)])
            if len(inside) <= room:
                break
    axis.set(major_locator=locator, minor_locator=ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: ticker.Formatter.fix_minus(write(value)))


def _font(name: str) -> str:
    known = ["serif", "sans-serif", "monospace", *sorted(font_manager.get_font_names())]
    for each in known:
        if each.casefold() == name.casefold():
            return each
    raise UsageError(unknown_name("font", name, known))


def _row_label(row: str | float) -> str:
    return _wrapped(str(row), 26)


def _wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(printable(text), max(width, 8), max_lines=lines, placeholder=" ...")

"""Panels, a legend and a caption on a figure of a given size. Text is measured, not guessed."""

import io
import itertools
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axis import Axis, XAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from envscale.analysis.plots.style import (
    FAINT,
    IDEAL,
    USUAL_FONT_SIZE,
    Legend,
    Palette,
    Plot,
    Style,
    styled,
    wrapped,
)
from envscale.analysis.table import printable
from envscale.errors import UsageError

_PANEL_WIDTH, _NARROWEST_PANEL, _CHARACTER = 4.0, 2.0, 0.08  # inches, at the usual font size
_EDGE = 0.05  # inches
_TOO_SMALL = "give a larger --size, a smaller --font-size, or fewer cells with --where"


class Image(NamedTuple):
    content: bytes
    warnings: list[str]


def render(
    plots: Sequence[Plot], titles: Sequence[str], caption: Sequence[str], style: Style, form: str
) -> Image:
    with styled(style) as own:
        figure = compose(plots, titles, caption, style, own)
        notes = [f"labels overlap in the figure; {_TOO_SMALL}"] * is_crowded(figure)
        if own.get("text.usetex"):
            notes.append("text.usetex is ignored, since labels are plain text; try --font serif")
        # Without a date, the same results give the same file.
        unset = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate",)}
        buffer = io.BytesIO()
        figure.savefig(buffer, format=form, metadata=dict.fromkeys(unset.get(form, ())))
        return Image(buffer.getvalue(), notes)


def compose(
    plots: Sequence[Plot],
    titles: Sequence[str],
    caption: Sequence[str],
    style: Style,
    own: dict[str, Any],
) -> Figure:
    """`own` is what the user's matplotlibrc sets."""
    scale = mpl.rcParams["font.size"] / USUAL_FONT_SIZE
    width, height = own.get("figure.figsize", (None, None))
    if style.width:
        width, height = style.width, style.height
    columns = _columns_for(plots)
    narrowest = _NARROWEST_PANEL + _CHARACTER * max(plot.longest_label for plot in plots)
    if width:
        columns = min(columns, max(1, int(width / scale / narrowest)))
    roomy = max(_PANEL_WIDTH, narrowest + 0.8)
    width = width or max(columns * roomy, 5.0 * bool(caption)) * scale
    starts = range(0, len(plots), columns)
    heights = [scale * max(plot.height for plot in plots[at : at + columns]) for at in starts]

    figure = Figure((width, height or sum(heights)), layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights, wspace=0.04)
    palette = Palette(
        own["axes.prop_cycle"].by_key().get("color", ()) if "axes.prop_cycle" in own else ()
    )
    legend: Legend = {}
    headings = []
    for index, (plot, title) in enumerate(zip(plots, titles, strict=True)):
        axes = figure.add_subplot(grid[divmod(index, columns)])
        headings.append(axes.set_title(wrapped(title, 120, lines=1)))
        legend |= plot.draw(axes, palette)
    _add_foot(figure, legend, caption, grow=not height)
    _lay_out(figure)
    for index, (axes, heading) in enumerate(zip(figure.axes, headings, strict=True)):
        right = (index % columns + 1) / columns * figure.bbox.width - _EDGE * figure.dpi
        _wrap_to(heading, [heading.get_text()], right - axes.bbox.x0)
        _thin_ticks(axes.xaxis)
    _lay_out(figure)
    for axes in figure.axes:
        if axes.get_yscale() == "log":
            _thin_ticks(axes.yaxis)
    figure.set_layout_engine("none")
    return figure


def _columns_for(plots: Sequence[Plot]) -> int:
    sizes = set(Counter(plot.axis for plot in plots).values())
    if sizes in ({2}, {3}, {4}):
        return sizes.pop()
    return 2 if len(plots) == 4 else 4 if len(plots) % 4 == 0 else min(3, len(plots))


def _lay_out(figure: Figure) -> None:
    engine = figure.get_layout_engine()
    assert engine is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            engine.execute(figure)
        except UserWarning:
            raise UsageError(f"the labels leave no room for the plot; {_TOO_SMALL}") from None


def _add_foot(figure: Figure, legend: Legend, caption: Sequence[str], grow: bool) -> None:
    """The caption at the bottom and the legend above it; the panels get the rest."""
    room, used = figure.bbox.width - 2 * _EDGE * figure.dpi, 0.0
    inches = figure.dpi_scale_trans
    if caption:
        text = figure.text(_EDGE, _EDGE, "", transform=inches, va="bottom", color=FAINT)
        text.set(size=0.8 * mpl.rcParams["font.size"], in_layout=False)
        _wrap_to(text, [printable(note) for note in caption], room)
        used = text.get_window_extent().y1 / figure.dpi + _EDGE
    # A method that has a mark in some panels is listed once, with it.
    marked = {label[:-2] for label in legend if label.endswith(("†", "≈"))}
    names = sorted((name for name in legend if name not in marked), key=IDEAL.__eq__)
    handles, labels = [legend[name] for name in names], [wrapped(name, 40) for name in names]
    place: dict[str, Any] = {
        "loc": "lower center",
        "bbox_to_anchor": (figure.get_figwidth() / 2, used),
    }
    for columns in range(min(len(labels), 8), 0, -1):
        box = figure.legend(handles, labels, ncols=columns, bbox_transform=inches, **place)
        box.set_in_layout(False)
        if box.get_window_extent().width <= room or columns == 1:
            used = box.get_window_extent().y1 / figure.dpi
            break
        box.remove()
    if grow:
        figure.set_figheight(figure.get_figheight() + used)
    share = used / figure.get_figheight()
    if share > 0.8 and not grow:
        raise UsageError(f"the legend and notes leave no room for the plot; {_TOO_SMALL}")
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share), w_pad=_EDGE * 1.4)


def _wrap_to(text: Text, paragraphs: Sequence[str], pixels: float) -> None:
    text.set_text("\n".join(paragraphs))
    length = max(map(len, paragraphs))
    while (excess := text.get_window_extent().width / max(pixels, 1)) > 1 and length > 8:
        length = max(8, min(length - 1, int(length / excess)))
        text.set_text("\n".join(textwrap.fill(each, length) for each in paragraphs))


def _thin_ticks(axis: Axis) -> None:
    """A tick whose label would touch the one before it goes without."""
    blank, end = set(), -math.inf
    for place, label in _shown(axis):
        box = label.get_window_extent()
        low, high = box.intervalx if isinstance(axis, XAxis) else box.intervaly
        if low < end + box.height / 3:
            blank.add(place)
        else:
            end = high
    if blank:
        write: Callable[..., str] = axis.get_major_formatter()
        axis.set_major_formatter(lambda x, index: "" if x in blank else write(x, index))


def _shown(axis: Axis) -> list[tuple[float, Text]]:
    low, high = sorted(axis.get_view_interval())
    labels = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [(place, label) for place, label in labels if low <= place <= high and label.get_text()]


def is_crowded(figure: Figure) -> bool:
    """Whether the labels along any axis run into each other."""
    for axes in [*figure.axes, *(child for each in figure.axes for child in each.child_axes)]:
        for axis in (axes.xaxis, axes.yaxis):
            labels = sorted(_shown(axis), key=lambda each: each[0])
            boxes = [label.get_window_extent().padded(-1) for _, label in labels]
            if any(first.overlaps(second) for first, second in itertools.pairwise(boxes)):
                return True
    return False

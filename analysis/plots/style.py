"""Colours, type and axes that all the plots share."""

import contextlib
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from envscale.analysis.table import printable
from envscale.errors import UsageError, unknown_name
from envscale.study.estimates import Estimate

FAINT = "#666666"
IDEAL = "ideal for the fastest"
USUAL_FONT_SIZE = 9
_STYLE: dict[Any, Any] = {
    "font.size": USUAL_FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "errorbar.capsize": 1.5,
    "figure.dpi": 200,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "envscale",
}
# Labels are the user's text, with any dollar signs, and a figure has the size that was asked for.
_ALWAYS: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "savefig.bbox": None}
# A hue for each engine and a shade for each mode, told apart by colour-blind readers too.
_LOOKS = {
    "forloop": ("#b0b0b0", "X"),
    "subprocess": ("#6b6b6b", "P"),
    "envpool_sync": ("#f2b75c", "o"),
    "envpool_async": ("#e08214", "s"),
    "envpool_numa": ("#a34e06", "D"),
    "envpool_numa_async": ("#a34e06", "D"),
    "native_sync": ("#74b4e0", "o"),
    "native_async": ("#1f78b4", "s"),
    "native_numa": ("#0b3c6d", "D"),
    "native_auto": ("#5e3c99", "P"),
    "native": ("#1f78b4", "s"),
    "envpool": ("#e08214", "s"),
    "lanes": ("#009e73", "^"),
    "separate": ("#56b4b4", "d"),
    "ale_vector": ("#b2182b", "p"),
    "mujoco_batch": ("#882255", "h"),
    "process": ("#7b5ea7", "v"),
    "sample_factory": ("#cc79a7", "<"),
}
_SPARE_COLOURS = ("#332288", "#cc6677", "#44aa99", "#ddaa33", "#aa4499", "#117733", "#8c6d31")
_SPARE_MARKERS = "osD^v<>hp*"
_TICK_STEPS = ((0.9, (1, 1.5, 2, 3, 4, 6)), (1.9, (1, 2, 5)), (3.0, (1, 3)))  # by decades shown

Legend = dict[str, Artist]


@dataclass(frozen=True)
class Style:
    """What the user asked of a figure. Sizes are in inches."""

    width: float | None = None
    height: float | None = None
    font: str | None = None
    font_size: float | None = None
    overlay: bool = False  # machines share a panel
    matplotlibrc: bool = True
    more: dict[Any, Any] = field(default_factory=dict)


class Look(NamedTuple):
    color: Any
    marker: str


class Palette:
    """Gives each label of a figure one look: its method's, if that is still free."""

    def __init__(self, own_colours: Sequence[Any] = ()) -> None:
        self._free = {} if own_colours else dict(_LOOKS)
        colours = itertools.cycle(own_colours or _SPARE_COLOURS)
        self._spare = zip(colours, itertools.cycle(_SPARE_MARKERS))
        self._given: dict[str, Look] = {}

    def __call__(self, label: str, method: str = "") -> Look:
        if label not in self._given:
            self._given[label] = Look(*(self._free.pop(method, None) or next(self._spare)))
        return self._given[label]


@dataclass(frozen=True)
class Plot:
    """One panel of a figure. Its height is in inches at the usual font size."""

    subject: str
    hardware: str
    height: float
    draw: Callable[[Axes, Palette], Legend]
    too_full: bool = False
    longest_label: int = 0  # in characters, of those to the left of its rows
    axis: Hashable = None  # panels with the same one share it, and stand in one row

    @property
    def title(self) -> str:
        return " on ".join(filter(None, (self.subject, self.hardware)))


@contextlib.contextmanager
def styled(style: Style) -> Iterator[dict[str, Any]]:
    """Ours, then the user's matplotlibrc, which is yielded, then the options."""
    own: dict[Any, Any] = {}
    if style.matplotlibrc:
        own = dict(mpl.rc_params_from_file(mpl.matplotlib_fname(), use_default_template=False))
        own.pop("backend", None)
    asked: dict[Any, Any] = {"font.size": style.font_size, "font.family": _font(style.font)}
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | own | _ALWAYS | style.more)
        mpl.rcParams.update({key: value for key, value in asked.items() if value})
        yield own


def _font(name: str | None) -> str | None:
    if name is None:
        return None
    known = ["serif", "sans-serif", "monospace", *sorted(font_manager.get_font_names())]
    for each in known:
        if each.casefold() == name.casefold():
            return each
    raise UsageError(unknown_name("font", name, known))


def ink() -> Any:
    return mpl.rcParams["text.color"]


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(printable(text), width, max_lines=lines, placeholder=" ...")


def error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [
        [each.value - (each.low or each.value) for each in estimates],
        [(each.high or each.value) - each.value for each in estimates],
    ]


def label_rows(axes: Axes, rows: int, labels: Sequence[tuple[float, str, dict[str, Any]]]) -> None:
    """Figures stand in a column to the right of the axes, where they can cover nothing."""
    axes.set_ylim(rows - 0.5, -0.5)
    axes.tick_params(axis="y", length=0, which="both")
    column = axes.secondary_yaxis("right")
    column.set_yticks([place for place, _, _ in labels], [text for _, text, _ in labels])
    column.tick_params(length=0, labelsize="small", which="both")
    column.spines[:].set_visible(False)
    for text, (_, _, look) in zip(column.get_yticklabels(), labels, strict=True):
        text.set(**look)


def log_ticks(axis: Any, limits: tuple[float, float], write: Callable[[float], str]) -> None:
    decades = math.log10(limits[1] / limits[0])
    steps = next((steps for most, steps in _TICK_STEPS if decades < most), (1.0,))
    # Left to itself, the locator gives a short axis no ticks at all.
    locator = LogLocator(subs=steps, numticks=12) if decades > 0.35 else MaxNLocator(5)
    axis.set_major_locator(locator)
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())


def log_limits(values: Sequence[float], room: float = 0.06) -> tuple[float, float]:
    margin = max(max(values) / min(values), 1.5) ** room
    return min(values) / margin, max(values) * margin

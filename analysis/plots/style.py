"""Colours, type and axes that all the plots share."""

import contextlib
import math
import textwrap
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from envscale.analysis.estimates import Estimate
from envscale.analysis.table import printable

INK, FAINT = "#222222", "#666666"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # A label with dollar signs is a label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "envscale",
    "savefig.dpi": 200,
}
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
    "native": ("#1f78b4", "s"),
    "envpool": ("#e08214", "s"),
    "lanes": ("#009e73", "^"),
    "separate": ("#56b4b4", "d"),
    "ale_vector": ("#b2182b", "p"),
    "process": ("#7b5ea7", "v"),
    "sample_factory": ("#cc79a7", "<"),
}
_SPARE_LOOKS = (("#8c6d31", ">"), ("#882255", "8"), ("#332288", "h"), ("#999933", "*"))
_TICK_STEPS = ((0.9, (1, 1.5, 2, 3, 4, 6)), (1.9, (1, 2, 5)), (3.0, (1, 3)))  # by decades shown


@contextlib.contextmanager
def styled(more: dict[Any, Any] | None = None) -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | (more or {}))
        yield


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" ...")


def look_of(method: str) -> tuple[str, str]:
    spare = _SPARE_LOOKS[zlib.crc32(method.encode(errors="replace")) % len(_SPARE_LOOKS)]
    return _LOOKS.get(method, spare)


def compact(value: float, _: object = None) -> str:
    value = float(f"{value:.3g}")
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"


def error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [
        [each.value - (each.low or each.value) for each in estimates],
        [(each.high or each.value) - each.value for each in estimates],
    ]


def write_beside(
    axes: Axes, text: str, x: float, y: float, left: bool = False, **style: Any
) -> None:
    style["ha"] = "right" if left else "left"
    offset: dict[str, Any] = {
        "xytext": (-6 if left else 6, 0),
        "textcoords": "offset points",
        "annotation_clip": False,
    }
    axes.annotate(text, (x, y), va="center", size=8, **offset, **style).set_in_layout(False)


def log_ticks(axis: Any, limits: tuple[float, float], write: Callable[[float], str]) -> None:
    decades = math.log10(limits[1] / limits[0])
    steps = next((steps for most, steps in _TICK_STEPS if decades < most), (1.0,))
    axis.set_major_locator(LogLocator(subs=steps) if decades > 0.35 else MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())

"""Figures for a paper or the page. Each panel is one env on one machine."""

import functools
import io
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from envscale.analysis.contests import fields_of, mean_of
from envscale.analysis.estimates import LEVEL
from envscale.analysis.plots.bars import draw_bars
from envscale.analysis.plots.curves import draw_curves
from envscale.analysis.plots.ratios import draw_ratios, ratios_height
from envscale.analysis.plots.style import (
    FAINT,
    styled,
    wrapped,
)
from envscale.analysis.report import Report
from envscale.analysis.series import Series, grouped, panels
from envscale.analysis.table import printable
from envscale.analysis.tables.notes import mark_notes
from envscale.errors import UsageError

PLOTS = ("overview", "scaling", "ratios")
MAX_PANELS = 24
_WIDTH = 4.0  # inches


@dataclass(frozen=True)
class Panel:
    subject: str
    hardware: str
    height: float
    draw: Callable[[Axes], None]

    @property
    def title(self) -> str:
        return f"{self.subject} on {self.hardware}" if self.subject else self.hardware


def panels_of(report: Report, name: str) -> list[Panel]:
    if name == "ratios":
        return [
            Panel("", field.where, ratios_height(field), functools.partial(draw_ratios, field))
            for field in fields_of(report.series, report.baseline)
            if any(map(mean_of, field.contests.values()))
        ]
    found = [panel for panel in panels(report.series) if any(each.curve for each in panel)]
    by_subject = grouped(found, lambda panel: panel[0].subject)
    found = [panel for machines in by_subject.values() for panel in machines]
    if name == "overview":
        return [_panel(panel, 0.95 + 0.27 * len(panel), draw_bars) for panel in found]
    found = [panel for panel in found if any(len(each.curve) > 1 for each in panel)]
    return [_panel(panel, 3.2 + 0.09 * len(panel), draw_curves) for panel in found]


def image(report: Report, name: str, form: str) -> bytes:
    """One figure with all the panels, and the notes that they must not be shown without."""
    if name not in PLOTS:
        raise UsageError(f"the table {name} has no plot; these have: {', '.join(PLOTS)}")
    found = panels_of(report, name)
    if not found:
        needs = {"scaling": "two worker counts", "ratios": "two methods"}.get(name, "a figure")
        raise UsageError(f"nothing to plot: {name} needs {needs}")
    if len(found) > MAX_PANELS:
        raise UsageError(
            f"{len(found):,} panels, and a figure holds {MAX_PANELS}; "
            "choose some with --where, or plot them all in one with --table ratios"
        )
    columns = 2 if len(found) == 4 else 4 if len(found) % 4 == 0 else min(3, len(found))
    rows = [found[start : start + columns] for start in range(0, len(found), columns)]
    heights = [max(panel.height for panel in row) for row in rows]
    width = max(columns * _WIDTH, 6.0 if name == "ratios" else 0)
    # One machine is named once, below; then an env's name is title enough.
    shared = name != "ratios" and len({panel.hardware for panel in found}) == 1
    caption = _caption(report, name, found[0].hardware if shared else "", width)
    below = 0.135 * len(caption) + 0.08 if caption else 0.01
    with styled():
        figure = Figure((width, sum(heights) + below), layout="constrained")
        parts = figure.add_gridspec(2, 1, height_ratios=[sum(heights), below], hspace=0)
        above, foot = figure.add_subfigure(parts[0]), figure.add_subfigure(parts[1])
        grid = above.add_gridspec(len(rows), columns, height_ratios=heights, wspace=0.05)
        for index, panel in enumerate(found):
            axes = above.add_subplot(grid[divmod(index, columns)])
            _fill(axes, panel, panel.subject if shared else panel.title)
        foot.text(0.01, 0.9, "\n".join(caption), va="top", size=7, color=FAINT)
        return _saved(figure, form)


def panel_svg(panel: Panel, salt: str) -> str:
    """Its text stays text. `salt` keeps its ids apart from those of the page's other figures."""
    with styled({"svg.fonttype": "none", "svg.hashsalt": salt}):
        figure = Figure((_WIDTH, panel.height), layout="constrained")
        _fill(figure.add_subplot(), panel, panel.title)
        return _saved(figure, "svg").decode()


def _saved(figure: Figure, form: str) -> bytes:
    # Without a date, the same results give the same file.
    unset = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate",)}.get(form, ())
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, metadata=dict.fromkeys(unset))
    return buffer.getvalue()


def _panel(series: list[Series], height: float, draw: Callable[..., None]) -> Panel:
    return Panel(series[0].subject, series[0].hardware, height, functools.partial(draw, series))


def _fill(axes: Axes, panel: Panel, title: str) -> None:
    axes.set_title(wrapped(title, 34), loc="left", weight="bold")
    panel.draw(axes)


def _caption(report: Report, name: str, hardware: str, width: float) -> list[str]:
    opening = [f"On {hardware}."] if hardware else []
    if any(cell.ok and cell.rate.low for cell in report.cells):
        opening.append(f"Medians of fresh processes, with {LEVEL:.0%} intervals.")
    if name == "overview" and any(each.partial for each in report.series):
        opening.append("Partial: some of that method's cells gave no figure.")
    notes = [" ".join(opening), *mark_notes([cell for cell in report.cells if cell.ok])]
    return [line for note in notes for line in textwrap.wrap(printable(note), int(width * 17))]

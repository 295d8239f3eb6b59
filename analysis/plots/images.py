"""Which panels a report has, and the notes that they must not be shown without."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from envscale.analysis.contests import fields_of, mean_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import mark_notes, pooling_notes
from envscale.analysis.plots.bars import bars
from envscale.analysis.plots.curves import curves
from envscale.analysis.plots.figure import Image, render
from envscale.analysis.plots.ratios import ratios
from envscale.analysis.plots.style import Plot, Style
from envscale.analysis.report import Report
from envscale.analysis.series import PLAIN_PYTHON, panels
from envscale.errors import UsageError
from envscale.study.estimates import LEVEL

PLOTS = ("overview", "scaling", "ratios")
MAX_PANELS = 24
Part = TypeVar("Part")


def plots_of(report: Report, name: str, overlay: bool = False) -> list[Plot]:
    if name == "ratios":
        fields = fields_of(report.series, report.baseline)
        fields = [field for field in fields if any(map(mean_of, field.contests.values()))]
        return _arranged(fields, ratios, lambda _: "", lambda f: f.series[0].group, overlay)
    least = 2 if name == "scaling" else 1
    found = [p for p in panels(report.series) if any(len(s.curve) >= least for s in p.series)]
    plot = curves if name == "scaling" else bars
    return _arranged(found, plot, lambda p: p.series[0].env, lambda p: p.subject, overlay)


def _arranged(
    parts: Sequence[Part],
    plot: Callable[[list[Part], list[Part]], Plot],
    axis_of: Callable[[Part], Hashable],
    subject_of: Callable[[Part], Hashable],
    overlay: bool,
) -> list[Plot]:
    return [
        replace(plot(machines, alike), axis=axis)
        for axis, alike in grouped(parts, axis_of).items()
        for across in grouped(alike, subject_of).values()
        for machines in ([across] if overlay else [[each] for each in across])
    ]


def image(report: Report, name: str, form: str, style: Style) -> Image:
    """One figure with all the panels."""
    if name not in PLOTS:
        raise UsageError(f"the table {name} has no plot; these have: {', '.join(PLOTS)}")
    plots = plots_of(report, name, style.overlay)
    if not plots:
        needs = {"scaling": "two worker counts", "ratios": "two methods"}.get(name, "a figure")
        raise UsageError(f"nothing to plot: {name} needs {needs}")
    if len(plots) > MAX_PANELS:
        raise UsageError(
            f"{len(plots):,} panels, and a figure holds {MAX_PANELS}; "
            "choose some with --where, or plot them all in one with --table ratios"
        )
    if full := [plot for plot in plots if plot.too_full]:
        raise UsageError(
            f"too many settings for one panel in {full[0].title}; choose some with --where, "
            "or join seeds with --pool seed"
        )
    # One machine is named once, below; then an env's name is title enough.
    shared = plots[0].hardware if len({plot.hardware for plot in plots}) == 1 else ""
    titles = [plot.subject if shared else plot.title for plot in plots]
    return render(plots, titles, _caption(report, name, shared), style, form)


def panel_svg(plot: Plot, salt: str) -> str:
    """Its text stays text. `salt` keeps its ids apart from those of the page's other figures."""
    style = Style(matplotlibrc=False, more={"svg.fonttype": "none", "svg.hashsalt": salt})
    return render([plot], [plot.title], [], style, "svg").content.decode()


def _caption(report: Report, name: str, hardware: str) -> list[str]:
    ran = [cell for each in report.series for cell in each.cells if cell.ok]
    opening = [f"On {hardware}."] if hardware else []
    if any(cell.rate.low for cell in ran):
        kind = "Each side at its best" if name == "ratios" else "Medians of fresh processes"
        opening.append(f"{kind}, with {LEVEL:.0%} intervals.")
    if name == "overview" and any(cell.method == PLAIN_PYTHON for cell in ran):
        opening.append("In parentheses: times the for-loop.")
    if name == "overview" and any(each.partial for each in report.series):
        opening.append("Partial: some of that method's cells gave no figure.")
    opening += pooling_notes(report.series)
    return [note for note in (" ".join(opening), *mark_notes(ran)) if note]

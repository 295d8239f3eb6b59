"""What each plot shows. A chart is one panel: one env, on one machine or overlaid on all."""

from dataclasses import dataclass, field
from typing import NamedTuple

from envscale.analysis.cell import RUNS
from envscale.analysis.report import Report
from envscale.analysis.stats.bands import Band
from envscale.analysis.stats.points import Ratio, gaps_in, marks_of
from envscale.analysis.stats.ratios import EngineRatio, known_by_engine, mean_of, ratios_of, size_of
from envscale.analysis.stats.series import Panel, family, fastest, points_in
from envscale.analysis.tables.notes import mark_notes, pooling_notes
from envscale.analysis.tables.scores import method_note, remarks_on
from envscale.study.estimates import LEVEL, Estimate
from envscale.study.notation import number, times
from envscale.system.groups import grouped

# The tables that have a plot, with what it needs.
NEEDS = {"overview": "a figure", "scaling": "two worker counts", "ratios": "two methods"}
NEEDS["curves"] = "lines that a program wrote to $ENVSCALE_METRICS"
MAX_PANELS = 24
PARTIAL, LOSS = "partial", "loss"  # the texts of a learning curve's points
IDEAL = "ideal for the fastest"
_LONGEST_REMARKS = 300
# Bars, curves or dots in a panel.
_MOST = {"overview": 100, "scaling": 40, "ratios": 400, "curves": 40}


class Datum(NamedTuple):
    place: str | float  # the label of its row, its worker count or its steps
    estimate: Estimate | None
    text: str  # what is written beside it
    line: str  # its name in the legend
    method: str = ""  # whose colour it has
    machine: str = ""


@dataclass
class Chart:
    kind: str  # one of NEEDS
    subject: str
    hardware: str
    quantity: str  # what the axis of the figures shows
    env: str  # Charts of one env and quantity share a logarithmic axis.
    data: list[Datum] = field(default_factory=list)
    along: str = ""  # what the other axis of curves shows

    @property
    def title(self) -> str:
        return " on ".join(filter(None, (self.subject, self.hardware)))

    @property
    def is_too_full(self) -> bool:
        curves = {(datum.line, datum.machine) for datum in self.data}
        return len(curves if self.along else self.data) > _MOST[self.kind]


def charts_of(report: Report, name: str, overlay: bool = False) -> list[Chart]:
    if name == "curves":
        return [_learning(report, env, bands) for env, bands in report.bands.items()]
    if name == "ratios":
        machines = ratios_of(report.series, report.baseline).values()
        found = [_ratios(each, report.baseline) for each in machines if known_by_engine(each)]
    else:
        chart, least = (_curves, 2) if name == "scaling" else (_bars, 1)
        found = [chart(p) for p in report.panels if any(len(s.curve) >= least for s in p.series)]
    subjects = grouped(found, lambda chart: chart.subject).values()
    if overlay:
        return [_overlaid(charts) if len(charts) > 1 else charts[0] for charts in subjects]
    return [chart for charts in subjects for chart in charts]


def caption_of(report: Report, name: str) -> list[str]:
    """The notes that a plot must not be shown without."""
    if name == "curves":
        return _learning_caption(report)
    ran = [point for point in points_in(report.series) if point.ok]
    opening = []
    if any(point.rate.low for point in ran):
        kind = "Each side at its best" if name == "ratios" else "Medians of fresh processes"
        opening.append(f"{kind}, with {LEVEL:.0%} intervals.")
    if name == "overview" and any(panel.loop for panel in report.panels):
        opening.append("In parentheses: times the for-loop.")
    if name == "overview" and any(each.best.ok and gaps_in(each.points) for each in report.series):
        opening.append("Partial: some of that method's cells gave no figure.")
    return [note for note in (" ".join(opening + pooling_notes(ran)), *mark_notes(ran)) if note]


def _chart(kind: str, panel: Panel) -> Chart:
    return Chart(kind, panel.subject, panel.hardware, panel.quantity, panel.series[0].env)


def _bars(panel: Panel) -> Chart:
    chart = _chart("overview", panel)
    for each in panel.series:
        best = each.best
        text = number(best.figure.value) + marks_of([best]) if best.ok else best.status
        if best is not panel.loop and (speedup := Ratio(best, panel.loop)).estimate:
            text += f" ({times(size_of(speedup))}{speedup.marks})"
        if best.ok and gaps_in(each.points):
            text += " partial"
        figure = best.figure if best.ok else None
        chart.data.append(Datum(each.method, figure, text + each.marks, "", each.name))
    return chart


def _curves(panel: Panel) -> Chart:
    chart = _chart("scaling", panel)
    chart.along = "workers"
    for each in panel.series:
        line = each.label
        if gaps := ", ".join(dict.fromkeys(cell.status for cell in gaps_in(each.by_workers))):
            line += f" (some {gaps})" if each.curve else f" ({gaps})"
        for point in each.curve or [each.best]:
            figure = point.figure if point.ok else None
            chart.data.append(Datum(point.workers, figure, marks_of([point]), line, each.name))
    first = fastest(panel.series).curve[0]
    for workers in (first.workers, max(p.workers for each in panel.series for p in each.curve)):
        growth = first.workers / workers if first.unit == RUNS else workers / first.workers
        chart.data.append(Datum(workers, Estimate(first.figure.value * growth), "", IDEAL))
    return chart


def _learning(report: Report, env: str, bands: list[Band]) -> Chart:
    chart = Chart("curves", env, "", report.scores.y or "", env, along=bands[0].along)
    for band in bands:
        for x, estimate, n in zip(band.x, band.estimates, band.counts, strict=True):
            chart.data.append(Datum(x, estimate, PARTIAL * (n < band.planned), band.label))
        chart.data += [Datum(x, None, LOSS, band.label) for x in band.losses]
    return chart


def _learning_caption(report: Report) -> list[str]:
    bands = [(env, band) for env, each in report.bands.items() for band in each]
    counts = sorted({band.planned for _, band in bands})
    notes = [f"n={' to '.join(map(str, sorted({counts[0], counts[-1]})))}."]
    if any(n < band.planned for _, band in bands for n in band.counts):
        notes.append("Dashed: some runs have no number there.")
    if any(band.losses for _, band in bands):
        notes.append("Crosses: a run failed, or wrote NaN or infinity.")
    remarks = [note for env, band in bands for note in remarks_on(band.label, env, band.remarks)]
    if len("".join(remarks)) > _LONGEST_REMARKS:
        remarks = [f"The table names the {sum(len(band.remarks) for _, band in bands):,} runs."]
    return [" ".join([method_note(report.scores, counts[-1]), *notes]), *remarks]


def _ratios(ratios: list[EngineRatio], baseline: str) -> Chart:
    first = ratios[0].series
    quantity = f"speed over {baseline.replace(',', ' or ')}"
    chart = Chart("ratios", first.group, first.hardware, quantity, "")
    marks = {each.engine: each.series.marks for each in ratios if each.series.marks}
    for each in sorted(ratios, key=size_of, reverse=True):
        text = "no baseline" if each.series.best.ok else each.series.best.status
        if each.estimate:
            text = times(each.estimate.value) + each.marks
        row = each.series.env + (each.other.marks if each.other else "")
        line = each.engine + marks.get(each.engine, "")
        chart.data.append(Datum(row, each.estimate, text, line, family(each.series.name)))
    for engine, known in known_by_engine(ratios).items():
        if len(known) > 1:
            mean, mean_marks = mean_of(known)
            text = f"{times(mean.value)}{mean_marks} of {len(known)}"
            chart.data.append(Datum("geometric mean", mean, text, engine + marks.get(engine, "")))
    return chart


def _overlaid(charts: list[Chart]) -> Chart:
    """Curves of several methods keep their colours, and tell machines apart by their dashes."""
    first = charts[0]
    data = [d._replace(machine=c.hardware) for c in charts for d in c.data if d.line != IDEAL]
    if first.kind == "ratios":
        data = [d._replace(line=f"{d.line} on {d.machine}", machine="") for d in data]
    elif len({datum.line for datum in data}) == 1:
        data = [d._replace(line=d.machine, method="", machine="") for d in data]
    return Chart(first.kind, first.subject, "", first.quantity, first.env, data, first.along)

"""The report as one HTML file, with no script and no request to anywhere."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from envscale.analysis.cell import CONTINUED, FRAMES, UNSETTLED, count_of, utc_text, value_text
from envscale.analysis.formats import html_section, html_text, sections_of
from envscale.analysis.identity import grouped
from envscale.analysis.machine_view import CoreReader, machines
from envscale.analysis.notes import listed, pooling_notes
from envscale.analysis.plots import images as plots
from envscale.analysis.report import Report
from envscale.version import __version__

_HEADINGS = {
    "overview": "Overview",
    "ratios": "Ratios",
    "scaling": "Scaling",
    "nodes": "Nodes",
    "fit": "Scaling laws",
    "single": "One env",
    "measures": "Other measures",
    "usage": "Usage",
    "cost": "Cost",
    "best": "Best settings",
    "cells": "Cells",
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LISTED_STUDIES = 8
_OPEN_SECTIONS = 4  # More tables than this start folded.


def page(
    report: Report,
    names: Sequence[str],
    problems: Sequence[str],
    command: str,
    cores_of: CoreReader,
) -> str:
    usual = [name for name in _HEADINGS if name != "cells" and (name != "cost" or report.steps)]
    parts = {name: (_HEADINGS[name], _chapter(report, name)) for name in names or usual}
    parts["machines"] = "Machines", machines(report.series, cores_of)
    parts["method"] = "Method", _method(report)
    chapters = {name: part for name, part in parts.items() if part[1]}
    links = "".join(f'<a href="#{name}">{title}</a>' for name, (title, _) in chapters.items())
    body = "\n".join(
        f'<section id="{name}"><h2>{title}</h2>\n{content}</section>'
        for name, (title, content) in chapters.items()
    )
    warnings = _items([*problems, *report.warnings], "warnings")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>envscale report</title>
<link rel="icon" href="data:,">
<style>
{Path(__file__).with_suffix(".css").read_text()}</style>
</head>
<body>
<h1>envscale report</h1>
<p class="lead">{_scope(report)}</p>
{_origin(report, command)}
<nav>{links}</nav>
{warnings}
<main>
{body}
</main>
</body>
</html>
""".encode("ascii", "xmlcharrefreplace").decode()


def _items(lines: Sequence[str], kind: str) -> str:
    items = "".join(f"<li>{html_text(line)}</li>" for line in lines)
    return f'<ul class="{kind}">{items}</ul>' if lines else ""


def _scope(report: Report) -> str:
    counts = (
        count_of(len({getattr(each, axis) for each in report.series}), noun)
        for axis, noun in (("env", "env"), ("name", "method"), ("hardware", "machine"))
    )
    gaps = Counter(cell.status for cell in report.cells if not cell.ok)
    absent = ", ".join(f"{count:,} {status}" for status, count in gaps.items())
    cells = count_of(len(report.cells), "cell") + (f" ({absent})" if gaps else "")
    return f"{', '.join(counts)}; {cells}."


def _origin(report: Report, command: str) -> str:
    """When and by which commands the figures were measured, and this page made."""
    rows = []
    studies = grouped((cell for cell in report.cells if cell.date), lambda cell: cell.invocation)
    for invocation, cells in list(studies.items())[:_LISTED_STUDIES]:
        days = sorted(cell.date[:10] for cell in cells)
        rows.append(("Measured", " to ".join(dict.fromkeys([days[0], days[-1]])), invocation))
    if len(studies) > _LISTED_STUDIES:
        rows.append(("", f"and {len(studies) - _LISTED_STUDIES:,} more studies", ""))
    now = utc_text(time.time())[:16].replace("T", " ")
    rows.append(("This page", f"{now} UTC, envscale {__version__}", command))
    items = (
        f"<dt>{name}</dt><dd>{html_text(when)} <code>{html_text(words)}</code></dd>"
        for name, when, words in rows
    )
    return f"<dl>{''.join(items)}</dl>"


def _chapter(report: Report, name: str) -> str:
    table = report.table(name)
    if name == "fit" and all(record["serial_share"] is None for record in table.records):
        return "<p>Cannot tell: a fit needs at least three worker counts.</p>"
    if name == "single" and len({record["method"] for record in table.records}) < 2:
        return ""
    tables = "".join(map(html_section, sections_of([table])))
    figures = _figures(report, name) if name in plots.PLOTS else ""
    if len(table.sections) > _OPEN_SECTIONS:
        notes = [note for section in sections_of([table]) for note in section.notes]
        notes = [note for note in notes if note.startswith(("†", "≈", UNSETTLED, CONTINUED))]
        marks = _items(notes + pooling_notes(report.series), "notes")
        summary = f"<summary>{len(table.sections):,} tables, with their notes</summary>"
        return f"{figures}{marks if figures else ''}<details>{summary}{tables}</details>"
    return figures + tables


def _figures(report: Report, name: str) -> str:
    panels = plots.plots_of(report, name)
    shown = [panel for panel in panels if not panel.too_full][: plots.MAX_PANELS]
    drawn = "\n".join(
        _inline(plots.panel_svg(panel, f"{name}{index}"), f"{_HEADINGS[name]}: {panel.title}")
        for index, panel in enumerate(shown)
    )
    left = len(panels) - len(shown)
    more = f'<p class="notes">{left:,} more are in the tables only.</p>' if left > 0 else ""
    return f'<div class="figures">{drawn}</div>{more}' if panels else ""


def _inline(svg: str, label: str) -> str:
    """Without the XML prologue, the namespaces, and the group ids that every figure shares."""
    opening = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', svg)
    assert opening is not None
    body = re.sub(r'<g id="[^"]*"', "<g", svg[opening.end() :])
    return f'<svg role="img" aria-label="{html_text(label)}" {opening[1]}>{body}'


def _method(report: Report) -> str:
    ours = [cell for cell in report.cells if cell.ok and "warmup" in cell.settings]
    lines = []
    if ours:
        durations, warmups = (
            listed(value_text(cell.settings.get(key)) for cell in ours)
            for key in ("duration", "warmup")
        )
        lines += [
            f"Each repeat is a fresh process: {warmups} s of warm-up, then {durations} s counted. "
            f"Repeats per cell: {listed(sorted(len(cell.samples) for cell in ours))}.",
            "Cells that are compared are alive together and take short turns in random order, one "
            "at a time, unless a table's note says that they had whole windows. A cell's ranks "
            "start together and are counted over the same time.",
            "Every method gets the same task settings and random actions made beforehand. Resets "
            "and the delivery of observations to Python are counted. † marks a method that does "
            "other work, ≈ one whose results are within a tolerance and not bit-exact.",
        ]
    if any(cell.ok and cell.is_command for cell in report.cells):
        lines.append("A command's repeat is one whole run, from its start to its exit.")
    if any(cell.ok and not cell.is_ours for cell in report.cells):
        lines.append("Figures from CSV tables are as given; envscale did not see them measured.")
    skips = [f"{cell.env} {cell.frame_skip}" for cell in report.cells if cell.frame_skip]
    if any(cell.unit == FRAMES for cell in report.cells):
        lines.append(
            "Frames are env steps times the frame skip" + f": {listed(skips)}" * bool(skips) + "."
        )
    lines += [
        "A figure is the median of its repeats. Intervals are at 95% and need three repeats. They "
        "come from ranks where there are enough repeats, else from Student's t on logarithms.",
        "A paired ratio is the geometric mean of the ratios within each set of processes.",
        "A best figure is the highest median among a method's cells, which flatters it a little "
        "where cells are many and noisy.",
    ]
    return _items(lines, "method")

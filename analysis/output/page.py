"""The report as one HTML file, with no script and no request to anywhere."""

import datetime
import html
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from tabulate import tabulate

from envscale.analysis.cell import value_text
from envscale.analysis.frame import cells_of
from envscale.analysis.plots import charts, drawing
from envscale.analysis.report import TABLES, Report
from envscale.analysis.stats.points import Point
from envscale.analysis.stats.series import points_in
from envscale.analysis.tables.scores import ranking
from envscale.analysis.tables.table import Entry, Row, Section, printable, records_of, sections_of
from envscale.errors import UsageError
from envscale.study.notation import listed
from envscale.study.resultfile import read_result
from envscale.system.cpu_list import format_list
from envscale.system.groups import grouped
from envscale.system.text import counted
from envscale.version import __version__


def page(report: Report, names: Sequence[str], problems: Sequence[str], command: str) -> str:
    usual = [name for name in TABLES if name != "cells" and (name != "cost" or report.steps)]
    if report.frame["is_command"].all():  # Its metrics come first.
        usual = list(dict.fromkeys(["curves", "measures", *usual]))
    chapters = {name: _chapter(report, name) for name in names or usual}
    machines = grouped(points_in(report.series), lambda point: point.hardware_label)
    chapters["machines"] = "\n".join(_machine(*item) for item in machines.items())
    chapters = {name: content for name, content in chapters.items() if content}
    template = string.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    text = template.substitute(
        scope=_scope(report),
        origin=_origin(report, command),
        links="".join(f'<a href="#{name}">{name.capitalize()}</a>' for name in chapters),
        warnings=_items([*problems, *report.warnings], "warnings"),
        chapters="\n".join(
            f'<section id="{name}"><h2>{name.capitalize()}</h2>\n{content}</section>'
            for name, content in chapters.items()
        ),
    )
    return text.encode("ascii", "xmlcharrefreplace").decode()


def _text(text: str) -> str:
    return html.escape(printable(text))


def _items(lines: Iterable[str], kind: str) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return f'<ul class="{kind}">{items}</ul>' if items else ""


def _scope(report: Report) -> str:
    statuses = Counter(cells_of(report.frame)["status"])
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    return f"{counted(statuses.total(), 'cell')}: {counts}."


def _origin(report: Report, command: str) -> str:
    """When and by which commands the figures were measured, and this page made."""
    dated = report.frame[report.frame["date"] != ""]
    studies = dated.groupby("invocation", sort=False)["date"].agg(["min", "max"])
    rows = [
        ("Measured", " to ".join(dict.fromkeys([first[:10], last[:10]])), invocation)
        for invocation, first, last in studies.itertuples()
    ]
    now = datetime.datetime.now(datetime.UTC)
    rows.append(("This page", f"{now:%Y-%m-%d %H:%M} UTC, envscale {__version__}", command))
    return "".join(
        f"<dt>{name}</dt><dd>{_text(when)} <code>{_text(words)}</code></dd>"
        for name, when, words in rows
    )


def _chapter(report: Report, name: str) -> str:
    table = list(TABLES[name](report))
    if name == "fit" and all(record["serial_share"] is None for record in records_of(table)):
        return ""
    if name == "curves" and table and not report.scores.asked.metric:  # `best` is of speed then
        table = [*ranking(report.scores), *table]
    tables = "".join(map(_table, sections_of([table])))
    found = charts.charts_of(report, name) if name in charts.NEEDS else []
    if not found:
        return tables
    shown = [chart for chart in found if not chart.is_too_full][: charts.MAX_PANELS]
    drawn = "\n".join(_svg(chart, f"{name}{index}") for index, chart in enumerate(shown))
    caption = charts.caption_of(report, name)
    if len(shown) < len(found):
        caption.append(f"{len(found) - len(shown):,} more are in the tables only.")
    return f'<div class="figures">{drawn}</div>{_items(caption, "notes")}{tables}'


def _svg(chart: charts.Chart, salt: str) -> str:
    """Its text stays text. `salt` keeps its ids apart from those of the page's other figures."""
    style = drawing.Style(matplotlibrc=False, more={"svg.fonttype": "none", "svg.hashsalt": salt})
    svg = drawing.render([chart], [], style, "svg").decode()
    opening = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', svg)
    assert opening is not None
    body = re.sub(r'<g id="[^"]*"', "<g", svg[opening.end() :])
    return f'<svg role="img" aria-label="{_text(chart.title)}" {opening[1]}>{body}'


def _table(section: Section) -> str:
    columns = section.columns()
    table = tabulate(
        zip(*(_cells(column.entries) for column in columns), strict=True),
        [_text(column.title) for column in columns],
        "unsafehtml",  # The text is escaped here, so that it can have tags around it.
        colalign=["left" if column.is_label else "right" for column in columns],
        disable_numparse=True,
    )
    return (
        f'<h3>{_text(section.title)}</h3>\n<div class="scroll" tabindex="0">{table}</div>\n'
        f"{_items(section.code, 'code')}{_items(section.notes, 'notes')}\n"
    )


def _cells(entries: list[Entry]) -> Iterable[str]:
    """Small print of one width in a column keeps the figures before it in line."""
    width = max(len(entry.detail) for entry in entries)
    for text, detail, style in entries:
        small = f' <small style="min-width:{width}ch">{_text(detail)}</small>' if width else ""
        yield f'<span class="{style}">{_text(text)}</span>{small}'


def _machine(hardware: str, points: list[Point]) -> str:
    """What it is, what ran on it, and where the threads of its widest cell were."""
    cells = [cell for point in points for cell in point.ran]
    versions = sorted({f"{name} {each}" for cell in cells for name, each in cell.versions.items()})
    facts = {
        "CPU": [cell.cpu_model for cell in cells],
        "Machine": [cell.machine for cell in cells],
        "Hosts": [cell.host for cell in cells],
        "Versions": [", ".join(versions)],
        "Commit": [_commit(cell.software) for cell in cells],
        "Code": [cell.code for cell in cells],
        "Kernel": [cell.software.get("kernel") for cell in cells],
        "Seconds of warm-up": [value_text(cell.settings.get("warmup", "")) for cell in cells],
        "Seconds counted": [value_text(cell.settings.get("duration", "")) for cell in cells],
        "Repeats": sorted(len(point.samples) for point in points),
        "Frame skip": [f"{cell.env} {cell.frame_skip}" for cell in cells if cell.frame_skip],
        "Source": [cell.credit or cell.study or cell.source for cell in cells],
    }
    texts = {name: listed(map(str, filter(None, values))) for name, values in facts.items()}
    rows = "".join(f"<dt>{name}</dt><dd>{_text(text)}</dd>" for name, text in texts.items() if text)
    stored = [point for point in points if point.ok and point.file]
    widest = max(stored, key=lambda point: (point.workers, point.rate.value), default=None)
    return f"<h3>{_text(hardware)}</h3><dl>{rows}</dl>{_placement(widest) if widest else ''}"


def _commit(software: dict[str, object]) -> str:
    commit = str(software.get("git_commit", ""))[:12]
    return f"{commit} with changes" if commit and software.get("git_dirty") else commit


def _placement(point: Point) -> str:
    try:
        samples = read_result(Path(point.file), point.group).samples
    except UsageError as error:
        return f"<p>The placement cannot be shown: {_text(str(error))}</p>"
    rows = []
    for rank in (s for s in samples if (s.repeat, s.node) == (samples[0].repeat, samples[0].node)):
        threads, pages = rank.observed.threads, rank.observed.buffer_pages
        entries = {
            "rank": str(rank.rank),
            "planned CPUs": format_list(rank.planned.cpus) or "any",
            "observed CPUs": format_list(cpu for each in threads for cpu in each.cpus) or "unknown",
            "pinned threads": f"{sum(len(each.cpus) == 1 for each in threads)} of {len(threads)}",
            "memory": rank.observed.memory_policy or rank.planned.memory_policy,
            "pages by node": ", ".join(f"{node}: {count:,}" for node, count in pages.items()),
        }
        rows.append(Row(entries))
    return _table(Section(f"Placement of {point.name}", rows, list(point.mismatches)))

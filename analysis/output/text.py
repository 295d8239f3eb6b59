"""Tables as terminal text, Markdown, CSV and JSON. A label stays text in each."""

import csv
import html
import io
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import rich.table
from rich.box import Box
from rich.console import Console
from rich.text import Text

from envscale.analysis.output.layout import fitted, width_of, widths_of
from envscale.analysis.reading.spreadsheet import as_text
from envscale.analysis.tables.table import Column, Entry, Section, Table, printable

JSON_VERSION = 1
_STYLES = {"": "", "best": "bold", "problem": "yellow"}
_RULE_UNDER_TITLES = Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
# An underscore inside a word is no emphasis, and most method names have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_ESCAPED_INTERVAL = re.compile(r"\\\[([\d.,e+-]+, [\d.,e+∞-]+)\\\](?![(:])")  # which is no link


def sections_of(tables: Iterable[Table]) -> Iterator[Section]:
    """Every section, with each note only where it first applies."""
    seen: set[str] = set()
    for table in tables:
        for section in table.sections:
            fresh = [note for note in dict.fromkeys(section.notes) if note not in seen]
            seen.update(fresh)
            yield replace(section, notes=fresh)


def terminal(tables: Iterable[Table], width: int, colour: bool = False) -> str:
    output = io.StringIO()
    # So wide that rich wraps and cuts nothing: `fitted` has seen to the width.
    console = Console(file=output, width=10_000, force_terminal=colour, force_jupyter=False)

    def paragraph(text: str, style: str, first: str = "", rest: str = "") -> None:
        text = textwrap.fill(
            printable(text),
            width,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
        console.out(text, style=style, highlight=False)

    for section in sections_of(tables):
        for index, columns in enumerate(fitted(section.columns(), width)):
            paragraph(section.title + (" (continued)" if index else ""), "bold")
            console.print(_rich_table(columns))
        for line in section.code:
            console.out(f"  {printable(line)}", highlight=False)
        for note in section.notes:
            paragraph(note, "dim", "  ", "    ")
        console.line()
    return "".join(line.rstrip() + "\n" for line in output.getvalue().splitlines()[:-1])


def _rich_table(columns: list[Column]) -> rich.table.Table:
    """Each column is one cell of many lines, since rich is slow over thousands of cells."""
    table = rich.table.Table(
        box=_RULE_UNDER_TITLES, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    rows = zip(*(column.entries for column in columns), strict=True)
    heights = [max(1 + (each.text + each.detail).count("\n") for each in row) for row in rows]
    cells = []
    for column in columns:
        table.add_column(
            Text(column.title, justify="left" if column.is_label else "right"),
            width=width_of(column),
        )
        cells.append(_lines(column, heights))
    table.add_row(*cells)
    return table


def _lines(column: Column, heights: list[int]) -> Text:
    """Figures end at one place, whatever stands beside them."""
    end = 0 if column.is_label else width_of(column) - widths_of(column)[1]
    text = Text()
    for (figure, detail, style), height in zip(column.entries, heights, strict=True):
        beside, *under = detail.split("\n")
        text.append(figure.rjust(end), _STYLES[style])
        text.append("\n".join([f" {beside}".rstrip(), *(line.rjust(end) for line in under)]), "dim")
        text.append("\n" * (height - (figure + detail).count("\n")))
    text.right_crop(1)
    return text


def markdown(tables: Iterable[Table]) -> str:
    return "\n".join(
        f"### {_markdown_text(section.title)}\n\n{markdown_table(section)}"
        for section in sections_of(tables)
    )


def markdown_table(section: Section) -> str:
    columns = [
        [_markdown_text(title), ":---" if is_label else "---:", *map(_markdown_entry, entries)]
        for title, entries, is_label, _ in section.columns()
    ]
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    if section.code:
        lines += ["", *(f"    {printable(line)}" for line in section.code)]
    if section.notes:
        lines += ["", *(f"- {_markdown_text(note)}" for note in section.notes)]
    return "\n".join(lines) + "\n"


def _markdown_entry(entry: Entry) -> str:
    text = _markdown_text(entry.text)
    text = f"**{text}**" if entry.style == "best" else text
    return f"{text} {_markdown_text(entry.detail)}".rstrip()


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))
    return html.escape(_ESCAPED_INTERVAL.sub(r"[\1]", escaped), quote=False)


def as_csv(table: Table) -> str:
    fields = list(dict.fromkeys(key for record in table.records for key in record))
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_csv_field, fields))
    writer.writerows([_csv_field(record.get(key)) for key in fields] for record in table.records)
    return output.getvalue()


def _csv_field(value: object) -> object:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    return as_text(printable(value)) if isinstance(value, str) else value


def as_json(tables: Mapping[str, Table], warnings: Sequence[str]) -> str:
    document = {
        "format_version": JSON_VERSION,
        "tables": {name: table.records for name, table in tables.items()},
        "notes": [note for section in sections_of(tables.values()) for note in section.notes],
        "warnings": list(warnings),
    }
    return json.dumps(document, allow_nan=False) + "\n"

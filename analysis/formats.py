"""Tables as terminal text, Markdown, HTML, CSV and JSON. A label stays text in each."""

import csv
import html
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from envscale.analysis.layout import GAP, column_widths, fitted, width_of, wrap
from envscale.analysis.spreadsheet import as_text
from envscale.analysis.table import Entry, Section, Table, printable

JSON_VERSION = 1
_ANSI = {"best": "1", "problem": "33", "title": "1", "detail": "2"}
# An underscore inside a word is no emphasis, and most method names have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_ESCAPED_INTERVAL = re.compile(
    r"\\\[([\d.,e+-]+, [\d.,e+∞-]+)\\\](?![(:])"
)  # It is no link as it is.


def sections_of(tables: Sequence[Table]) -> Iterator[Section]:
    """Every section, with each note only where it first applies."""
    seen: set[str] = set()
    for table in tables:
        for section in table.sections:
            fresh = [note for note in dict.fromkeys(section.notes) if note not in seen]
            seen.update(fresh)
            yield replace(section, notes=fresh)


def terminal(tables: Sequence[Table], width: int, colour: bool = False) -> str:
    """Laid out here because Rich's tables take seconds per thousand rows, and cut figures short."""

    def paint(text: str, style: str) -> str:
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour and style in _ANSI else text

    parts = (part for section in sections_of(tables) for part in fitted(section, width))
    return "\n".join(_terminal_section(part, width, paint) for part in parts)


def _terminal_section(section: Section, width: int, paint: Callable[[str, str], str]) -> str:
    widths = column_widths(section)

    def fill(text: str, style: str, room: int, right: bool) -> str:
        space = " " * (room - width_of(text))
        return space + paint(text, style) if right else paint(text, style) + space

    def line(row: Sequence[Entry], widths: Sequence[tuple[int, int]]) -> str:
        parts = (
            fill(entry.text, entry.style, texts, column.numeric)
            + (" " + fill(entry.detail, "detail", details - 1, False) if details else "")
            for entry, column, (texts, details) in zip(row, section.columns, widths, strict=True)
        )
        return (" " * GAP).join(parts).rstrip()

    lines = [paint(text, "title") for text in wrap(printable(section.title), width)]
    whole = [(sum(each), 0) for each in widths]
    titles = (reversed(column.title.split("\n")) for column in section.columns)
    for texts in reversed(list(itertools.zip_longest(*titles, fillvalue=""))):
        lines.append(line([Entry(text) for text in texts], whole))
    lines.append(line([Entry("─" * room) for room, _ in whole], whole))
    for row in section.rows:
        if len(row) == len(widths):
            lines.append(line(row, widths))
        else:
            lines += [f"  {row[0].text}"] if row[0].style == "code" else wrap(row[0].text, width)
    for note in section.notes:
        lines.append(paint("  " + "\n    ".join(wrap(printable(note), width - 4)), "detail"))
    return "\n".join(lines) + "\n"


def markdown(tables: Sequence[Table]) -> str:
    return "\n".join(
        f"### {_markdown_text(section.title)}\n\n{markdown_table(section)}"
        for section in sections_of(tables)
    )


def markdown_table(section: Section) -> str:
    rows = [
        [_markdown_text(column.title) for column in section.columns],
        ["---:" if column.numeric else ":---" for column in section.columns],
        *([_markdown_entry(entry) for entry in row] for row in section.rows),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if section.notes:
        lines += ["", *(f"- {_markdown_text(note)}" for note in section.notes)]
    return "\n".join(lines) + "\n"


def _markdown_entry(entry: Entry) -> str:
    if entry.style == "code" and entry.text and not re.search(r"[`|<]", entry.text):
        return f"`{printable(entry.text)}`"
    text = _markdown_text(entry.text)
    text = f"**{text}**" if entry.style == "best" else text
    return f"{text} {_markdown_text(entry.detail)}".rstrip()


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))
    return html.escape(_ESCAPED_INTERVAL.sub(r"[\1]", escaped), quote=False)


def html_text(text: str) -> str:
    return html.escape(printable(text))


def html_section(section: Section) -> str:
    kinds = ["number" if column.numeric else "label" for column in section.columns]
    head = "".join(
        f'<th scope="col" class="{kind}">{html_text(column.title)}</th>'
        for kind, column in zip(kinds, section.columns, strict=True)
    )
    # Small print of one width in a column keeps the figures before it in line.
    columns = zip(*section.rows, strict=True)
    widths = [max(len(entry.detail) for entry in column) for column in columns]
    body = "\n".join(
        ('<tr class="block">' if index in section.rules else "<tr>")
        + "".join(map(_html_entry, row, kinds, widths))
        + "</tr>"
        for index, row in enumerate(section.rows)
    )
    notes = "".join(f"<li>{html_text(note)}</li>" for note in dict.fromkeys(section.notes))
    return (
        f'<h3>{html_text(section.title)}</h3>\n<div class="scroll" tabindex="0"><table>'
        f"<thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table></div>\n"
        + (f'<ul class="notes">{notes}</ul>\n' if notes else "")
    )


def _html_entry(entry: Entry, kind: str, width: int) -> str:
    detail = f' <small style="min-width:{width}ch">{html_text(entry.detail)}</small>' * bool(width)
    return f'<td class="{f"{kind} {entry.style}".strip()}">{html_text(entry.text)}{detail}</td>'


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


def as_json(tables: Sequence[Table], warnings: Sequence[str]) -> str:
    document = {
        "format_version": JSON_VERSION,
        "tables": {table.name: table.records for table in tables},
        "notes": [note for section in sections_of(tables) for note in section.notes],
        "warnings": list(warnings),
    }
    return json.dumps(document, allow_nan=False) + "\n"

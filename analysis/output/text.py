"""Tables as Markdown, CSV and JSON. A label stays text in each."""

import csv
import html
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from envscale.analysis.reading.spreadsheet import as_text
from envscale.analysis.tables.table import Entry, Section, Table, printable, records_of, sections_of

JSON_VERSION = 1
# An underscore inside a word is no emphasis, and most method names have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_ESCAPED_INTERVAL = re.compile(r"\\\[([\d.,e+-]+, [\d.,e+∞-]+)\\\](?![(:])")  # which is no link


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
    records = records_of(table)
    fields = list(dict.fromkeys(key for record in records for key in record))
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_csv_field, fields))
    writer.writerows([_csv_field(record.get(key)) for key in fields] for record in records)
    return output.getvalue()


def _csv_field(value: object) -> object:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    return as_text(printable(value)) if isinstance(value, str) else value


def as_json(tables: Mapping[str, Table], warnings: Sequence[str]) -> str:
    document = {
        "format_version": JSON_VERSION,
        "tables": {name: records_of(table) for name, table in tables.items()},
        "notes": [note for section in sections_of(tables.values()) for note in section.notes],
        "warnings": list(warnings),
    }
    return json.dumps(document, allow_nan=False) + "\n"

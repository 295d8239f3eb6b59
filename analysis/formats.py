"""Tables as terminal text, Markdown, LaTeX, HTML, CSV and JSON. A label stays text in each."""

import csv
import html
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from envscale.analysis.spreadsheet import as_text
from envscale.analysis.table import Entry, Section, Table, printable

JSON_VERSION = 1
_NOTE_WIDTH = 100
_ANSI = {"best": "1", "problem": "33", "title": "1", "detail": "2"}
# An underscore inside a word is no emphasis, and most method names have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_ESCAPED_INTERVAL = re.compile(r"\\\[([\d.,%]+, [\d.,%∞]+)\\\](?![(:])")  # It is no link as it is.
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # After \\ or a rule they would be its arguments.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "≈": r"$\approx$",
        "†": r"\dag{}",
        "µ": r"$\mu$",
    }
)


def sections_of(tables: Sequence[Table]) -> Iterator[Section]:
    """Every section, with each note only where it first applies."""
    seen: set[str] = set()
    for table in tables:
        for section in table.sections:
            fresh = [note for note in dict.fromkeys(section.notes) if note not in seen]
            seen.update(fresh)
            yield replace(section, notes=fresh)


def terminal(tables: Sequence[Table], colour: bool = False) -> str:
    """Laid out here because Rich's tables take seconds per thousand rows, and cut figures short."""

    def paint(text: str, style: str) -> str:
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour and style in _ANSI else text

    return "\n".join(_terminal_section(section, paint) for section in sections_of(tables))


def _terminal_section(section: Section, paint: Callable[[str, str], str]) -> str:
    columns = [_terminal_column(section, index, paint) for index in range(len(section.columns))]
    header, rule, *rows = ("  ".join(parts).rstrip() for parts in zip(*columns, strict=True))
    lines = [paint(printable(section.title), "title"), header, rule, *rows]
    for note in section.notes:
        wrapped = textwrap.wrap(
            printable(note), _NOTE_WIDTH, break_long_words=False, break_on_hyphens=False
        )
        lines.append(paint("  " + "\n    ".join(wrapped), "detail"))
    return "\n".join(lines) + "\n"


def _terminal_column(section: Section, index: int, paint: Callable[[str, str], str]) -> list[str]:
    """The column's title, rule and entries, all of one width, with the figures lined up."""
    title, numeric = section.columns[index]
    title = printable(title)
    entries = [row[index] for row in section.rows]
    texts = [printable(entry.text) for entry in entries]
    details = [f" {printable(entry.detail)}" if entry.detail else "" for entry in entries]
    detail_width = max(map(_width, details), default=0)
    text_width = max([_width(title) - detail_width, *map(_width, texts)])

    def fill(text: str, style: str, width: int, right: bool) -> str:
        space = " " * (width - _width(text))
        return space + paint(text, style) if right else paint(text, style) + space

    width = text_width + detail_width
    return [
        fill(title, "", width, numeric),
        "─" * width,
        *(
            fill(text, entry.style, text_width, numeric)
            + (fill(detail, "detail", detail_width, False) if detail_width else "")
            for entry, text, detail in zip(entries, texts, details, strict=True)
        ),
    ]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def markdown(tables: Sequence[Table]) -> str:
    return "\n".join(map(_markdown_section, sections_of(tables)))


def _markdown_section(section: Section) -> str:
    rows = [
        [_markdown_text(column.title) for column in section.columns],
        ["---:" if column.numeric else ":---" for column in section.columns],
        *([_markdown_entry(entry) for entry in row] for row in section.rows),
    ]
    lines = [f"### {_markdown_text(section.title)}", ""]
    lines += [f"| {' | '.join(row)} |" for row in rows]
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


def latex(tables: Sequence[Table]) -> str:
    """Floats that each stand alone, so every one keeps all its notes."""
    floats = (_latex_section(section) for table in tables for section in table.sections)
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(floats)


def _latex_section(section: Section) -> str:
    alignment = "".join("r" if column.numeric else "l" for column in section.columns)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex_text(section.title)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(_latex_text(column.title) for column in section.columns) + r" \\",
        r"\midrule",
    ]
    for index, row in enumerate(section.rows):
        if index in section.rules:
            lines.append(r"\addlinespace")
        lines.append(" & ".join(map(_latex_entry, row)) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}"]
    if section.notes:
        lines.append(r"\par\smallskip\raggedright\footnotesize")
        lines += [rf"{_latex_text(note)}\par" for note in dict.fromkeys(section.notes)]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _latex_entry(entry: Entry) -> str:
    text = _latex_text(entry.text)
    if command := {"best": "textbf", "problem": "textit", "code": "texttt"}.get(entry.style):
        text = rf"\{command}{{{text}}}"
    return rf"{text} {{\scriptsize {_latex_text(entry.detail)}}}" if entry.detail else text


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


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

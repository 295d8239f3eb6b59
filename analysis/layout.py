"""Fitting a table to a width, for the terminal and for LaTeX. No figure is ever cut.

In what comes out, a row of one entry spans the table, and a column's title may have several lines.
"""

import functools
import itertools
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace

from rich.cells import cell_len

from envscale.analysis.table import Column, Entry, Section, printable

GAP = 2
_LABEL_WIDTH = 28
_BLANK = Entry("")
Row = list[Entry]


def fitted(section: Section, width: int, small_print: float = 1.0) -> list[Section]:
    """The first of ever more drastic layouts that fits. The last one splits the columns.

    `small_print` is the width of a character in an interval, where that is set in smaller type.
    """
    columns = [column._replace(title=printable(column.title)) for column in section.columns]
    rows = [[_printable(entry) for entry in row] for row in section.rows]
    section = replace(section, columns=columns, rows=rows)
    if _total_width(section, small_print) <= width:
        return [section]
    labels = itertools.takewhile(lambda column: not column.numeric, columns[: section.keys - 1])
    folds = range(len(list(labels)) + 1)
    steps: list[Callable[[Section], Section]] = []
    for step in (_code_apart, _labels_wrapped, _stacked):
        steps.append(step)
        for count in folds:
            layout = functools.reduce(lambda made, then: then(made), steps, _folded(section, count))
            layout = _titles_wrapped(layout)
            if _total_width(layout, small_print) <= width:
                return [layout]
    return _split(layout, width)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def column_widths(section: Section) -> list[tuple[int, int]]:
    """Of each column's texts, and of its small print with the space before it."""
    return [
        (max(texts, max(map(width_of, column.title.split("\n"))) - details), details)
        for column, (texts, details) in zip(section.columns, _entry_widths(section), strict=True)
    ]


def wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _printable(entry: Entry) -> Entry:
    return Entry(printable(entry.text), printable(entry.detail), entry.style)


def _spans(row: Row, section: Section) -> bool:
    return len(row) < len(section.columns)


def _entry_widths(section: Section) -> list[tuple[int, int]]:
    rows = [row for row in section.rows if not _spans(row, section)]
    return [
        (
            max((width_of(row[index].text) for row in rows), default=0),
            max((width_of(row[index].detail) + 1 for row in rows if row[index].detail), default=0),
        )
        for index in range(len(section.columns))
    ]


def _total_width(section: Section, small_print: float) -> float:
    return sum(text + small_print * rest + GAP for text, rest in column_widths(section)) - GAP


def _rebuilt(
    section: Section, columns: list[Column], rows_for: Callable[[int, Row], Iterable[Row]]
) -> Section:
    result = replace(section, columns=columns, rows=[], rules=set())
    for index, row in enumerate(section.rows):
        if index in section.rules:
            result.start_block()
        result.rows += [row] if _spans(row, section) else rows_for(index, row)
    return result


def _code_apart(section: Section) -> Section:
    """What is to be pasted gets a line of its own, and is never broken."""
    if len(section.columns) < 3 or not any(row[-1].style == "code" for row in section.rows):
        return section
    return _rebuilt(
        section,
        section.columns[:-1],
        lambda _, row: [part for part in (row[:-1], row[-1:]) if any(e.text for e in part)],
    )


def _titles_wrapped(section: Section) -> Section:
    columns = []
    for column, widths in zip(section.columns, _entry_widths(section), strict=True):
        title = column.title.replace("\n", " ")
        longest = min(max(map(len, title.split()), default=1), _LABEL_WIDTH)
        lines = textwrap.wrap(title, max(sum(widths), longest), break_on_hyphens=False)
        columns.append(column._replace(title="\n".join(lines)))
    return replace(section, columns=columns)


def _folded(section: Section, count: int) -> Section:
    """The first columns, which only name each block, become its heading."""
    if not count:
        return section

    def rows_for(index: int, row: Row) -> list[Row]:
        opens = index == 0 or row[:count] != section.rows[index - 1][:count]
        heading = Entry(", ".join(entry.text for entry in row[:count] if entry.text))
        return [[heading]] * opens + [row[count:]]

    return replace(_rebuilt(section, section.columns[count:], rows_for), keys=section.keys - count)


def _labels_wrapped(section: Section) -> Section:
    def lines_of(entry: Entry, column: Column) -> list[Entry]:
        if column.numeric or len(entry.text) <= _LABEL_WIDTH:
            return [entry]
        lines = textwrap.wrap(
            entry.text, _LABEL_WIDTH, subsequent_indent=" ", break_on_hyphens=False
        )
        return [entry._replace(text=lines[0]), *(Entry(line) for line in lines[1:])]

    return _rebuilt(
        section, section.columns, lambda _, row: _side_by_side(map(lines_of, row, section.columns))
    )


def _stacked(section: Section) -> Section:
    """Small print goes under its figure: the interval, then any remark."""

    def lines_of(entry: Entry) -> list[Entry]:
        lines = entry.detail.replace("] ", "]\n").splitlines()
        return [entry._replace(detail=""), *(Entry(line, style="detail") for line in lines)]

    return _rebuilt(section, section.columns, lambda _, row: _side_by_side(map(lines_of, row)))


def _side_by_side(columns: Iterable[list[Entry]]) -> list[Row]:
    return [list(row) for row in itertools.zip_longest(*columns, fillvalue=_BLANK)]


def _split(section: Section, width: int) -> list[Section]:
    """Several tables, each with the key columns and as many others as fit."""
    widths = [sum(each) + GAP for each in column_widths(section)]
    keys = list(range(min(section.keys, len(widths) - 1)))
    room = width + GAP - sum(widths[: len(keys)])
    groups: list[list[int]] = []
    used = 0
    for index in range(len(keys), len(widths)):
        if not groups or used + widths[index] > room:
            groups.append([])
            used = 0
        groups[-1].append(index)
        used += widths[index]
    return continued([_only(section, keys + group) for group in groups])


def _only(section: Section, indices: list[int]) -> Section:
    def rows_for(_: int, row: Row) -> list[Row]:
        kept = [row[index] for index in indices]
        return [kept] if any(entry.text for entry in kept) else []

    return _rebuilt(section, [section.columns[index] for index in indices], rows_for)


def continued(parts: list[Section]) -> list[Section]:
    """Parts of one table: all but the first say so, and only the last has the notes."""
    title = parts[0].title
    return [
        replace(
            part,
            title=f"{title} (continued)" if index else title,
            notes=part.notes if index == len(parts) - 1 else [],
        )
        for index, part in enumerate(parts)
    ]

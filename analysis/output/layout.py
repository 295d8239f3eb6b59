"""Fitting a table to a width, for the terminal and for LaTeX. No figure is ever cut."""

import textwrap

from rich.cells import cell_len

from envscale.analysis.tables.table import Column, Entry

GAP = 2
_WIDEST_LABEL, _ROOM_FOR_FIGURES = 28, 36


def fitted(columns: list[Column], width: int) -> list[list[Column]]:
    """One table or several. In them, a title, label or detail may have several lines.

    As far as needed, labels are wrapped, intervals go under their figures, and columns are split.
    """
    if _total(columns) <= width:
        return [columns]
    labels = sum(column.is_key and column.is_label for column in columns)
    room = max(8, min(_WIDEST_LABEL, (width - _ROOM_FOR_FIGURES) // max(1, labels)))
    wrapped = [_wrapped(column, room) for column in columns]
    if _total(wrapped) <= width:
        return [wrapped]
    stacked = [_wrapped(_stacked(column), room) for column in columns]
    keys = [column for column in stacked if column.is_key]
    parts = [list(keys)]
    for column in stacked[len(keys) :]:
        if len(parts[-1]) > len(keys) and _total([*parts[-1], column]) > width:
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def widths_of(column: Column) -> tuple[int, int]:
    """Of its entries with the details under them; of the details beside them, with a space."""
    texts = {entry.text for entry in column.entries}
    details = {entry.detail for entry in column.entries if entry.detail}
    beside = {f" {detail}" for detail in details if not detail.startswith("\n")}
    return _widest(texts if beside else texts | details), _widest(beside)


def width_of(column: Column) -> int:
    return max(sum(widths_of(column)), _widest({column.title}))


def _widest(texts: set[str]) -> int:
    return max(map(cell_len, "\n".join(texts).split("\n")))


def _total(columns: list[Column]) -> int:
    return sum(width_of(column) + GAP for column in columns) - GAP


def _wrapped(column: Column, room: int) -> Column:
    if column.is_label and width_of(column) > room:
        texts = (textwrap.fill(entry.text, room, subsequent_indent=" ") for entry in column.entries)
        column = column._replace(entries=[Entry(text) for text in texts])
    longest_word = min(room, max(map(len, column.title.split()), default=1))
    length = max(sum(widths_of(column)), longest_word)
    return column._replace(title=textwrap.fill(column.title, length, break_on_hyphens=False))


def _stacked(column: Column) -> Column:
    """The interval goes under its figure, and any remark under that."""
    entries = [
        Entry(text, "\n" + detail.replace("] ", "]\n") if detail else "", style)
        for text, detail, style in column.entries
    ]
    return column._replace(entries=entries)

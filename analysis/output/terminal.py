"""Tables for a terminal of a given width, laid out by tabulate. No figure is ever cut."""

import textwrap
from collections.abc import Iterable

import tabulate
from rich.cells import cell_len
from rich.style import Style

from envscale.analysis.tables.table import Column, Entry, Table, printable, sections_of

tabulate.MIN_PADDING = 0  # Else each column is two wider than its title.
_GAP = 2
_WIDEST_LABEL, _ROOM_FOR_FIGURES, _WIDEST_REMARK = 28, 36, 20
_STYLES = {"best": Style(bold=True), "problem": Style(color="yellow")}


def terminal(tables: Iterable[Table], width: int, colour: bool = False) -> str:
    prose = textwrap.TextWrapper(width - 2, subsequent_indent="  ")
    prose.break_long_words = prose.break_on_hyphens = False
    lines = []
    for section in sections_of(tables):
        for index, columns in enumerate(_fitted(section.columns(), width)):
            title = prose.fill(printable(section.title) + (" (continued)" if index else ""))
            lines += [_painted(Entry(title, style="best"), colour), _laid_out(columns, colour)]
        lines += [f"  {printable(line)}" for line in section.code]
        lines += [f"  {line}" for note in section.notes for line in prose.wrap(printable(note))]
        lines.append("")
    return "\n".join(lines)


def _fitted(columns: list[Column], width: int) -> list[list[Column]]:
    """As far as needed, labels are wrapped, intervals go under their figures, and columns split."""
    keys = sum(column.is_key for column in columns)
    labels = sum(column.is_key and column.is_label for column in columns)
    room = max(8, min(_WIDEST_LABEL, (width - _ROOM_FOR_FIGURES) // max(1, labels)))
    if _width(whole := list(map(_side_by_side, columns))) <= width:
        return [whole]
    if _width(wrapped := [_wrapped(column, room) for column in whole]) <= width:
        return [wrapped]
    narrow = [_wrapped(_stacked(column), room) for column in columns]
    parts = [narrow[: keys + 1]]
    for column in narrow[keys + 1 :]:
        if _width([*parts[-1], column]) > width:
            parts.append(narrow[:keys])
        parts[-1].append(column)
    return parts


def _width(columns: list[Column]) -> int:
    texts = ("\n".join([c.title, *map("".join, (e[:2] for e in c.entries))]) for c in columns)
    widths = (max(map(len if text.isascii() else cell_len, text.split("\n"))) for text in texts)
    return sum(width + _GAP for width in widths) - _GAP


def _side_by_side(column: Column) -> Column:
    """Details of one width keep the figures before them in line."""
    width = max(len(entry.detail) for entry in column.entries)
    entries = [Entry(text, f" {detail:<{width}}", style) for text, detail, style in column.entries]
    return column._replace(entries=entries) if width else column


def _stacked(column: Column) -> Column:
    """The interval goes under its figure, and any remark under that."""
    entries = [
        Entry(text, f"\n{detail}".replace("] ", "]\n").rstrip(), style)
        for text, detail, style in column.entries
    ]
    return column._replace(entries=entries)


def _wrapped(column: Column, room: int) -> Column:
    if column.is_label:
        room = room if column.is_key else _WIDEST_REMARK
        texts = (textwrap.fill(entry.text, room, subsequent_indent=" ") for entry in column.entries)
        column = column._replace(entries=[Entry(text) for text in texts])
    longest_word = min(_WIDEST_REMARK, max(map(len, column.title.split()), default=1))
    length = max(_width([column._replace(title="")]), longest_word)
    return column._replace(title=textwrap.fill(column.title, length, break_on_hyphens=False))


def _laid_out(columns: list[Column], colour: bool) -> str:
    texts = ([_painted(entry, colour) for entry in column.entries] for column in columns)
    return tabulate.tabulate(
        zip(*texts, strict=True),
        [column.title for column in columns],
        colalign=["left" if column.is_label else "right" for column in columns],
        disable_numparse=True,
        preserve_whitespace=True,
    )


def _painted(entry: Entry, colour: bool) -> str:
    text = _STYLES[entry.style].render(entry.text) if colour and entry.style else entry.text
    return text + entry.detail

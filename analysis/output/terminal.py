"""Tables for a terminal of a given width. No figure is ever cut.

rich measures and colours the text. Its Table cuts what does not fit, and takes longer over
10,000 rows than all the rest of a report.
"""

import textwrap
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.style import Style

from envscale.analysis.tables.table import Column, Entry, Table, printable, sections_of

_GAP = "  "
_WIDEST_LABEL, _ROOM_FOR_FIGURES = 28, 36
_STYLES = {"best": Style(bold=True), "problem": Style(color="yellow"), "detail": Style(dim=True)}

Styles = dict[str, Style]


def terminal(tables: Iterable[Table], width: int, colour: bool = False) -> str:
    styles = _STYLES if colour else {}
    prose = textwrap.TextWrapper(width - 2, subsequent_indent="  ")
    prose.break_long_words = prose.break_on_hyphens = False
    lines = []
    for section in sections_of(tables):
        for index, columns in enumerate(_fitted(section.columns(), width)):
            title = printable(section.title) + (" (continued)" if index else "")
            lines += [_painted(line, "best", styles) for line in prose.wrap(title)]
            lines += _lines(columns, styles)
        lines += [f"  {printable(line)}" for line in section.code]
        for note in section.notes:
            lines += [
                _painted(f"  {line}", "detail", styles) for line in prose.wrap(printable(note))
            ]
        lines.append("")
    return "\n".join(lines)


def _painted(text: str, style: str, styles: Styles) -> str:
    return styles[style].render(text) if style in styles else text


def _fitted(columns: list[Column], width: int) -> list[list[Column]]:
    """As far as needed, labels are wrapped, intervals go under their figures, and columns split."""

    def spare(columns: list[Column]) -> int:
        """The width that is left for one more."""
        return width - sum(sum(_widths(column)) + len(_GAP) for column in columns)

    def fits(columns: list[Column]) -> bool:
        return spare(columns) >= -len(_GAP)

    labels = sum(column.is_key and column.is_label for column in columns)
    room = max(8, min(_WIDEST_LABEL, (width - _ROOM_FOR_FIGURES) // max(1, labels)))
    if fits(columns):
        return [columns]
    keys = [_wrapped(column, room) for column in columns if column.is_key]

    def narrowed(column: Column) -> Column:
        """It may go to the next part, so a word such as `num_envs=8192` need not be cut."""
        words = (word for entry in column.entries for word in entry.text.split())
        needed = 1 + max(map(len, words), default=0) if column.is_label else 0
        return _wrapped(column, max(room, min(needed, spare(keys))))

    others = columns[len(keys) :]
    if fits(wrapped := [*keys, *map(narrowed, others)]):
        return [wrapped]
    keys = [_wrapped(_stacked(column), room) for column in columns if column.is_key]
    parts = [list(keys)]
    for column in map(narrowed, map(_stacked, others)):
        if len(parts[-1]) > len(keys) and not fits([*parts[-1], column]):
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def _widths(column: Column) -> tuple[int, int]:
    """Of its texts, and of its details with the space before them."""
    texts, details, _ = zip(*column.entries, strict=True)
    beside = _widest(details) + 1 if any(details) else 0
    return max(_widest(texts), _widest([column.title]) - beside), beside


def _widest(texts: Iterable[str]) -> int:
    text = "\n".join(texts)
    return max(map(len if text.isascii() else cell_len, text.split("\n")))


def _wrapped(column: Column, room: int) -> Column:
    if column.is_label and _widths(column)[0] > room:
        texts = (textwrap.fill(entry.text, room, subsequent_indent=" ") for entry in column.entries)
        column = column._replace(entries=[Entry(text) for text in texts])
    longest_word = min(room, max(map(len, column.title.split()), default=1))
    length = max(sum(_widths(column._replace(title=""))), longest_word)
    return column._replace(title=textwrap.fill(column.title, length, break_on_hyphens=False))


def _stacked(column: Column) -> Column:
    """The interval goes under its figure, and any remark under that."""
    entries = [
        Entry(f"{text}\n{detail}".replace("] ", "]\n").rstrip(), "", style)
        for text, detail, style in column.entries
    ]
    return column if column.is_label else column._replace(entries=entries)


def _lines(columns: list[Column], styles: Styles) -> Iterator[str]:
    """The titles, a rule and the rows, each of which may take several lines."""
    cells = []
    for column in columns:
        texts, details = _widths(column)
        head = [Entry(column.title), Entry("─" * (texts + details))]
        cells.append([_cell(each, column.is_label, texts + details, 0, styles) for each in head])
        cells[-1] += [
            _cell(each, column.is_label, texts, details, styles) for each in column.entries
        ]
    blanks = [" " * sum(_widths(column)) for column in columns]
    for row in zip(*cells, strict=True):
        for index in range(max(map(len, row))):
            parts = zip(row, blanks, strict=True)
            yield _GAP.join(
                [cell[index] if index < len(cell) else blank for cell, blank in parts]
            ).rstrip()


def _cell(entry: Entry, is_label: bool, texts: int, details: int, styles: Styles) -> list[str]:
    lines = []
    for line in entry.text.split("\n"):
        space, line = " " * (texts - cell_len(line)), _painted(line, entry.style, styles)
        lines.append(line + space if is_label else space + line)
    if details:
        lines[0] += _painted(f" {entry.detail}".ljust(details), "detail", styles)
    return lines

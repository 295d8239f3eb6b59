"""Text tables as spreadsheets save them: any common separator and number style."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envscale.errors import UsageError

MAX_TITLE_ROWS = 100
_SEPARATORS = ",;\t|"
_END = "\ud800"  # No decoded text holds a lone surrogate.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_DIGIT_GROUP = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3}(?!\d))")
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789.,"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


class Sheet(NamedTuple):
    separator: str
    top: list[list[str]]  # any title rows, and then the header
    names: list[str]  # of its columns
    rows: list[tuple[int, list[str]]]  # Each with its line number.


def read_sheet(text: str) -> Sheet:
    """The table under the first row that is a header."""
    for separator in _SEPARATORS:
        rows, top = _rows(text, separator), []
        # Quotes that make no sense under this separator may under the next.
        with contextlib.suppress(UsageError):
            for _, row in itertools.islice(rows, MAX_TITLE_ROWS + 1):
                top.append(row)
                if is_header(row):
                    break
        if top and is_header(top[-1]):
            return Sheet(separator, top, list(map(column_name, top[-1])), list(rows))
    raise UsageError(
        "neither a result file nor a table with the columns 'workers' and 'fps' (or 'seconds') "
        f"in its first {MAX_TITLE_ROWS} rows"
    )


def column_name(title: str) -> str:
    if "." in title.strip("."):  # The dotted name of a setting, a version or a measure.
        return title.casefold() if title.isupper() else title
    return "_".join(re.findall(r"[^\W_]+", title.casefold()))


def is_header(fields: list[str]) -> bool:
    names = set(map(column_name, fields))
    return "workers" in names and not names.isdisjoint(("fps", "seconds"))


def as_text(label: str) -> str:
    """Keep a spreadsheet from running a label as a formula. Reading undoes this."""
    return f"'{label}" if _needs_guard(label) else label


def _needs_guard(label: str) -> bool:
    return label.lstrip("' ").startswith(_FORMULA_STARTS)


def _unguarded(field: str) -> str:
    return field[1:] if field.startswith("'") and _needs_guard(field) else field


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # An open quote swallows the rest of the text, and this last line with it.
    lines = io.StringIO(f"{text}\n{_END}", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise UsageError(f"line {line}: a quote is left open")
            fields = [_unguarded(field.strip().strip("\ufeff\u200b\x1a")) for field in row]
            if any(fields):
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"line {line}: {error}; is a quote left open?") from None


class NumberStyle:
    """Reads 1,234.5 and 1.234,5 alike. What 1,234 means is learnt from the other numbers."""

    def __init__(self, texts: Iterable[str], separator: str) -> None:
        readings = (_readings(text) for text in texts)
        self._marks = {next(iter(found)) for found in readings if len(found) == 1}
        self._separator = separator

    def read(self, text: str) -> float:
        found = _readings(text)
        if not found:
            raise UsageError(f"{text[:40]!r} is not a number")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if len(self._marks) == 1:
            return found[next(iter(self._marks))]
        if not self._marks and self._separator == "," and "," not in text:
            return found["."]  # Plain CSV, as programs write it.
        small, large = sorted(found.values())
        raise UsageError(
            f"{text!r} may mean {small:g} or {large:g}, and the other numbers do not settle it; "
            "save the table without thousands separators, and with two decimals"
        )


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that makes sense of the text."""
    text = _DIGIT_GROUP.sub("", text.translate(_FULL_WIDTH).removeprefix("'"))
    return {
        mark: float(text.replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }

"""A table before it has a format."""

import math
import unicodedata
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

from envscale.study.estimates import Estimate
from envscale.study.notation import Notation, times

Record = dict[str, Any]


class Entry(NamedTuple):
    """One place in a table. `detail` is the smaller print after the text, such as an interval."""

    text: str
    detail: str = ""
    style: str = ""  # "best", "problem", "code" or "detail"

    def adding(self, detail: str) -> "Entry":
        return self._replace(detail=f"{self.detail} {detail}".strip()) if detail else self


ABSENT = Entry("-")


class Column(NamedTuple):
    title: str
    numeric: bool = True


@dataclass
class Section:
    """What a reader sees as one table."""

    title: str
    columns: list[Column]
    rows: list[list[Entry]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rules: set[int] = field(default_factory=set)  # Rows that start a new block.
    keys: int = 1  # How many columns, from the left, say which row it is.

    def start_block(self) -> None:
        if self.rows:
            self.rules.add(len(self.rows))

    def without_empty_columns(self) -> "Section":
        used = [any(entry != ABSENT for entry in column) for column in zip(*self.rows, strict=True)]
        if all(used):
            return self
        rows = [list(compress(row, used)) for row in self.rows]
        columns = list(compress(self.columns, used))
        return replace(self, columns=columns, rows=rows, keys=sum(used[: self.keys]))


@dataclass
class Table:
    """Sections for people, and the same figures unrounded, as flat records, for programs."""

    name: str
    sections: list[Section] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    when_empty: str = "there are no cells"


def with_interval(estimate: Estimate | None, write: Notation = times, style: str = "") -> Entry:
    if estimate is None:
        return ABSENT
    return Entry(write(estimate.value), write.interval(estimate), style)


def estimate_fields(name: str, estimate: Estimate | None) -> Record:
    """An estimate as three fields of a record; what is unknown or unbounded is None."""
    values = estimate or (None, None, None)
    return {
        key: None if value is None or math.isinf(value) else value
        for key, value in zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
    }


def printable(text: str) -> str:
    """On one line, and without the control characters that could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(char)[0] in "CZ" else char for char in text)

"""A table before it has a format, and how figures are written in one."""

import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

from envscale.analysis.estimates import Estimate

Record = dict[str, Any]

_MAX_MARGIN = 0.3  # A wider interval is too lopsided to write with ±.


class Entry(NamedTuple):
    """One place in a table. `detail` is the smaller print after the text, such as a spread."""

    text: str
    detail: str = ""
    style: str = ""  # "best", "problem" or "code"

    def adding(self, detail: str) -> "Entry":
        return self._replace(detail=f"{self.detail} {detail}".strip())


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

    def start_block(self) -> None:
        if self.rows:
            self.rules.add(len(self.rows))

    def without_empty_columns(self) -> "Section":
        used = [any(entry != ABSENT for entry in column) for column in zip(*self.rows, strict=True)]
        if all(used):
            return self
        rows = [list(compress(row, used)) for row in self.rows]
        return replace(self, columns=list(compress(self.columns, used)), rows=rows)


@dataclass
class Table:
    """Sections for people, and the same figures unrounded, as flat records, for programs."""

    name: str
    sections: list[Section] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    when_empty: str = "there are no cells"


def number(value: float) -> str:
    if math.isinf(value):
        return "∞"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < abs(share) < 0.0995 else f"{share:.0%}"


def times(factor: float) -> str:
    if factor >= 1e6:
        return "∞"
    if factor < 0.0995:
        return f"{factor:#.2g}x"
    return f"{factor:.2f}x" if factor < 9.995 else f"{number(factor)}x"


def with_margin(estimate: Estimate, style: str = "") -> Entry:
    margin = estimate.margin
    if margin is not None and margin > _MAX_MARGIN:
        return with_interval(estimate, number, style)
    return Entry(number(estimate.value), "" if margin is None else f"±{percent(margin)}", style)


def with_interval(
    estimate: Estimate, write: Callable[[float], str] = times, style: str = ""
) -> Entry:
    if estimate.low is None or estimate.high is None:
        return Entry(write(estimate.value), "", style)
    low, high = (write(end).removesuffix("x") for end in (estimate.low, estimate.high))
    return Entry(write(estimate.value), f"[{low}, {high}]", style)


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

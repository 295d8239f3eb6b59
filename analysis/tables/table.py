"""A table before it has a format, and the entries that figures make in it."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from envscale.analysis.cell import RUNS, value_text
from envscale.analysis.stats.points import Point, gaps_in, marks_of
from envscale.analysis.stats.series import SHAPE
from envscale.study.estimates import Estimate
from envscale.study.notation import Notation, number, plain, times

Record = dict[str, Any]


class Entry(NamedTuple):
    """A figure in a table. `detail` is the smaller print after it, such as an interval."""

    text: str
    detail: str = ""
    style: str = ""  # "best" or "problem"

    def adding(self, detail: str) -> "Entry":
        return self._replace(detail=f"{self.detail} {detail}".strip()) if detail else self


Value = str | int | Entry | None  # a label, a count, a figure, or nothing


class Column(NamedTuple):
    title: str
    entries: list[Entry]
    is_label: bool  # It is text, and stands to the left.
    is_key: bool  # It says which row it is.


@dataclass
class Section:
    """What a reader sees as one table. Its first `keys` columns say which row it is."""

    title: str
    titles: Sequence[str]
    keys: int = 1
    rows: list[list[Value]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)  # lines to paste, which are never broken

    def columns(self) -> list[Column]:
        """Those that hold anything."""
        columns = []
        for index, values in enumerate(zip(*self.rows, strict=True)):
            if any(values):
                is_label = any(isinstance(value, str) and value for value in values)
                entries = [_entry_of(value) for value in values]
                columns.append(
                    Column(printable(self.titles[index]), entries, is_label, index < self.keys)
                )
        return columns


@dataclass
class Table:
    """Sections for people, and the same figures unrounded, as flat records, for programs."""

    sections: list[Section] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    when_empty: str = "there are no cells"

    def section(self, title: str, titles: Sequence[str], keys: int = 1) -> Section:
        self.sections.append(Section(title, titles, keys))
        return self.sections[-1]


def sections_of(tables: Iterable[Table]) -> Iterator[Section]:
    """Every section, with each note only where it first applies."""
    seen: set[str] = set()
    for table in tables:
        for section in table.sections:
            fresh = [note for note in dict.fromkeys(section.notes) if note not in seen]
            seen.update(fresh)
            yield replace(section, notes=fresh)


def _entry_of(value: Value) -> Entry:
    if isinstance(value, Entry):
        is_plain = value.text.isprintable() and value.detail.isprintable()
        return value if is_plain else Entry(*map(printable, value))
    return Entry("-" if value is None else printable(str(value)))


def printable(text: str) -> str:
    """On one line, and without the control characters that could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(char)[0] in "CZ" else char for char in text)


def figure_title(unit: str) -> str:
    return "seconds" if unit == RUNS else unit


def with_interval(estimate: Estimate, write: Notation, is_best: bool = False) -> Entry:
    return Entry(write(estimate.value), write.interval(estimate), "best" if is_best else "")


def figure_entry(value: float | None, write: Notation, unit: str = "") -> Entry | None:
    return Entry(write(value) + unit) if value else None


def rate_entry(point: Point, among: Sequence[Point] = (), is_best: bool = False) -> Entry:
    """A point's figure or status. If it is the best `among` others, also how many gave none."""
    if not point.ok:
        return with_gaps(Entry(point.status, style="problem"), [point] if point.is_pooled else [])
    entry = with_interval(point.figure, plain if point.unit == RUNS else number, is_best)
    return with_count(entry.adding(marks_of([point])), point, among)


def with_count(entry: Entry, point: Point, among: Sequence[Point] = ()) -> Entry:
    """With the point's n if it is pooled, and how many cells gave no figure."""
    if point.is_pooled:
        entry = entry.adding(f"n={len(point.samples)}")
    return with_gaps(entry, among or [point])


def with_gaps(entry: Entry, points: Iterable[Point]) -> Entry:
    if not (gaps := gaps_in(points)):
        return entry
    counts = Counter(cell.status for cell in gaps)
    return entry.adding(f"({', '.join(f'{count} {status}' for status, count in counts.items())})")


def ratio_entry(
    ratio: Estimate | None, sides: Iterable[Point | None], write: Notation = times
) -> Entry | None:
    return with_interval(ratio, write).adding(marks_of(sides)) if ratio else None


def shape_entry(point: Point) -> Entry | None:
    """The number of envs, and after a slash the batch where that is smaller."""
    envs, batch = map(point.settings.get, SHAPE)
    if envs is None:
        return None
    return Entry(value_text(envs) + ("" if batch in (None, envs) else f"/{value_text(batch)}"))


def estimate_fields(name: str, estimate: Estimate | None) -> Record:
    """An estimate as three fields of a record; what is unknown or unbounded is None."""
    values = estimate or (None, None, None)
    return {
        key: None if value is None or math.isinf(value) else value
        for key, value in zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
    }

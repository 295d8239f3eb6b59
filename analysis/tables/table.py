"""A table before it has a format: sections of rows, each with entries and a record."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from envscale.analysis.stats.points import Point, Ratio, gaps_in, marks_of
from envscale.analysis.stats.series import Series
from envscale.analysis.tables.notes import notes_on, pairing_notes
from envscale.study.estimates import Estimate
from envscale.study.notation import Notation, times

Record = dict[str, Any]


class Entry(NamedTuple):
    """A figure in a table. `detail` is the smaller print after it, such as an interval."""

    text: str
    detail: str = ""
    style: str = ""  # "best" or "problem"

    @classmethod
    def of(cls, estimate: Estimate, write: Notation, is_best: bool = False) -> "Entry":
        return cls(write(estimate.value), write.interval(estimate), "best" if is_best else "")

    @classmethod
    def of_rate(cls, point: Point, among: Sequence[Point] = (), is_best: bool = False) -> "Entry":
        """Its figure or status. If it is the best `among` others, also how many gave none."""
        if not point.ok:
            return cls(point.status, style="problem").with_gaps([point] if point.is_pooled else [])
        return cls.of(point.figure, point.notation, is_best).with_marks(point, among)

    def adding(self, detail: str) -> "Entry":
        return self._replace(detail=f"{self.detail} {detail}".strip()) if detail else self

    def with_marks(self, point: Point, among: Sequence[Point] = ()) -> "Entry":
        """And with the point's n if it is pooled, and how many cells gave no figure."""
        count = f"n={len(point.samples)}" if point.is_pooled else ""
        return self.adding(marks_of([point])).adding(count).with_gaps(among or [point])

    def with_gaps(self, points: Iterable[Point]) -> "Entry":
        statuses = Counter(cell.status for cell in gaps_in(points))
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        return self.adding(f"({counts})" if counts else "")


@dataclass
class Row:
    """Entries for people, by the titles of their columns, and unrounded fields for programs.

    A row without entries is not shown, and one without fields has no record.
    """

    entries: dict[str, Any]  # a label, a count, an Entry, or None for a dash
    fields: Record = field(default_factory=dict)
    ratios: dict[str, Ratio] = field(default_factory=dict)  # by their names in the record

    def add_ratio(self, title: str, name: str, ratio: Ratio, write: Notation = times) -> None:
        self.ratios[name] = ratio
        self.entries[title] = ratio.estimate and Entry.of(ratio.estimate, write).adding(ratio.marks)

    def record(self) -> Record:
        record = dict(self.fields)
        for name, ratio in self.ratios.items():
            record |= estimate_fields(name, ratio.estimate)
        return record


class PointRow(Row):
    """Its record starts with the point's. Unless given others, its entries start with its name."""

    def __init__(self, series: Series, point: Point, **entries: Any) -> None:
        super().__init__(entries if "method" in entries else {"method": series.label, **entries})
        self.series, self.point = series, point

    def add_rate(self, among: Sequence[Point] = (), is_best: bool = False) -> None:
        self.entries[self.series.quantity] = Entry.of_rate(self.point, among, is_best)

    def record(self) -> Record:
        marks = marks_of([self.point, *(ratio.baseline for ratio in self.ratios.values())])
        return self.point.record() | self.series.keys() | {"marks": marks} | super().record()


class Column(NamedTuple):
    title: str
    entries: list[Entry]
    is_label: bool  # It is text, and stands to the left.
    is_key: bool  # It says which row it is.


@dataclass
class Section:
    """What a reader sees as one table. Its first `keys` columns say which row it is."""

    title: str
    rows: Sequence[Row]
    notes: list[str] = field(default_factory=list)
    keys: int = 1
    code: Sequence[str] = ()  # lines to paste, which are never broken

    def explained(self, series: Sequence[Series], ratio: str = "") -> "Section":
        """With the notes on these series, and on how the ratios of that name were measured."""
        ratios = [row.ratios[ratio] for row in self.rows if ratio in row.ratios]
        return replace(self, notes=self.notes + pairing_notes(ratios) + notes_on(series))

    def columns(self) -> list[Column]:
        """Those that hold anything."""
        shown = [row.entries for row in self.rows if row.entries]
        columns = []
        for index, title in enumerate(dict.fromkeys(title for row in shown for title in row)):
            if any(values := [row.get(title, "") for row in shown]):
                is_label = any(isinstance(value, str) and value for value in values)
                entries = list(map(_entry_of, values))
                columns.append(Column(printable(title), entries, is_label, index < self.keys))
        return columns


Table = list[Section]


def records_of(table: Table) -> list[Record]:
    return [record for section in table for row in section.rows if (record := row.record())]


def sections_of(tables: Iterable[Table]) -> Iterator[Section]:
    """Every section, with each note only where it first applies."""
    seen: set[str] = set()
    for section in (section for table in tables for section in table):
        fresh = [note for note in dict.fromkeys(section.notes) if note not in seen]
        seen.update(fresh)
        yield replace(section, notes=fresh)


def estimate_fields(name: str, estimate: Estimate | None) -> Record:
    """An estimate as three fields of a record; what is unknown or unbounded is None."""
    values = (
        None if value and math.isinf(value) else value for value in estimate or (None, None, None)
    )
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def printable(text: str) -> str:
    """On one line, and without the control characters that could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(char)[0] in "CZ" else char for char in text)


def _entry_of(value: object) -> Entry:
    if isinstance(value, Entry):
        return Entry(*map(printable, value))
    return Entry("-" if value is None else printable(str(value)))

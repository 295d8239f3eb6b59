"""Cells from a CSV table: a user's own figures, or what `--table cells` wrote."""

import math
import re
import statistics
import typing
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from envscale.analysis.cell import (
    FIGURES,
    FRAMES,
    HOUR,
    RUNS,
    SYSTEM_SOFTWARE,
    Cell,
    Status,
    digest_of,
    typed_value,
)
from envscale.analysis.reading.spreadsheet import NumberStyle, column_name, is_header, read_sheet
from envscale.errors import UsageError
from envscale.system.text import decode

MAX_BYTES = 100 * 2**20
MAX_WORKERS = 10**9
NO_SET = "none"  # in the column `sets`, for a repeat that took no turns
# In a row of ours that `--table cells` wrote, these are facts; in any other, a user's settings.
OWN_COLUMNS = {"sets", "whole_windows", "precision", "job", "pause", "node_cores", "code", *FIGURES}
OWN_COLUMNS |= {"git_commit", "git_dirty", "kernel", "untracked", "shared", *SYSTEM_SOFTWARE}

_LABELS = ("hardware", "env", "method")
_ORIGINS = ("credit", "cpu_model", "machine", "host", "study")
_TEXTS = ("unit", "reason", "caveat", "unsettled", *_ORIGINS)
_STATUSES = typing.get_args(Status)
_NUMBERS = ("workers", "fps", "seconds", "samples", "frame_skip", "earlier_attempts")
_DERIVED = ("fps_low", "fps_high", "steps_per_second", "spread", "repeats", "left_out")
_NOTES = ("", "note", "notes", "comment", "comments", "source")
_NOT_SETTINGS = {*_LABELS, *_TEXTS, *_NUMBERS, *_DERIVED, *_NOTES, "status", "approximate", "date"}
_COUNTERS = ("repeat", "run", "trial")  # They number repeats if they hold only whole numbers.
_NO_FIGURE = ("", "/", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # Not a spreadsheet's error, such as #DIV/0!
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|average|mean):*", re.IGNORECASE)
_UNITS = {
    "fps": re.compile(r"fps|hz|(frames?|f|1) ?(/|per) ?s(ec|econd)?", re.IGNORECASE),
    "seconds": re.compile(r"s|secs?|seconds?", re.IGNORECASE),
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx, .ods and .xls files start.

Fields = dict[str, str]


class _Row(NamedTuple):
    line: int
    fields: Fields
    cell: Cell


def read_csv(path: Path, data: bytes) -> tuple[list[Cell], list[str]]:
    """Its cells, and notices. Raises UsageError, naming the line, rather than guess at a figure."""
    try:
        if len(data) > MAX_BYTES:
            raise UsageError(f"larger than the {MAX_BYTES // 2**20} MB that a table may have")
        if data.startswith(_WORKBOOKS):
            raise UsageError("neither a result file nor text; save a spreadsheet as CSV in UTF-8")
        table = _Table(path, decode(data))
        return table.cells(), table.notices
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


class _Table:
    """The measurements of a sheet, and what its rows say of each other."""

    def __init__(self, path: Path, text: str) -> None:
        sheet = read_sheet(text)
        self.path, self.digest = path, digest_of(text)
        self.separator, self.names = sheet.separator, sheet.names
        self.notices: list[str] = []
        if repeated := [name for name, count in Counter(self.names).items() if name and count > 1]:
            raise UsageError(f"two columns are both read as {repeated[0]!r}; rename or remove one")
        self.figure = "fps" if "fps" in self.names else "seconds"
        self.rows = {
            line: dict(zip(self.names, fields, strict=False))
            for line, fields in sheet.rows
            if self._is_measurement(line, fields)
        }
        if not self.rows:
            raise UsageError("the table has no rows")
        rows = self.rows.values()
        self.numbers = NumberStyle((row[self.figure] for row in rows), sheet.separator)
        self.counters = [n for n in _COUNTERS if all(_is_index(row.get(n, "")) for row in rows)]
        self.spellings: dict[tuple[str, str], str] = {}

    def cells(self) -> list[Cell]:
        """Rows with the same labels and settings are repeats of one."""
        alike: dict[str, list[_Row]] = {}
        for line, fields in self.rows.items():
            try:
                cell = self._cell(fields)
            except ValueError as error:
                raise UsageError(f"line {line}: {error}") from None
            all_but_figures = repr(vars(cell) | {"samples": (), "measures": sorted(cell.measures)})
            alike.setdefault(all_but_figures, []).append(_Row(line, fields, cell))
        if len(alike) < len(self.rows):
            notice = "rows with the same settings are taken as repeats of one cell"
            self.notices.append(f"{self.path}: {notice}")
        return [self._joined(rows) for rows in alike.values()]

    def _is_measurement(self, line: int, fields: list[str]) -> bool:
        if is_header(fields):
            if list(filter(None, map(column_name, fields))) != list(filter(None, self.names)):
                raise UsageError(f"line {line}: a second table with other columns; save it apart")
            return False
        if self._is_remark(line, fields):
            self.notices.append(f"{self.path}: line {line} is no measurement, and was skipped")
            return False
        after = self.names.index(self.figure) + 1
        if any(fields[len(self.names) :]) or len(fields) < after:
            raise UsageError(
                f"line {line} has {len(fields)} fields and the header {len(self.names)}; "
                f"a value that holds {self.separator!r} needs quotes"
            )
        # An unquoted 4745,54 spills into the empty column that spreadsheets often add.
        has_spare = self.separator == "," and after < min(len(fields), len(self.names))
        if has_spare and not self.names[after] and fields[after][:1].isdigit():
            raise UsageError(
                f"line {line} has a value under no heading, right after {self.figure}; "
                "a number that holds ',' needs quotes, and a column needs a heading"
            )
        return True

    def _is_remark(self, line: int, fields: list[str]) -> bool:
        """A comment, a footer, a total or a row of units. One that may be none is refused."""
        row = dict(zip(self.names, fields, strict=False))
        filled = [field for field in fields if field]
        numeric = {n for n in ("workers", "fps", "seconds") if row.get(n, "")[:1].isdigit()}
        if filled[0] == "#" or filled[0].startswith("# "):
            return True
        if _COMMENT.match(filled[0]) or _TOTALS.fullmatch(filled[0]):
            has_labels = all(row.get(name) for name in _LABELS if name in self.names)
            if has_labels and numeric >= {"workers", self.figure}:
                raise UsageError(
                    f"line {line}: {filled[0][:40]!r} may name a measurement, or mark a total or a "
                    "comment; give it another name, or delete the row"
                )
            return True
        if numeric or (
            len(filled) > 1 and row.get("workers") and re.search(r"\d", "".join(filled))
        ):
            return False
        unit = row.get(self.figure, "").strip("()[] ")
        if unit.casefold() not in _NO_FIGURE and not _UNITS[self.figure].fullmatch(unit):
            raise UsageError(
                f"line {line}: {unit[:40]!r} stands under {self.figure}, and is neither a number "
                "nor its unit; convert the figures if they are in another, and delete the row"
            )
        return True

    def _cell(self, row: Fields) -> Cell:
        samples = self._samples(row)
        facts: dict[str, Any] = {name: self._label(row, name) for name in _LABELS}
        status = row.get("status", "").casefold() or ("ok" if samples else "missing")
        facts |= {"status": status, "unit": FRAMES if self.figure == "fps" else RUNS}
        if status not in _STATUSES:
            raise UsageError(f"status {status[:40]!r} is none of {', '.join(_STATUSES)}")
        if status == "ok" and not samples:
            raise UsageError(f"the status is ok, but there is no {self.figure}")
        if status != "ok":
            facts["reason"] = f"{self.path.name} has no figure for it"
        facts |= {name: row[name] for name in _TEXTS if row.get(name)}
        ignored = _NOT_SETTINGS.union(self.counters)
        others = {name: text for name, text in row.items() if text and name not in ignored}
        if "sets" in row and row.get("env.id"):
            facts |= _take_own_facts(others, len(samples))
        versions, measures = _take(others, "version."), _take(others, "measure.")
        _take(others, "left_out.")
        return Cell(
            workers=self._count(row, "workers"),
            samples=samples,
            frame_skip=self._count(row, "frame_skip") if row.get("frame_skip") else None,
            settings={name: _typed(text) for name, text in others.items()},
            versions=versions,
            measures={name: (self.numbers.read(text),) for name, text in measures.items()},
            approximate=row.get("approximate", "").casefold() in ("true", "yes", "1"),
            earlier_attempts=int(row.get("earlier_attempts") or 0),
            source=str(self.path),
            study_id=digest_of(f"{self.digest} {row.get('study', '')}"),
            **facts,
        )

    def _label(self, row: Fields, name: str) -> str:
        """Labels that differ only in letter case or spacing are one, spelled as it first was."""
        defaults = {"hardware": "unnamed machine", "env": "unnamed env", "method": self.path.stem}
        label = " ".join(row.get(name, defaults[name]).split())
        if not label:
            raise UsageError(f"no {name}; fill it in on every row (merged cells leave it empty)")
        if name == "method" and re.fullmatch(r"\w+", label):
            label = label.lower()
        return self.spellings.setdefault((name, normalize("NFKC", label).casefold()), label)

    def _samples(self, row: Fields) -> tuple[float, ...]:
        text = row[self.figure]
        if text.casefold() in _NO_FIGURE:
            return ()
        value = self.numbers.read(text)
        if not 1e-30 < value < 1e30:
            raise UsageError(
                f"{self.figure} is {text!r}; give a positive figure, or leave it empty"
            )
        if self.figure == "seconds":
            return (HOUR / value,)
        if len(texts := row.get("samples", "").split()) < 2:
            return (value,)
        try:
            samples = tuple(map(float, texts))
        except ValueError:
            samples = (math.nan,)
        if not all(1e-30 < sample < 1e30 for sample in samples):
            raise UsageError("samples must be positive numbers like 4745.54, with spaces between")
        if not math.isclose(statistics.median(samples), value, rel_tol=1e-3, abs_tol=0.5):
            raise UsageError(
                "fps is not the median of the samples; correct it, or empty the samples"
            )
        return samples

    def _count(self, row: Fields, name: str) -> int:
        text = row.get(name, "")
        # Nobody has 1.024 workers, so there the mark can only separate thousands.
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}[.,](?!000)\d{3}", text)
        try:
            value = self.numbers.read(re.sub(r"[.,]", "", text) if is_grouped else text)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        if not (1 <= value <= MAX_WORKERS and value.is_integer()):
            raise UsageError(f"{name} is {text!r}, not a whole number from 1 to {MAX_WORKERS:,}")
        return int(value)

    def _joined(self, rows: list[_Row]) -> Cell:
        is_numbered = any(row.fields.get(name) for row in rows for name in self.counters)
        if not is_numbered and "samples" not in rows[0].fields:
            _check_notes(rows)
        cell = rows[0].cell
        cell.samples = tuple(sample for row in rows for sample in row.cell.samples)
        for name in cell.measures:
            cell.measures[name] = tuple(value for row in rows for value in row.cell.measures[name])
        return cell


def _is_index(text: str) -> bool:
    return not text or text.isdecimal()


def _take_own_facts(fields: Fields, repeats: int) -> dict[str, Any]:
    own = {name: fields.pop(name, "") for name in OWN_COLUMNS}
    if _typed(own["pause"] or "0"):
        fields["pause"] = own["pause"]
    sets = tuple("" if name == NO_SET else name for name in own["sets"].split())
    precision = _typed(own["precision"])
    return {
        **{name: own[name] for name in ("whole_windows", "job", "code")},
        "sets": sets if len(sets) == repeats else (),
        "precision": precision if isinstance(precision, float) else 0.0,
        "software": {name: own[name] for name in (*SYSTEM_SOFTWARE, "untracked")},
        "node_cores": int(own["node_cores"]) if own["node_cores"].isdecimal() else 0,
    }


def _take(fields: Fields, prefix: str) -> Fields:
    names = [name for name in fields if name.startswith(prefix)]
    return {name.removeprefix(prefix): fields.pop(name) for name in names}


def _typed(text: str) -> Any:
    """A spreadsheet writes TRUE, and 1E-05."""
    value = typed_value(text.lower())
    return typed_value(text) if isinstance(value, str | list | dict) else value


def _check_notes(rows: list[_Row]) -> None:
    """A note may be all that says what a row measured."""
    for name in _NOTES:
        notes = [row.fields.get(name, "") for row in rows]
        if not name and all(map(_is_index, notes)):  # The index that pandas writes.
            continue
        for row, note in zip(rows, notes, strict=True):
            if note != notes[0]:
                raise UsageError(
                    f"line {row.line} differs from line {rows[0].line} only in "
                    f"{name or 'a column without a heading'}; if they are repeats, number them in "
                    "a column 'repeat', and if not, give that column another heading"
                )

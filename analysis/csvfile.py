"""Cells from a CSV table: a user's own figures, or what `--table cells` wrote."""

import math
import re
import statistics
import typing
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from envscale.analysis.cell import (
    FRAMES,
    HOUR,
    RUNS,
    SOFTWARE,
    Cell,
    Status,
    digest_of,
    typed_value,
)
from envscale.analysis.identity import SYSTEM_SOFTWARE, grouped
from envscale.analysis.spreadsheet import MAX_TITLE_ROWS, NumberStyle, Sheet, read_sheet
from envscale.errors import UsageError
from envscale.system.text import decode

MAX_BYTES = 100 * 2**20
MAX_WORKERS = 10**9
NO_SET = "none"  # in the column `sets`, for a repeat that took no turns

_ALIASES = {
    "num_workers": "workers",
    "threads": "workers",
    "environment": "env",
    "frames_s": "fps",
    "frames_per_second": "fps",
    "time_s": "seconds",
}
_LABELS = ("hardware", "env", "method")
_FACTS = {"unit", "reason", "caveat", "unsettled", "credit"}
_FACTS |= {"cpu_model", "machine", "host", "study"}
_FIGURES = ("workers", "fps", "seconds", "samples", "frame_skip", "earlier_attempts")
_READ = {*_LABELS, *_FACTS, *_FIGURES, "status"}
_DERIVED = ("fps_low", "fps_high", "steps_per_second", "spread", "repeats", "left_out")
_COUNTERS = ("repeat", "run", "trial")  # They number repeats if they hold only whole numbers.
_NOTES = ("", "note", "notes", "comment", "comments", "source")
_NOT_SETTINGS = {*_READ, *_DERIVED, *_NOTES, "approximate", "date"}
# In a row of ours that `--table cells` wrote, these are facts; in any other, a user's settings.
OWN_COLUMNS = {"sets", "whole_windows", "precision", "job", "pause", "node_cores"}
OWN_COLUMNS |= {"busy_cpus", "peak_memory_bytes", "watts", "code", *SOFTWARE}
_NO_FIGURE = ("", "/", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # Not a spreadsheet's error, such as #DIV/0!
_TOTALS = re.compile(r"(grand |sub)?totals?\b|sum\b|average\b|mean\b", re.IGNORECASE)
_UNITS = {
    "fps": re.compile(r"fps|hz|(frames?|f|1) ?(/|per) ?s(ec|econd)?", re.IGNORECASE),
    "seconds": re.compile(r"s|secs?|seconds?", re.IGNORECASE),
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx, .ods and .xls files start.

Row = dict[str, str]


@dataclass(frozen=True)
class CsvCells:
    cells: list[Cell]
    notices: list[str]


@dataclass(frozen=True)
class _Row:
    line: int
    fields: Row
    cell: Cell


def read_csv(path: Path, data: bytes) -> CsvCells:
    """Raises UsageError, naming the file and the line, rather than guess at a figure."""
    try:
        if len(data) > MAX_BYTES:
            raise UsageError(f"larger than the {MAX_BYTES // 2**20} MB that a table may have")
        if data.startswith(_WORKBOOKS):
            raise UsageError("neither a result file nor text; save a spreadsheet as CSV in UTF-8")
        text = decode(data)
        sheet = read_sheet(text, _is_header)
        if sheet is None:
            raise UsageError(
                "neither a result file nor a table with the columns 'workers' and 'fps' (or "
                f"'seconds') in its first {MAX_TITLE_ROWS} rows"
            )
        table = _cells_of(sheet, path)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    digest = digest_of(text)
    for study, cells in grouped(table.cells, lambda cell: cell.study).items():
        study_id = digest_of(f"{digest} {study}")
        for cell in cells:
            cell.study_id = study_id
    return table


def _column_name(title: str) -> str:
    if "." in title.strip("."):  # The dotted name of a setting, a version or a measure.
        return title.casefold() if title.isupper() else title
    name = "_".join(re.findall(r"[^\W_]+", title.casefold()))
    return _ALIASES.get(name, name)


def _is_header(fields: list[str]) -> bool:
    names = set(map(_column_name, fields))
    return "workers" in names and not names.isdisjoint(("fps", "seconds"))


def _cells_of(sheet: Sheet, path: Path) -> CsvCells:
    names = [_column_name(title) for title in sheet.header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UsageError(f"two columns are both read as {repeated[0]!r}; rename or remove one")
    figure = "fps" if "fps" in names else "seconds"
    rows, notices = [], []
    for line, fields in sheet.rows:
        if _is_header(fields):
            if [name for name in map(_column_name, fields) if name] != [n for n in names if n]:
                raise UsageError(f"line {line}: a second table with other columns; save it apart")
        elif _is_remark(line, fields, names, figure):
            notices.append(f"{path}: line {line} is no measurement, and was skipped")
        elif any(fields[len(names) :]) or len(fields) <= names.index(figure):
            raise UsageError(
                f"line {line} has {len(fields)} fields and the header {len(names)}; "
                f"a value that holds {sheet.separator!r} needs quotes"
            )
        elif _has_split_number(names, fields, names.index(figure), sheet.separator):
            raise UsageError(
                f"line {line} has a value under no heading, right after {figure}; "
                "a number that holds ',' needs quotes, and a column needs a heading"
            )
        else:
            rows.append((line, dict(zip(names, fields, strict=False))))
    if not rows:
        raise UsageError("the table has no rows")
    numbers = NumberStyle((row[figure] for _, row in rows), sheet.separator)
    spellings: dict[tuple[str, str], str] = {}
    counters = [name for name in _COUNTERS if all(_is_index(row.get(name, "")) for _, row in rows)]
    ignored = {*_NOT_SETTINGS, *counters}
    read = []
    for line, row in rows:
        try:
            cell = _cell(row, figure, numbers, _labels(row, path, spellings), ignored, path)
        except ValueError as error:
            raise UsageError(f"line {line}: {error}") from None
        read.append(_Row(line, row, cell))
    joined = [_joined(alike, counters) for alike in grouped(read, _all_but_figures).values()]
    if len(joined) < len(read):
        notices.append(f"{path}: rows with the same settings are taken as repeats of one cell")
    return CsvCells(joined, notices)


def _has_split_number(names: list[str], fields: list[str], figure: int, separator: str) -> bool:
    """An unquoted 4745,54 spills into the empty column that spreadsheets often add."""
    following = list(zip(names, fields, strict=False))[figure + 1 : figure + 2]
    return separator == "," and any(not name and field[:1].isdigit() for name, field in following)


def _is_index(text: str) -> bool:
    return not text or text.isdecimal()


def _is_remark(line: int, fields: list[str], names: list[str], figure: str) -> bool:
    """A comment, a footer, a total or a row of units. One that may be a measurement is refused."""
    row = dict(zip(names, fields, strict=False))
    filled = [field for field in fields if field]
    first = filled[0]
    if first == "#" or first.startswith("# "):
        return True
    if _COMMENT.match(first) or _TOTALS.fullmatch(first.rstrip(":")):
        has_labels = all(row.get(name) for name in _LABELS if name in names)
        if has_labels and all(row.get(name, "")[:1].isdigit() for name in ("workers", figure)):
            raise UsageError(
                f"line {line}: {first[:40]!r} may name a measurement, or mark a total or a "
                "comment; give it another name, or delete the row"
            )
        return True
    has_figure = any(row.get(name, "")[:1].isdigit() for name in ("workers", "fps", "seconds"))
    has_digit = any(map(str.isdigit, "".join(filled)))
    if has_figure or (len(filled) > 1 and row.get("workers") and has_digit):
        return False
    unit = row.get(figure, "").strip("()[] ")
    if unit.casefold() not in _NO_FIGURE and not _UNITS[figure].fullmatch(unit):
        raise UsageError(
            f"line {line}: {unit[:40]!r} stands under {figure}, and is neither a number nor its "
            f"unit; convert the figures to {figure} if they are not, and delete the row"
        )
    return True


def _labels(row: Row, path: Path, spellings: dict[tuple[str, str], str]) -> list[str]:
    """Labels that differ only in letter case or spacing are one, spelled as it first was."""
    defaults = {"hardware": "unnamed machine", "env": "unnamed env", "method": path.stem}
    labels = []
    for name in _LABELS:
        label = " ".join(row.get(name, defaults[name]).split())
        if not label:
            raise UsageError(f"no {name}; fill it in on every row (merged cells leave it empty)")
        if name == "method" and re.fullmatch(r"\w+", label):
            label = label.lower()
        labels.append(spellings.setdefault((name, normalize("NFKC", label).casefold()), label))
    return labels


def _cell(
    row: Row, figure: str, numbers: NumberStyle, labels: list[str], ignored: set[str], path: Path
) -> Cell:
    samples = _samples(row, figure, numbers)
    facts = {name: row[name] for name in _FACTS if row.get(name)}
    status = row.get("status", "").casefold() or ("ok" if samples else "missing")
    if status not in typing.get_args(Status):
        raise UsageError(f"status {status[:40]!r} is none of {', '.join(typing.get_args(Status))}")
    if status == "ok" and not samples:
        raise UsageError(f"the status is ok, but there is no {figure}")
    if status != "ok":
        facts.setdefault("reason", f"{path.name} has no figure for it")
    facts.setdefault("unit", FRAMES if figure == "fps" else RUNS)
    others = {name: text for name, text in row.items() if text and name not in ignored}
    own = _own_facts(others, len(samples)) if "sets" in row and row.get("env.id") else {}
    versions, measures = _take(others, "version."), _take(others, "measure.")
    _take(others, "left_out.")
    hardware, env, method = labels
    return Cell(
        hardware,
        env,
        method,
        workers=_count(row, "workers", numbers),
        status=typing.cast(Status, status),
        samples=samples,
        frame_skip=_count(row, "frame_skip", numbers) if row.get("frame_skip") else None,
        settings={name: _typed(text) for name, text in others.items()},
        versions=versions,
        measures={name: (numbers.read(text),) for name, text in measures.items()},
        approximate=row.get("approximate", "").casefold() in ("true", "yes", "1"),
        earlier_attempts=int(row.get("earlier_attempts") or 0),
        source=str(path),
        **typing.cast(dict[str, Any], facts | own),
    )


def _own_facts(others: Row, repeats: int) -> dict[str, Any]:
    """Takes them out of `others`."""
    own = {name: others.pop(name, "") for name in OWN_COLUMNS}
    if _typed(own["pause"] or "0"):
        others["pause"] = own["pause"]
    sets = tuple("" if name == NO_SET else name for name in own["sets"].split())
    precision = _typed(own["precision"])
    return {
        "sets": sets if len(sets) == repeats else (),
        "whole_windows": own["whole_windows"],
        "precision": precision if isinstance(precision, float) else 0.0,
        "job": own["job"],
        "code": own["code"],
        "software": {name: own[name] for name in (*SYSTEM_SOFTWARE, "untracked")},
        "node_cores": int(own["node_cores"]) if own["node_cores"].isdecimal() else 0,
    }


def _samples(row: Row, figure: str, numbers: NumberStyle) -> tuple[float, ...]:
    if row[figure].casefold() in _NO_FIGURE:
        return ()
    value = numbers.read(row[figure])
    if not 1e-30 < value < 1e30:
        raise UsageError(f"{figure} is {row[figure]!r}; give a positive figure, or leave it empty")
    if figure == "seconds":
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
        raise UsageError("fps is not the median of the samples; correct it, or empty the samples")
    return samples


def _count(row: Row, name: str, numbers: NumberStyle) -> int:
    text = row.get(name, "")
    # Nobody has 1.024 workers, so there the mark can only separate thousands.
    grouped = re.fullmatch(r"[1-9]\d{0,2}[.,](?!000)\d{3}", text)
    try:
        value = float(re.sub(r"[.,]", "", text)) if grouped else numbers.read(text)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    if not (1 <= value <= MAX_WORKERS and value.is_integer()):
        raise UsageError(f"{name} is {text!r}, not a whole number from 1 to {MAX_WORKERS:,}")
    return int(value)


def _take(fields: Row, prefix: str) -> Row:
    names = [name for name in fields if name.startswith(prefix)]
    return {name.removeprefix(prefix): fields.pop(name) for name in names}


def _typed(text: str) -> Any:
    """A spreadsheet writes TRUE, and 1E-05."""
    value = typed_value(text.lower())
    return typed_value(text) if isinstance(value, str | list | dict) else value


def _all_but_figures(row: _Row) -> str:
    return repr(vars(row.cell) | {"samples": None, "measures": sorted(row.cell.measures)})


def _joined(rows: list[_Row], counters: list[str]) -> Cell:
    """Rows with the same labels and settings, as repeats."""
    is_numbered = any(row.fields.get(name) for row in rows for name in counters)
    if not is_numbered and "samples" not in rows[0].fields:
        _check_notes(rows)
    cell = rows[0].cell
    cell.samples = tuple(sample for row in rows for sample in row.cell.samples)
    for name in cell.measures:
        cell.measures[name] = tuple(value for row in rows for value in row.cell.measures[name])
    return cell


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

"""The DataFrame that feeds every table: a row per repeat, and one for a cell that has no figure.

A row has the numbers `cell` and `repeat`, the cell's fields and FIGURES, and those PER_REPEAT.
Columns hold Python's own objects, since 1, 1.0 and True are three settings.
"""

import fnmatch
import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from envscale.analysis.cell import FIGURES, FRAMES, STEPS, Cell, value_text
from envscale.errors import UsageError, unknown_name
from envscale.study.notation import listed
from envscale.study.units import seconds_with_units

Row = Any  # of `cells_of`, as a named tuple

PER_REPEAT = ["rate", "set_id", "measures"]
_NOT_COLUMNS = ("samples", "sets", "measures", "unwritten", "figures")
_AXES = ("hardware", "env", "method", "workers", "status")
_CONDITION = re.compile(r"\s*([^=!<>\s]+)\s*(!=|<=|>=|=|<|>)\s*(.+)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def frame_of(cells: Sequence[Cell]) -> pd.DataFrame:
    if not cells:
        raise UsageError("no results to read")
    rows = [(number, *row) for number, cell in enumerate(cells) for row in _repeats(cell)]
    repeats = pd.DataFrame(rows, columns=["cell", "repeat", *PER_REPEAT], dtype=object)
    facts = pd.DataFrame(map(_facts, cells), dtype=object).astype({"ok": bool})
    return repeats.astype({"cell": int, "repeat": int, "rate": float}).join(facts, on="cell")


def _facts(cell: Cell) -> dict[str, Any]:
    is_ours = "env.id" in cell.settings  # measured by envscale, and not a row of someone's table
    return {
        **{name: value for name, value in vars(cell).items() if name not in _NOT_COLUMNS},
        **{name: cell.figures.get(name) for name in FIGURES},
        "ok": cell.status == "ok",
        "is_ours": is_ours,
        "is_command": is_ours and "command" in cell.settings,
        "mark": " ≈" if cell.approximate else " †" if cell.caveat else "",
        "study_id": cell.study_id or cell.study or cell.source,
        "kept_apart": "",  # its study's label, where it is not known to be like the others
        "pooled_over": "",  # the settings that it had, of those that are taken as repeats
    }


def _repeats(cell: Cell) -> Iterator[tuple[int, float, str, dict[str, float] | None]]:
    """A measure is absent where the repeat did not write it. A CSV row has one value of each for
    all its repeats, so those after the first have None.
    """
    for repeat, rate in enumerate(cell.samples or [math.nan]):
        set_id = cell.sets[repeat] if repeat < len(cell.sets) else ""
        if not cell.measures:
            yield repeat, rate, set_id, {}
            continue
        known = {name: each[repeat] for name, each in cell.measures.items() if repeat < len(each)}
        unwritten = {key for key, gaps in cell.unwritten.items() if any(gaps[repeat : repeat + 1])}
        written = {name: value for name, value in known.items() if name not in unwritten}
        yield repeat, rate, set_id, written if known else None


def cells_of(frame: pd.DataFrame) -> pd.DataFrame:
    """A row per cell, indexed by its number. Each column PER_REPEAT holds a list."""
    is_first = frame["repeat"] == 0
    spans = list(itertools.pairwise([*np.flatnonzero(is_first), len(frame)]))
    cells = frame[is_first].drop(columns="repeat").set_index("cell")
    for column in PER_REPEAT:
        values = frame[column].tolist()
        cells[column] = pd.Series([values[a:b] for a, b in spans], cells.index, dtype=object)
    return cells


def rows_of(frame: pd.DataFrame) -> Iterator[Row]:
    return frame.itertuples(index=False)


def in_steps(frame: pd.DataFrame) -> pd.DataFrame:
    """Rates in env steps. A table that gives no frame skip stays in frames."""
    skip = frame["frame_skip"].astype(float)
    converted = (frame["unit"] == FRAMES) & ((skip > 0) | ~frame["ok"])
    rate = frame["rate"].mask(converted, frame["rate"] / skip)
    return frame.assign(rate=rate, unit=frame["unit"].mask(converted, STEPS))


def axes_of(cell: Row) -> dict[str, Any]:
    """All that can be filtered or grouped by."""
    return {
        **{name: getattr(cell, name) for name in _AXES},
        "pause": 0,
        "code": cell.code,
        **cell.settings,
        **cell.software,
        "host": cell.host,
        "study": cell.study,
        **{f"version.{package}": version for package, version in cell.versions.items()},
    }


def check_axis(frame: pd.DataFrame, key: str) -> None:
    if not any(key in axes_of(cell) for cell in rows_of(frame)):
        known = {name for cell in rows_of(cells_of(frame)) for name in axes_of(cell)}
        raise UsageError(unknown_name("axis", key, sorted(known)))


def check_poolable(frame: pd.DataFrame, key: str) -> None:
    check_axis(frame, key)
    is_setting = key in ("code", "study") or any(key in each for each in frame["settings"])
    if key in ("pause", "nodes", "concurrent") or not is_setting:
        raise UsageError(
            f"--pool {key}: only a setting, such as seed, or code or study can be taken as repeats"
        )


def select(frame: pd.DataFrame, conditions: Iterable[str]) -> pd.DataFrame:
    """The rows that meet every condition, such as `method=native*,lanes` or `workers<=8`."""
    chosen = frame
    for condition in conditions:
        parts = _CONDITION.fullmatch(condition)
        if parts is None:
            raise UsageError(f"--where {condition!r}: write KEY=VALUE, KEY!=VALUE or KEY<=NUMBER")
        key, relation, wanted = parts.groups()
        check_axis(frame, key)
        if key == "pause":
            wanted = ",".join(map(_in_seconds, wanted.split(",")))
        cells = cells_of(chosen)
        values = [axes_of(cell).get(key) for cell in rows_of(cells)]
        numbers = cells.index[[_meets(value, relation, wanted) for value in values]]
        chosen = chosen[chosen["cell"].isin(numbers)]
        if chosen.empty:
            raise UsageError(f"no cell has {condition}; {key} is {listed(map(value_text, values))}")
    return chosen


def matches(text: str, patterns: str) -> bool:
    """Whether the text is one of the comma-separated patterns, in any letter case."""
    text, patterns = text.casefold(), patterns.casefold()
    return text == patterns or any(
        text == pattern or fnmatch.fnmatchcase(text, pattern)
        for pattern in map(str.strip, patterns.split(","))
    )


def _in_seconds(text: str) -> str:
    seconds = seconds_with_units(text)
    return text if seconds is None else str(seconds)


def _meets(value: Any, relation: str, wanted: str) -> bool:
    if relation in _ORDERS:
        if math.isnan(_number(wanted)):
            raise UsageError(f"--where: {relation} needs a number, not {wanted!r}")
        return bool(_ORDERS[relation](_number(value), _number(wanted)))
    is_same_number = type(value) in (int, float) and value in map(_number, wanted.split(","))
    return (is_same_number or matches(value_text(value), wanted)) == (relation == "=")


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan

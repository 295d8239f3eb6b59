"""Choosing cells by any axis."""

import fnmatch
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from envscale.analysis.cell import Cell, value_text
from envscale.errors import UsageError, unknown_name
from envscale.study.units import seconds_with_units

_CONDITION = re.compile(r"\s*([^=!<>\s]+)\s*(!=|<=|>=|=|<|>)\s*(.+)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select(cells: Sequence[Cell], conditions: Iterable[str]) -> list[Cell]:
    """The cells that meet every condition, such as `method=native*,lanes` or `workers<=8`."""
    chosen = list(cells)
    for condition in conditions:
        parts = _CONDITION.fullmatch(condition)
        if parts is None:
            raise UsageError(f"--where {condition!r}: write KEY=VALUE, KEY!=VALUE or KEY<=NUMBER")
        key, relation, wanted = parts.groups()
        check_axis(cells, key)
        if key == "pause":
            wanted = ",".join(map(_in_seconds, wanted.split(",")))
        values = [cell.axes().get(key) for cell in chosen]
        meets = _test(relation, wanted)
        chosen = [cell for cell, value in zip(chosen, values, strict=True) if meets(value)]
        if values and not chosen:
            known = list(dict.fromkeys(value_text(value) for value in values))
            listed = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
            raise UsageError(f"no cell has {condition}; {key} is {listed}")
    return chosen


def check_axis(cells: Sequence[Cell], key: str) -> None:
    if cells and not any(key in cell.axes() for cell in cells):
        known = {name for cell in cells for name in cell.axes()}
        raise UsageError(unknown_name("axis", key, sorted(known)))


def check_poolable(cells: Sequence[Cell], key: str) -> None:
    check_axis(cells, key)
    is_setting = key in ("code", "study") or any(key in cell.settings for cell in cells)
    if key in ("pause", "nodes") or not is_setting:
        raise UsageError(
            f"--pool {key}: only a setting, such as seed, or code or study can be taken as repeats"
        )


def matches(text: str, patterns: str) -> bool:
    """Whether the text is one of the comma-separated patterns, in any letter case."""
    text, patterns = text.casefold(), patterns.casefold()
    return text == patterns or any(
        text == pattern or fnmatch.fnmatchcase(text, pattern)
        for pattern in map(str.strip, patterns.split(","))
    )


def _in_seconds(text: str) -> str:
    seconds = seconds_with_units(text)
    return text if seconds is None else value_text(seconds)


def _test(relation: str, wanted: str) -> Callable[[Any], bool]:
    if relation not in _ORDERS:
        numbers = set(map(_number, wanted.split(",")))  # 1e-3 is 0.001

        def is_wanted(value: Any) -> bool:
            is_number = type(value) in (int, float)
            return (is_number and value in numbers) or matches(value_text(value), wanted)

        return lambda value: is_wanted(value) == (relation == "=")
    if math.isnan(bound := _number(wanted)):
        raise UsageError(f"--where: {relation} needs a number, not {wanted!r}")
    return lambda value: _ORDERS[relation](_number(value), bound)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan

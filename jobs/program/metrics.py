"""The figures that a user's program appends to $ENVSCALE_METRICS, a JSON object on each line."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envscale.study.records import flattened

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 1 << 20
MAX_NAMES = 1000
MAX_NAME_LENGTH = 200


def last_values(path: Path) -> dict[str, float]:
    """Each metric's last value: NaN if that is no number. Raises ValueError, naming the line."""
    values: dict[str, float] = {}
    for line in lines_of(path) if path.exists() else ():
        for name, value in line.items():
            if value is not None:
                values[name] = value
            elif name in values:  # Many writers of JSON put null for NaN.
                values[name] = math.nan
        if len(values) > MAX_NAMES:
            raise ValueError(f"its metrics have more than the limit of {MAX_NAMES:,} names")
    return values


def lines_of(path: Path) -> Iterator[dict[str, float | None]]:
    """Each line's values by their dotted names, with None for what is no number."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"its metrics are past the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            yield _values_on(line, number)


def _values_on(line: bytes, number: int) -> dict[str, float | None]:
    place = f"line {number} of its metrics"
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"{place} is longer than the limit of 1 MiB")
    try:
        text = line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ValueError(f"{place} is not UTF-8 text; write it as UTF-8") from None
    try:
        items = list(flattened(json.loads(text or "{}")))
    except (ValueError, RecursionError, AttributeError):
        raise ValueError(f"{place} is not a JSON object: {text!r:.100}") from None
    values: dict[str, float | None] = {}
    for key, item in items:
        name, value = key if key.isprintable() else repr(key)[1:-1], _number(item)
        if value is not None and len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"{place} has a name past the limit of {MAX_NAME_LENGTH} characters")
        if name in values and repr(values[name]) != repr(value):
            raise ValueError(f"{place} gives {name!r:.100} two values")
        values[name] = value
    return values


def _number(value: Any) -> float | None:
    """It may be in quotes, as `default=str` writes a float32."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None

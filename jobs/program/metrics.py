"""The figures that a user's program appends to $ENVSCALE_METRICS, a JSON object on each line."""

import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envscale.errors import UsageError
from envscale.system.text import decode

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 1 << 20
MAX_NAMES = 1000
MAX_NAME_LENGTH = 200


class _Object(list[tuple[str, Any]]):
    """A JSON object's items. A dict would hide a key that is given twice."""


def last_values(path: Path) -> dict[str, float]:
    """Each metric's last value: NaN if that is no number. Raises ValueError, naming the line."""
    values: dict[str, float] = {}
    if not path.exists():
        return values
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"its metrics are past the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        for number in itertools.count(1):
            if not (line := file.readline(MAX_LINE_BYTES + 1)):
                break
            for name, value in _values_on(line, number).items():
                if value is not None:
                    values[name] = value
                elif name in values:  # Many writers of JSON put null for NaN.
                    values[name] = math.nan
            if len(values) > MAX_NAMES:
                raise ValueError(f"its metrics have more than the limit of {MAX_NAMES:,} names")
    return values


def _values_on(line: bytes, number: int) -> dict[str, float | None]:
    place = f"line {number} of its metrics"
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"{place} is longer than the limit of 1 MiB")
    try:
        text = decode(line, number).strip()
    except UsageError as error:
        raise ValueError(f"in its metrics, {error}") from None
    try:
        record = json.loads(text or "{}", object_pairs_hook=_Object)
        items = list(_flattened(record, "")) if isinstance(record, _Object) else None
    except (ValueError, RecursionError):
        items = None
    if items is None:
        raise ValueError(f"{place} is not a JSON object: {text!r:.100}")
    values: dict[str, float | None] = {}
    for name, item in items:
        value = _number(item)
        if value is not None and len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"{place} has a name past the limit of {MAX_NAME_LENGTH} characters")
        if name in values and repr(values[name]) != repr(value):
            raise ValueError(f"{place} gives {name!r:.100} two values")
        values[name] = value
    return values


def _flattened(record: _Object, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record:
        name = prefix + (key if key.isprintable() else repr(key)[1:-1])
        if isinstance(value, _Object):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def _number(value: Any) -> float | None:
    """It may be in quotes, as `default=str` writes a float32."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None

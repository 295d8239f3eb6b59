"""The figures that a user's program appends to $ENVSCALE_METRICS, a JSON object on each line."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 1 << 20
MAX_NAMES = 1000
_MAX_NAME_LENGTH = 200


def last_values(path: Path) -> dict[str, float]:
    """Each name's last number, which may be NaN. Raises ValueError, naming the line."""
    values: dict[str, float] = {}
    if not path.exists():
        return values
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"its metrics are past the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        for number in itertools.count(1):
            if not (line := file.readline(MAX_LINE_BYTES + 1)):
                break
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"line {number} of its metrics is longer than the limit of 1 MiB")
            try:
                values.update(_numbers(json.loads(line), "") if line.strip() else ())
            except (ValueError, AttributeError, RecursionError):
                text = line.decode(errors="replace").strip()
                problem = f"line {number} of its metrics is not a JSON object"
                raise ValueError(f"{problem}: {text!r:.100}") from None
            if len(values) > MAX_NAMES:
                raise ValueError(f"its metrics have more than the limit of {MAX_NAMES:,} names")
    return values


def _numbers(record: Any, prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        name = "".join(filter(str.isprintable, f"{prefix}{key}"[:_MAX_NAME_LENGTH]))
        if isinstance(value, dict):
            yield from _numbers(value, f"{name}.")
        elif isinstance(value, int | float):
            yield name, math.inf if abs(value) > 1e308 else float(value)
        elif isinstance(value, str):  # as `default=str` writes a float32
            with contextlib.suppress(ValueError):
                yield name, float(value)

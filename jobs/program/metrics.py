"""The figures that a user's program appends to $ENVSCALE_METRICS, a JSON object on each line."""

import json
import math
import os
import re
from array import array
from collections.abc import Collection, Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envscale.study.attempts import Attempts
from envscale.study.curve import Column, Curve, Curves
from envscale.study.records import flattened

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 1 << 20
MAX_NAMES = 1000
MAX_NAME_LENGTH = 200
# What programs call their progress, the likeliest first. A name may have a prefix, as time/ is.
_COUNTERS = (
    *("steps", "step", "global_step", "global_steps", "env_steps", "timesteps", "total_timesteps"),
    *("total_steps", "frames", "iteration", "iterations", "iter", "update", "epoch", "episode"),
)
_DECODER = json.JSONDecoder(parse_int=float)


def last_values(*attempts: Path) -> dict[str, float]:
    """Each metric's last value: NaN if that is no number. Raises ValueError, naming the line."""
    return {name: float(column.values[-1]) for name, column in read_curve(attempts).items()}


def read_curve(attempts: Sequence[Path], ended_well: bool = True) -> Curve:
    """The lines of a run's attempts, oldest first, as one curve. A file may be absent.

    A line that a kill has cut is dropped. If the run `ended_well`, any other bad line raises
    ValueError; else the curve is what could be read.
    """
    curve: Curve = {}
    for path in filter(os.path.exists, attempts):
        curve = _joined(curve, _read(path, ended_well, may_be_cut=path != attempts[-1]))
    return curve


def curves_in_folder(cell_folder: Path, first_repeat: int = 0) -> Curves:
    """What a cell's runs have written so far, however they ended."""
    curves = {}
    for folder in (each for each in cell_folder.glob("*") if each.name.isdecimal()):
        attempts = Attempts(folder)
        files = (path for each in attempts.counted() for path in each.glob("rank-*.metrics.jsonl"))
        for rank in {int(n) for path in files for n in re.findall("[0-9]+", path.name)}:
            if curve := read_curve(attempts.metrics_files(rank), ended_well=False):
                curves[int(folder.name) - first_repeat, rank] = curve
    return dict(sorted(curves.items()))


def counter_among(names: Collection[str]) -> str | None:
    """The metric that tells how far a run has come."""
    by_ending = {re.split("[./]", name)[-1]: name for name in sorted(names, key=len, reverse=True)}
    return next((by_ending[each] for each in _COUNTERS if each in by_ending), None)


def _joined(earlier: Curve, later: Curve) -> Curve:
    """What an attempt did after its last checkpoint was lost, and the next one does it again."""
    end = max((column.lines[-1] + 1 for column in earlier.values()), default=0)
    if counter := counter_among(earlier.keys() & later.keys()):
        lines, counts = earlier[counter]
        end = lines[counts >= later[counter].values[0]].min(initial=end)
    joined = {}
    for name in earlier | later:
        parts = []
        if name in earlier:
            lines, values = earlier[name]
            parts.append((lines[lines < end], values[lines < end]))
        if name in later:
            parts.append((later[name].lines + end, later[name].values))
        joined[name] = Column(*map(np.concatenate, zip(*parts, strict=True)))
    return {name: column for name, column in joined.items() if len(column.lines)}


def _read(path: Path, is_strict: bool, may_be_cut: bool) -> Curve:
    columns: dict[str, tuple[array[int], array[float]]] = {}
    try:
        for index, line in enumerate(_lines(path, columns, is_strict, may_be_cut)):
            for name, value in line.items():
                if name not in columns:
                    if value is None:
                        continue
                    if len(columns) == MAX_NAMES:
                        limit = f"the limit of {MAX_NAMES:,} names"
                        raise ValueError(f"its metrics have more than {limit}")
                    columns[name] = array("q"), array("d")
                lines, values = columns[name]
                lines.append(index)
                values.append(math.nan if value is None else value)  # Many write null for NaN.
    except (ValueError, OSError):
        if is_strict:
            raise
    return {name: Column(np.array(a), np.array(b)) for name, (a, b) in columns.items()}


def _lines(
    path: Path, known: Container[str], is_strict: bool, may_be_cut: bool
) -> Iterator[dict[str, float | None]]:
    """Each line's values by their dotted names, with None for what is no number."""
    with path.open("rb") as file:
        size = number = 0
        while line := file.readline(MAX_LINE_BYTES + 1):
            size, number = size + len(line), number + 1
            if size > MAX_FILE_BYTES:
                raise ValueError(f"its metrics are past the limit of {MAX_FILE_BYTES >> 20} MiB")
            try:
                yield _values_on(line, known)
            except ValueError as error:
                if is_strict and (line.endswith(b"\n") or not may_be_cut):
                    raise ValueError(f"line {number} of its metrics {error}") from None


def _values_on(line: bytes, known: Container[str]) -> dict[str, float | None]:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError("is longer than the limit of 1 MiB")
    try:
        text = line.decode().removeprefix("\ufeff").strip()
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; write it as UTF-8") from None
    try:
        written: dict[str, Any] = _DECODER.decode(text or "{}")
        for name, value in written.items():
            if type(value) is not float or name not in known:
                break
        else:
            return written  # as nearly all lines are
        items = list(flattened(written))
    except (ValueError, RecursionError, AttributeError):
        raise ValueError(f"is not a JSON object: {text!r:.100}") from None
    values: dict[str, float | None] = {}
    for key, item in items:
        name, value = key if key.isprintable() else repr(key)[1:-1], _number(item)
        if value is not None and len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"has a name past the limit of {MAX_NAME_LENGTH} characters")
        if name in values and repr(values[name]) != repr(value):
            raise ValueError(f"gives {name!r:.100} two values")
        values[name] = value
    return values


def _number(value: Any) -> float | None:
    """It may be in quotes, as `default=str` writes a float32."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return None

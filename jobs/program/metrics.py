"""The figures that a user's program appends to $ENVSCALE_METRICS, a JSON object on each line."""

import io
import json
import math
import os
import re
import struct
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from envscale.study.attempts import Attempts
from envscale.study.curve import Column, Curve, Curves
from envscale.study.records import flattened

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 1 << 20
MAX_NAMES = 1000
MAX_NAME_LENGTH = 200
# What programs call their progress, the likeliest first. A name may have a prefix, as time/ is.
_COUNTERS = (
    *("steps", "global_step", "global_steps", "step", "env_steps", "timesteps", "total_timesteps"),
    *("total_steps", "frames", "iteration", "iterations", "iter", "update", "epoch", "episode"),
)
_BLOCK_BYTES = 1 << 15
_ANY_JSON = json.JSONDecoder(parse_int=float)
_ONLY_NUMBERS = msgspec.json.Decoder(dict[str, float])  # several times as fast


def last_values(*attempts: Path) -> dict[str, float]:
    """Each metric's last value: NaN if that is no number. Raises ValueError, naming the line."""
    return {name: float(column.values[-1]) for name, column in read_curve(attempts).items()}


def read_curve(attempts: Sequence[Path], ended_well: bool = True) -> Curve:
    """The lines of a run's attempts, oldest first, as one curve. A file may be absent.

    If the run `ended_well`, a bad line of its last attempt raises ValueError. Any other, such as
    one that a kill has cut, is skipped.
    """
    curve: Curve = {}
    for path in filter(os.path.exists, attempts):
        curve = _joined(curve, _read(path, is_strict=ended_well and path == attempts[-1]))
    return curve


def curves_in_folder(cell_folder: Path, first_repeat: int) -> Curves:
    """What a cell's runs have written so far, however they ended."""
    curves = {}
    for folder in (each for each in cell_folder.glob("*") if each.name.isdecimal()):
        attempts = Attempts(folder)
        files = (path for each in attempts.counted() for path in each.glob("rank-*.metrics.jsonl"))
        for rank in {int(n) for path in files for n in re.findall("[0-9]+", path.name)}:
            if curve := read_curve(attempts.metrics_files(rank), ended_well=False):
                curves[int(folder.name) - first_repeat, rank] = curve
    return dict(sorted(curves.items()))


def counters_among(names: Collection[str]) -> list[str]:
    """The metrics that may tell how far a run has come, the likeliest first."""
    by_ending = {re.split("[./]", name)[-1]: name for name in sorted(names, key=len, reverse=True)}
    return [by_ending[each] for each in _COUNTERS if each in by_ending]


def counter_among(names: Collection[str]) -> str | None:
    return next(iter(counters_among(names)), None)


def starts_over(counts: NDArray[np.float64]) -> bool:
    """As an episode's length or the step within an epoch does. Lines may be a little late."""
    counts = counts[np.isfinite(counts)]
    falls = np.maximum.accumulate(counts) - counts
    return bool((falls > 0.1 * np.abs(counts).max(initial=0)).any())


def _joined(earlier: Curve, later: Curve) -> Curve:
    """What an attempt did after its last checkpoint was lost, and the next one does it again."""
    end = max((column.lines[-1] + 1 for column in earlier.values()), default=0)
    for counter in counters_among(earlier.keys() & later.keys()):
        (lines, old), (_, new) = earlier[counter], later[counter]
        # A setting that each attempt logs, such as its budget of steps, counts nothing.
        is_constant = end > 1 and len({old[0], old[-1], new[0], new[-1]}) == 1
        if not (is_constant or starts_over(old) or starts_over(new)):
            end = lines[old >= new[0]].min(initial=end)
            break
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


def _read(path: Path, is_strict: bool) -> Curve:
    ids: dict[str, int] = {}
    counts = array("H")  # of the values on each line
    owners, values = array("H"), array("d")  # for each value, its name's id and itself
    try:
        for block in _blocks(path):
            try:
                rows = list(map(_ONLY_NUMBERS.decode, block))
                found = list(map(ids.__getitem__, chain.from_iterable(rows)))
            except (ValueError, KeyError):  # text, NaN, nesting, a new name or a bad line
                rows = list(_rows(block, len(counts) + 1, ids, is_strict))
                found = list(map(ids.__getitem__, chain.from_iterable(rows)))
            numbers = chain.from_iterable(map(dict.values, rows))
            counts.frombytes(struct.pack(f"{len(rows)}H", *map(len, rows)))  # faster than extend
            owners.frombytes(struct.pack(f"{len(found)}H", *found))
            values.frombytes(struct.pack(f"{len(found)}d", *numbers))
    except (ValueError, OSError):
        if is_strict:
            raise
    order, ends = np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))
    lines = np.repeat(np.arange(len(counts)), counts)
    by_name = zip(ids, np.split(order, ends)[:-1], strict=False)
    return {name: Column(lines[own], np.asarray(values)[own]) for name, own in by_name}


def _blocks(path: Path) -> Iterator[list[bytes]]:
    """Whole lines, some hundreds at a time."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES + 1):
            if file.tell() > MAX_FILE_BYTES:
                raise ValueError(f"its metrics are past the limit of {MAX_FILE_BYTES >> 20} MiB")
            yield io.BytesIO(block).readlines()


def _rows(
    block: list[bytes], first: int, ids: dict[str, int], is_strict: bool
) -> Iterator[dict[str, float]]:
    """A name gets its id with its first number. From then on, null or text under it is NaN."""
    for number, line in enumerate(block, start=first):
        try:
            written = _values_on(line, ids)
            new = [name for name, value in written.items() if value is not None and name not in ids]
            if len(ids) + len(new) > MAX_NAMES:
                raise ValueError(f"takes them past the limit of {MAX_NAMES:,} names")
        except ValueError as error:
            if is_strict:
                raise ValueError(f"line {number} of its metrics {error}") from None
            written, new = {}, []
        for name in new:
            ids[name] = len(ids)
        yield {name: math.nan if v is None else v for name, v in written.items() if name in ids}


def _values_on(line: bytes, known: Collection[str]) -> dict[str, float | None]:
    """By their dotted names, with None for what is no number."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError("is longer than the limit of 1 MiB")
    try:
        text = line.decode().removeprefix("\ufeff").strip()
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; write it as UTF-8") from None
    try:
        written: dict[str, Any] = _ANY_JSON.decode(text or "{}")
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

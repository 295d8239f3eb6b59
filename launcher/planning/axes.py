"""The keys that describe a cell. Each is an axis: it takes one value or several."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envscale.conf.library import Library
from envscale.conf.overrides import one_text, split_outside_brackets, values_of
from envscale.conf.schema import fields_of, typed
from envscale.conf.units import Seconds
from envscale.errors import UsageError
from envscale.launcher.placement import PlacementRequest
from envscale.launcher.planning.counts import Counts
from envscale.study.spec import EnvSpec, MethodSpec

Axes = dict[str, Sequence[Any]]

COUNTS = ("nodes", "workers", "num_envs", "batch_size")
_RECORDS = {"env": EnvSpec, "method": MethodSpec, "placement": PlacementRequest}
_OPEN = ("env.kwargs", "method.options")
KINDS: dict[str, Any] = {
    "env": str,
    "method": str,
    **dict.fromkeys(COUNTS, Counts),
    "duration": Seconds,
    "warmup": Seconds,
    "repeats": int,
    "seed": int,
    **{
        f"{prefix}.{name}": kind
        for prefix, record in _RECORDS.items()
        for name, kind in fields_of(record).items()
    },
}


def is_axis(key: str) -> bool:
    return key in KINDS or _is_open(key)


def _is_open(key: str) -> bool:
    return any(key.startswith(f"{prefix}.") and key != f"{prefix}." for prefix in _OPEN)


def flattened(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A file may nest its keys or write them with dots."""
    for name, value in content.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and (key in _RECORDS or key in _OPEN):
            yield from flattened(value, f"{key}.")
        else:
            yield key, value


def axis_from_text(key: str, text: str, library: Library) -> Sequence[Any]:
    if key in COUNTS:
        return _counts(key, one_text(text.strip()))
    values = values_of(key, text, library.options(key))
    if len(values) == 1 and isinstance(values[0], list) and not _is_open(key):
        values = values[0]  # env=[ant,pong]
    return _typed(key, values)


def axis_from_file(key: str, value: Any, library: Library) -> Sequence[Any]:
    if key in COUNTS and isinstance(value, list) and value and None not in value:
        # YAML cuts `[1, max(2, cpus)]` at every comma.
        return _counts(key, ", ".join(map(str, value)))
    if isinstance(value, str) and not _is_open(key):
        _refuse_ambiguous_comma(key, value)
        return axis_from_text(key, value, library)
    values = value if isinstance(value, list) else [value]
    if key in COUNTS and values:
        return [count for item in values for count in _counts(key, item)]
    return _typed(key, values)


def _refuse_ambiguous_comma(key: str, text: str) -> None:
    whole = KINDS[key] in (int, Counts)
    if KINDS[key] is not str and re.fullmatch(r"\d+(,\d{3})+" if whole else r"\d+,\d+", text):
        number = text.replace(",", "" if whole else ".")
        raise UsageError(f"`{key}: {text}` is ambiguous; write {number}, or a list in [brackets]")


def _counts(key: str, text: str | None) -> list[Counts | None]:
    """None leaves a shape to the method."""
    parts = split_outside_brackets(str(text or "null").removeprefix("[").removesuffix("]"))
    if "null" in parts and key not in ("num_envs", "batch_size"):
        raise UsageError(f"{key} must be a whole number, not empty")
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
        raise UsageError(f"{key}={text}: a comma separates values, so leave it out of a number")
    return [None if part == "null" else Counts.parse(key, part) for part in parts]


def _typed(key: str, values: Sequence[Any]) -> Sequence[Any]:
    if not values:
        raise UsageError(f"{key} has no values")
    if isinstance(values, range) and KINDS.get(key) is not str:
        typed(KINDS.get(key, Any), values[-1], key)
        return values  # it may be too long to walk, which the plan finds out first
    return [typed(KINDS.get(key, Any), value, key) for value in values[:1_000_000]]

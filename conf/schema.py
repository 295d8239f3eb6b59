"""The schemas of the keys that a whole study shares, and the reading of text by a key's type.

The groups `env`, `method` and `hardware`, and the keys under `placement`, are checked against
the very records that they become: `EnvSpec`, `MethodSpec`, `HardwareProfile`, `PlacementRequest`.
"""

import functools
import math
import re
import types
import typing
from typing import Any

from envscale.conf.yamlfile import typed_by_looks
from envscale.errors import UsageError
from envscale.study.units import Seconds, Share, seconds_with_units


@functools.cache
def fields_of(schema: type) -> dict[str, Any]:
    return typing.get_type_hints(schema)


def typed(kind: Any, value: Any, key: str) -> Any:
    """`value`, which is mostly text, as a `kind`. Raises UsageError, naming `key`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        return None if value is None else typed(arguments[0], value, key)
    if origin is dict:
        if not isinstance(value, dict | None):
            raise UsageError(f"{key} must hold keys and their values, not {value!r:.80}")
        items = (value or {}).items()
        return {name: typed(arguments[1], item, f"{key}.{name}") for name, item in items}
    if origin is not None:
        listed = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(typed(arguments[0], item, key) for item in listed)
    return _scalar(kind, value, key)


_WANTED = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number such as 0.5",
    Seconds: "a number of seconds, or a time such as 90s or 2m",
    Share: "a share such as 5% or 0.05",
}


def _scalar(kind: Any, value: Any, key: str) -> Any:
    if kind is str and isinstance(value, str | int | float):
        return str(value)
    found = typed_by_looks(value.strip()) if isinstance(value, str) else value
    if kind is Seconds and isinstance(found, str):
        found = seconds_with_units(found)
    if kind is Share and isinstance(found, str) and re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", found):
        found = float(found[:-1]) / 100
    if kind is bool and found in (True, False):
        return bool(found)
    if type(found) in (int, float) and math.isfinite(found):
        if kind in (float, Seconds) or (kind is Share and 0 <= found < 1):
            return float(found)
        if kind is int and found == int(found):
            return int(found)
    given = "empty" if value in (None, "") else f"{value!r:.80}"
    raise UsageError(f"{key} must be {_WANTED[kind]}, not {given}")

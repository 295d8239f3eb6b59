"""Frozen dataclasses to and from JSON, checked against their annotations; and dotted names."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Record = TypeVar("Record")
_Reader = Callable[[Any], Any]


def to_json(record: Any) -> str:
    """One line of JSON for a record, or for any JSON value that holds records."""
    return json.dumps(record, default=_fields_of, separators=(",", ":"))


def from_json(kind: type[Record], text: str | bytes) -> Record:
    """The inverse of `to_json`. Raises ValueError for anything but a `kind`."""
    try:
        return from_data(kind, json.loads(text))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def from_data(kind: type[Record], data: Any) -> Record:
    """A record from parsed JSON. Unknown keys are skipped, so later releases may add some."""
    return typing.cast(Record, _reader(typing.cast(Any, kind))(data))


def flattened(
    values: Mapping[str, Any], prefix: str = "", stays: Callable[[str, Any], bool] | None = None
) -> Iterator[tuple[str, Any]]:
    """Each nested value with its dotted name. An empty dict is a value, as is one that `stays`."""
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and value and not (stays and stays(name, value)):
            yield from flattened(value, f"{name}.", stays)
        else:
            yield name, value


def _fields_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def _checked(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, got {value!r:.60}")
    return value


@functools.cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: value
    if kind is float:
        return lambda value: float(_checked(value, float, int))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _record_reader(kind)
    if origin is typing.Literal:
        return functools.partial(_one_of, arguments)
    if origin is None:
        return lambda value: _checked(value, kind)
    read = _reader(arguments[1] if origin is dict else arguments[0])
    if origin is dict:
        return lambda value: {key: read(item) for key, item in _checked(value, dict).items()}
    if origin is tuple:
        return lambda value: tuple(map(read, _checked(value, list, tuple)))
    if origin in (types.UnionType, typing.Union) and arguments[1:] == (type(None),):
        return lambda value: None if value is None else read(value)
    raise TypeError(f"a record cannot hold {kind}")


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise ValueError(f"expected one of {choices}, got {value!r:.60}")
    return value


def _record_reader(kind: type) -> _Reader:
    hints = typing.get_type_hints(kind)
    readers = {each.name: _reader(hints[each.name]) for each in dataclasses.fields(kind)}

    def read(data: Any) -> Any:
        values = {}
        for name, value in _checked(data, dict).items():
            if type(value) is hints.get(name):  # most fields, which need no call
                values[name] = value
            elif name in readers:
                try:
                    values[name] = readers[name](value)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        try:
            return kind(**values)
        except TypeError as error:
            raise ValueError(str(error)) from None

    return read

"""A task's spaces and info keys as the C pool's table of fields, and their arrays as dicts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike

from envscale._native import ffi, lib
from envscale.pool.arguments import ArraySpace
from envscale.pool.status import check
from envscale.pool.task import InfoKey, Task

C_TYPES = {
    np.dtype(name.removeprefix("ES_").lower()): code
    for name, code in ffi.typeof("es_type").relements.items()
}
_DTYPES = {code: dtype for dtype, code in C_TYPES.items()}
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class Field:
    """An `es_field`, with what NumPy needs beside it."""

    path: tuple[str, ...]  # the keys that lead to it in a dict
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    offset: int = 0
    when: int = 0
    flag_column: int = 0
    # For an info that has the actions' dtype: whether this is its float64 or its float32 form.
    in_float64: bool | None = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)


class FieldTable:
    """`family` is the task's, with every field spelt out. Its own fields must fit the spaces."""

    def __init__(self, task: Task, given: Any) -> None:
        check(lib.es_check_abi(given))
        self.family = family = ffi.new("es_family *", given[0])
        if family.option_count != len(task.reset_options({})):
            raise ValueError("its option_count is not the number of reset options")
        own = [family.fields[i] for i in range(family.field_count if family.fields else 0)]
        roles = lib.ES_OBSERVATION, lib.ES_ACTION, lib.ES_INFO
        if any(field.role not in roles or field.type not in _DTYPES for field in own):
            raise ValueError("one of its fields has no known role or type")
        observations, actions, infos = ([f for f in own if f.role == role] for role in roles)
        self.observations = _observations(task, observations, family)
        _check_action(task.action_space, actions, family)
        self.infos = [*map(_from_c, infos)] if infos else info_fields(task.info_keys)
        if not infos and sum(math.prod(key.shape) for key in task.info_keys) != family.info_count:
            raise ValueError("its info_count is not the number of info values")

        self._names: list[Any] = []
        table = [self._to_c(field, lib.ES_OBSERVATION) for field in self.observations]
        table += [self._to_c(field, lib.ES_INFO) for field in self.infos]
        family.fields = self._table = ffi.new("es_field[]", table + actions)
        family.field_count = len(self._table)

    def _to_c(self, field: Field, role: int) -> dict[str, Any]:
        self._names.append(ffi.new("char[]", "/".join(field.path).encode()))
        return {
            "name": self._names[-1],
            "role": role,
            "type": c_type(field.dtype),
            "count": field.count,
            "offset": field.offset,
            "when": field.when,
            "flag_column": field.flag_column,
        }


def c_type(dtype: DTypeLike) -> int:
    if np.dtype(dtype) not in C_TYPES:
        raise ValueError(f"an env in C has no values of type {np.dtype(dtype)}")
    return int(C_TYPES[np.dtype(dtype)])


def nest(fields: Sequence[Field], arrays: Sequence[Any]) -> Any:
    """The observation with these leaves: the only one, or a dict."""
    if len(fields) == 1 and not fields[0].path:
        return arrays[0]
    whole: dict[str, Any] = {}
    for field, array in zip(fields, arrays, strict=True):
        level = whole
        for key in field.path[:-1]:
            level = level.setdefault(key, {})
        level[field.path[-1]] = array
    return whole


def leaves(space: Space[Any], path: tuple[str, ...] = ()) -> Iterator[Field]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, ArraySpace):
        yield Field(path, np.dtype(space.dtype), space.shape or ())
    else:
        raise TypeError(f"an env in C observes arrays, or a Dict of them, not {space!r}")


def _from_c(field: Any) -> Field:
    name = ffi.string(field.name).decode() if field.name else ""
    shape = () if field.count == 1 else (field.count,)
    when = field.when if field.when & lib.ES_ON_RESET else field.when | lib.ES_ON_STEP
    path = tuple(name.split("/"))
    return Field(path, _DTYPES[field.type], shape, field.offset, when, field.flag_column)


def _observations(task: Task, own: list[Any], family: Any) -> list[Field]:
    fields = list(leaves(task.observation_space))
    if own:
        return _matched(fields, [*map(_from_c, own)])
    in_row = fields
    if task.row_keys:
        in_row = sorted(fields, key=lambda leaf: task.row_keys.index(leaf.path[0]))
    offsets, end = {}, 0
    for leaf in in_row:  # laid out as the members of a C struct are
        offsets[leaf] = end + -end % leaf.dtype.itemsize
        end = offsets[leaf] + leaf.count * leaf.dtype.itemsize
    alignment = max((leaf.dtype.itemsize for leaf in fields), default=1)
    if family.observation_size not in (end, end + -end % alignment):
        raise ValueError("its observation_size is not the observation space's size in bytes")
    return [replace(leaf, offset=offsets[leaf]) for leaf in fields]


def _matched(leaves: list[Field], own: list[Field]) -> list[Field]:
    is_plain = len(leaves) == len(own) == 1 and not leaves[0].path
    by_name = {"" if is_plain else "/".join(field.path): field for field in own}
    names = ["/".join(leaf.path) for leaf in leaves]
    if sorted(names) != sorted(by_name):
        raise ValueError(f"its observation fields are {list(by_name)}, and the space has {names}")
    for name, leaf in zip(names, leaves, strict=True):
        field = by_name[name]
        if (field.dtype, field.count) != (leaf.dtype, leaf.count):
            raise ValueError(
                f"its observation field {name!r} has {field.count} of {field.dtype}, "
                f"and the space has {leaf.count} of {leaf.dtype}"
            )
    return [replace(leaf, offset=by_name[n].offset) for n, leaf in zip(names, leaves, strict=True)]


def _check_action(space: Space[Any], own: list[Any], family: Any) -> None:
    """Both sides as a list of each choice's number of values, or as a number of controls."""
    wanted: list[int] | int = math.prod(space.shape or ())
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        if np.any(space.start):
            raise ValueError("its choices must start at 0")
        wanted = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    elif isinstance(space, spaces.MultiBinary):
        wanted = [2] * math.prod(space.shape)
    elif not isinstance(space, spaces.Box):
        raise TypeError(f"an env in C takes one array of actions, not {space!r}")
    if own:
        counts, width = own[0].choice_counts, max(own[0].count, 0)
        if wanted != (list(counts[0:width]) if counts else width):
            raise ValueError("its action field does not fit the action space")
    elif wanted != ([family.choice_count] if family.choice_count else family.control_count):
        raise ValueError(
            "its choice_count and control_count do not fit the action space; several choices need "
            "an action field"
        )


def info_fields(keys: Sequence[InfoKey]) -> list[Field]:
    columns, end = {}, 0
    for key in keys:
        columns[key.group, key.name] = end
        end += math.prod(key.shape)
    fields = []
    for key in keys:
        field = Field(
            (key.group, key.name) if key.group else (key.name,),
            np.dtype(key.dtype),
            key.shape,
            columns[key.group, key.name],
            key.on_step * lib.ES_ON_STEP
            | key.on_reset * lib.ES_ON_RESET
            | bool(key.only_where) * lib.ES_IF_FLAGGED,
            columns[key.group, key.only_where] if key.only_where else 0,
        )
        if key.follows_action_dtype:
            fields.append(replace(field, in_float64=True))
            field = replace(field, dtype=_FLOAT32, in_float64=False)
        fields.append(field)
    return fields

"""Infos, gathered into columns by each worker and merged into the dict of `SyncVectorEnv`.

Gymnasium takes a key's dtype from the first env that has it. A column holds values of one type
only, so that the merge can do the same however the envs are shared out.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.pool.process.layout import MAX_NESTING, Path, follow

# Its keys; `dict`, `object`, `np.ndarray` or a number's type; rising env ids; a value for each.
Column = tuple[Path, type, list[int], Any]
# Numbers of these types cross as Python's, which pickle many times faster and lose nothing.
_NUMBERS = frozenset([int, float, bool, *(np.dtype(code).type for code in "bBhHiIlLefd")])


class Collector:
    def __init__(self) -> None:
        self._columns: dict[tuple[Path, Any], tuple[list[int], list[Any]]] = {}

    def add(self, env_id: int, info: Mapping[Any, Any], path: Path = ()) -> None:
        if len(path) > MAX_NESTING:
            raise ValueError(f"an info may be nested at most {MAX_NESTING} deep")
        for key, value in info.items():
            kind: Any = type(value)
            if key == "final_obs":
                kind = object
            elif kind in _NUMBERS or isinstance(value, np.number):
                pass
            elif isinstance(value, dict):
                kind = dict
            elif isinstance(value, np.ndarray):
                kind, value = (value.dtype, value.shape), value.copy()
            else:
                kind = object
            name = ((*path, key), kind)
            column = self._columns.get(name) or self._columns.setdefault(name, ([], []))
            column[0].append(env_id)
            column[1].append(None if kind is dict else value)
            if kind is dict:
                self.add(env_id, value, name[0])

    def is_empty(self) -> bool:
        return not self._columns

    def take(self) -> list[Column]:
        gathered, self._columns = self._columns, {}
        columns: list[Column] = []
        for (path, kind), (ids, values) in gathered.items():
            if isinstance(kind, tuple):
                columns.append((path, np.ndarray, ids, np.stack(values)))
            elif issubclass(kind, np.number):
                array = np.array(values, kind)
                plain = kind in _NUMBERS
                columns.append(
                    (path, kind, ids, array.tolist()) if plain else (path, np.ndarray, ids, array)
                )
            else:
                columns.append((path, kind, ids, values))
        return columns


def merge(
    columns: list[Column], size: int, row_of: Mapping[int, int] | None = None
) -> dict[str, Any]:
    """The info of a batch of `size` rows, where env i has row `row_of[i]`, or i.

    Values that do not fit in one array, on which Gymnasium would raise, become objects.
    """
    while True:
        info: dict[str, Any] = {}
        for path, kind, ids, values in _joined(columns):
            rows = ids if row_of is None else [row_of[env_id] for env_id in ids]
            try:
                _merge_column(info, path, kind, rows, values, size)
            except (ValueError, TypeError, IndexError, OverflowError):
                if (mended := _with_objects_at(path, columns)) is None:
                    raise
                columns = mended
                break
        else:
            return info


def _with_objects_at(path: Path, columns: list[Column]) -> list[Column] | None:
    """With one column of each env's own value for all that is under `path`. None if it is so."""
    inside = [column for column in columns if column[0][: len(path)] == path]
    if all(kind is object for _, kind, _, _ in inside):
        return None
    value_of: dict[int, Any] = {}
    for own_path, kind, ids, values in sorted(map(as_objects, inside), key=lambda c: len(c[0])):
        for env_id, value in zip(ids, values, strict=True):
            *parents, key = env_id, *own_path[len(path) :]
            follow(value_of, tuple(parents))[key] = {} if kind is dict else value
    outside = [column for column in columns if column[0][: len(path)] != path]
    return [*outside, (path, object, list(value_of), list(value_of.values()))]


def as_objects(column: Column) -> Column:
    """A column that merges into an array of the envs' own values, none of them cast."""
    path, kind, ids, values = column
    if issubclass(kind, np.number):
        values = np.array(values, kind)
    return path, dict if kind is dict else object, ids, values


def _joined(columns: Iterable[Column]) -> Iterable[Column]:
    """One column for all the workers' numbers of one key and type."""
    joined: dict[Any, Column] = {}
    for place, (path, kind, ids, values) in enumerate(columns):
        name = (path, kind) if kind in _NUMBERS else place
        if earlier := joined.get(name):
            earlier[2].extend(ids)
            earlier[3].extend(values)
        else:
            joined[name] = path, kind, list(ids), list(values) if kind in _NUMBERS else values
    return joined.values()


def _merge_column(
    node: dict[str, Any], path: Path, kind: type, rows: list[int], values: Any, size: int
) -> None:
    *parents, key = path
    for parent in parents:
        node = node[parent]
    if key not in node and kind in _NUMBERS and rows == [*range(size)]:  # the usual case
        node[key], node[f"_{key}"] = np.array(values, kind), np.array([True] * size)
        return
    if kind in _NUMBERS and issubclass(kind, np.number):
        values = np.array(values, kind)
    if key not in node:
        node[key] = _empty(kind, values, size)
    target = node[key]
    if (kind is dict) != isinstance(target, dict):
        raise TypeError("only some are dicts")
    if kind is not dict:
        same_shape = kind is not np.ndarray or values.shape[1:] == target.shape[1:]
        if kind is object or target.dtype.hasobject or not same_shape:
            for row, value in zip(rows, values, strict=True):
                target[row] = value
        else:
            node[key] = target = _wide_enough(target, np.asarray(values))
            target[rows] = values
    if f"_{key}" not in node:
        node[f"_{key}"] = np.zeros(size, np.bool_)
    node[f"_{key}"][rows] = True


def _wide_enough(target: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """Gymnasium would cut one env's 0.7 to 0, where an earlier env has given a whole number."""
    if target.dtype.kind not in "biu" or values.dtype.kind not in "iuf":
        return target
    with np.errstate(invalid="ignore"):
        survives = np.array_equal(values.astype(target.dtype), values)
    return target if survives else target.astype(np.result_type(target, values))


def _empty(kind: type, values: Any, size: int) -> Any:
    if kind is dict:
        return {}
    if kind is np.ndarray:
        return np.zeros((size, *values.shape[1:]), values.dtype)
    return np.full(size, None) if kind is object else np.zeros(size, kind)

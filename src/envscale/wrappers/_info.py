"""From a batch's info, which has a column per key, to a dict per env."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import repeat
from operator import setitem
from typing import Any

import numpy as np
from gymnasium.wrappers import vector
from numpy.typing import NDArray


class DictInfoToList(vector.DictInfoToList):
    def _convert_info_to_list(self, vector_infos: dict[str, Any]) -> list[dict[str, Any]]:
        columns = _public_columns(vector_infos, self.num_envs)
        return info_per_env(columns, np.arange(self.num_envs), iter)


def info_per_env(
    info: Mapping[Any, Any],
    rows: NDArray[np.intp],
    values_of: Callable[[NDArray[Any]], Iterable[Any]],
    shared: Mapping[str, Any] = {},
) -> list[dict[str, Any]]:
    """A dict for each of the rising `rows`: `shared`, and each key whose mask `_key` has it.

    The loops over envs are those of `map`, which runs in C.
    """
    masks = {f"_{key}" for key in info}
    chosen = {key: _unless_full(info.get(f"_{key}"), rows) for key in info if key not in masks}
    blank = dict.fromkeys(key for key, mask in chosen.items() if mask is None) | dict(shared)
    dicts = list(map(dict.copy, repeat(blank, len(rows))))
    for key, mask in chosen.items():
        holders: Iterable[dict[str, Any]] = dicts
        own_rows = rows
        if mask is not None:
            places = mask.nonzero()[0]
            holders, own_rows = map(dicts.__getitem__, places.tolist()), rows[places]
        if isinstance(column := info[key], dict):
            values: Iterable[Any] = info_per_env(column, own_rows, values_of)
        else:
            values = values_of(_at(column, own_rows))
        set_in_each(holders, key, values)
    return dicts


def set_in_each(dicts: Iterable[dict[str, Any]], key: str, values: Iterable[Any]) -> None:
    deque(map(setitem, dicts, repeat(key), values), maxlen=0)


def _at(column: Any, rows: NDArray[np.intp]) -> Any:
    return column if len(column) == len(rows) else column[rows]


def _unless_full(mask: Any, rows: NDArray[np.intp]) -> Any:
    return None if mask is None or 0 not in (own := _at(mask, rows)).tobytes() else own


def _public_columns(info: dict[str, Any], num_envs: int) -> dict[str, Any]:
    """Gymnasium's leaves out every key that begins with an underscore, be it a mask or not."""
    public = [key for key in info if not str(key).startswith("_")]
    masks = [f"_{key}" for key in public if f"_{key}" in info]
    columns = {key: info[key] for key in public + masks}
    for key, column in columns.items():
        if isinstance(column, dict):
            columns[key] = _public_columns(column, num_envs)
        elif not isinstance(column, np.ndarray) or column.shape[:1] != (num_envs,):
            raise ValueError(
                f"info[{key!r}] must be an array with a row for each of the {num_envs} envs, "
                f"not {column!r:.200}"
            )
    return columns

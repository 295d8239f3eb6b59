"""A batch of actions: checked in the user's process, cut up by worker, and handed to each env."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from envscale.pool.arguments import ArraySpace, action_array, check_action_values
from envscale.pool.process.layout import Path, assembler, follow, leaves_of, name_of
from envscale.pool.process.pickling import dump_for_worker, load_in_worker

PackedLeaf = tuple[str | None, bytes]  # the dtype, or None for a pickle; the rows


class Checker:
    """Turns a batch into an array per leaf of the space, in the user's dtype, or refuses it.

    The workers wait while this runs, so the usual batches are let through on a single look.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self._choices = (
            int(space.n) if isinstance(space, spaces.Discrete) and not space.start else 0
        )
        self._is_continuous = isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"
        self._shape = space.shape or ()

    def __call__(
        self, actions: Any, rows: int, ids: NDArray[np.int32] | None
    ) -> list[NDArray[Any]]:
        if type(actions) is np.ndarray and actions.shape == (rows, *self._shape):
            kind = actions.dtype.kind
            if kind == "i" and self._choices and rows <= 256:
                choices = actions.tolist()
                if min(choices) >= 0 and max(choices) < self._choices:
                    return [actions]
            elif kind == "f" and self._is_continuous and 0 not in np.isfinite(actions).tobytes():
                return [actions]
        return _checked_leaves(self._space, actions, rows, ids)

    def steps(self, actions: Any, rows: int) -> list[NDArray[Any]]:
        """The same for a batch per step, with the steps along each leaf's first axis."""
        try:
            leaves = [follow(actions, path) for path, _ in leaves_of(self._space)]
            (count,) = {len(leaf) for leaf in leaves}
        except (TypeError, ValueError, LookupError):
            count = 0
        if not count:
            raise ValueError(f"actions must have shape (steps, {rows}, ...), with a step or more")
        assemble, checked = assembler(self._space), []
        for step in range(count):
            try:
                checked.append(self(assemble(leaf[step] for leaf in leaves), rows, None))
            except (TypeError, ValueError) as error:
                raise type(error)(f"step {step}: {error}") from None
        return [np.stack(leaf) for leaf in zip(*checked, strict=True)]


def _checked_leaves(
    space: Space[Any], actions: Any, rows: int, ids: NDArray[np.int32] | None, path: Path = ()
) -> list[NDArray[Any]]:
    if isinstance(space, ArraySpace):
        try:
            array = action_array(space, actions, rows)
            check_action_values(space, array, ids)
        except (TypeError, ValueError) as error:
            if not path:
                raise
            raise type(error)(f"{name_of('actions', path)}: {error}") from None
        return [array]
    name = name_of("actions", path)
    parts: Iterable[tuple[Any, Space[Any]]]
    if isinstance(space, spaces.Dict):
        if not isinstance(actions, Mapping) or actions.keys() != space.spaces.keys():
            raise ValueError(f"{name} must be a dict with a batch under each of {list(space)}")
        parts = space.items()
    elif isinstance(space, spaces.Tuple):
        if not _has_length(actions, len(space)):
            raise ValueError(f"{name} must be a tuple of {len(space)} batches, one per part")
        parts = enumerate(space)
    elif _has_length(actions, rows):
        return [np.fromiter(actions, dtype=object, count=rows)]
    else:
        raise ValueError(f"{name} must be a tuple of {rows} actions, one per env")
    return [
        leaf
        for key, part in parts
        for leaf in _checked_leaves(part, actions[key], rows, ids, (*path, key))
    ]


def pack(leaves: list[NDArray[Any]], rows: slice | NDArray[np.intp]) -> list[PackedLeaf]:
    return [
        (None, dump_for_worker(leaf[rows].tolist()))
        if leaf.dtype.hasobject
        else (leaf.dtype.str, leaf[rows].tobytes())
        for leaf in leaves
    ]


class Unpacker:
    """Gives each env what `SyncVectorEnv` would, in memory that no later step overwrites."""

    def __init__(self, space: Space[Any]) -> None:
        self._shapes = [leaf.shape or () for _, leaf in leaves_of(space)]
        self._assemble = assembler(space)

    def plain(self, body: bytearray, dtype: str, rows: int) -> Iterable[Any]:
        return np.ndarray((rows, *self._shapes[0]), dtype, body)

    def __call__(self, packed: list[PackedLeaf], rows: int) -> Any:
        leaves: list[Iterable[Any]] = [
            load_in_worker(data)
            if dtype is None
            else np.ndarray((rows, *shape), dtype, bytearray(data))
            for (dtype, data), shape in zip(packed, self._shapes, strict=True)
        ]
        if self._assemble is next:
            return leaves[0]
        columns = [iter(leaf) for leaf in leaves]
        return [self._assemble(map(next, columns)) for _ in range(rows)]


def _has_length(value: Any, length: int) -> bool:
    is_sequence = isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return is_sequence and not isinstance(value, str) and len(value) == length

"""A space as a flat list of leaves, and the shared memory that holds a row per env."""

import copy
import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from envscale.pool.arguments import ArraySpace

MAX_NESTING = 32
Path = tuple[Any, ...]
Writer = Callable[[int, Any], None]


def leaves_of(space: Space[Any], path: Path = ()) -> list[tuple[Path, Space[Any]]]:
    """Each space inside Dicts and Tuples, with the keys that lead to it."""
    if len(path) > MAX_NESTING:
        raise ValueError(f"spaces may be nested at most {MAX_NESTING} deep")
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [leaf for key, part in parts for leaf in leaves_of(part, (*path, key))]


def assembler(space: Space[Any]) -> Callable[[Iterator[Any]], Any]:
    """A function that builds a value of `space` from its leaves, in order."""
    if isinstance(space, spaces.Dict):
        named = [(key, assembler(part)) for key, part in space.items()]
        return lambda leaves: {key: build(leaves) for key, build in named}
    if isinstance(space, spaces.Tuple):
        parts = [assembler(part) for part in space]
        return lambda leaves: tuple([build(leaves) for build in parts])
    return next


def name_of(what: str, path: Path) -> str:
    return what + "".join(f"[{key!r}]" for key in path)


def observation_writer(paths: Sequence[Path], arrays: Sequence[NDArray[Any]]) -> Writer:
    """A function that stores each leaf of an observation in a row of its array."""
    if list(paths) == [()]:
        return _leaf_writer((), arrays[0])
    writers = [(path, _leaf_writer(path, rows)) for path, rows in zip(paths, arrays, strict=True)]

    def write(row: int, observation: Any) -> None:
        for path, write_leaf in writers:
            write_leaf(row, follow(observation, path))

    return write


def follow(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def _leaf_writer(path: Path, rows: NDArray[Any]) -> Writer:
    """It takes another dtype of the same kind, or one whose values the cast leaves unchanged."""
    shape, dtype, ndarray = rows.shape[1:], rows.dtype, np.ndarray
    if dtype.hasobject:
        return rows.__setitem__

    def write(row: int, value: Any) -> None:
        if type(value) is not ndarray or value.dtype != dtype or value.shape != shape:
            value = np.asarray(value)
            if value.size == 1 == math.prod(shape):
                value = value.reshape(shape)
            if value.shape != shape or not _survives_cast(value, dtype):
                raise ValueError(
                    f"the {name_of('observation', path)} is {value.dtype} of shape {value.shape}, "
                    f"but observation_space says {dtype} of shape {shape}"
                )
        rows[row] = value

    if len(shape) != 1 or not rows.size:
        return write
    flat, length = rows.reshape(-1).data, shape[0]

    def write_vector(row: int, value: Any) -> None:
        try:  # a memoryview compares the type and the shape itself, in half the time
            flat[row * length : (row + 1) * length] = value
        except (TypeError, ValueError, NotImplementedError):
            write(row, value)

    return write_vector


def _survives_cast(value: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    if np.can_cast(value.dtype, dtype, "same_kind"):
        return True
    with np.errstate(invalid="ignore"):
        return value.dtype.kind in "iuf" and np.array_equal(value.astype(dtype), value)


class Buffers:
    """The latest result of every env. Leaves that are not arrays are private to each process."""

    def __init__(self, fd: int, space: Space[Any], num_envs: int, num_agents: int | None) -> None:
        leaves = leaves_of(space)
        agent_axis = () if num_agents is None else (num_agents,)
        # A record per env keeps two workers' flags out of one cache line.
        outcome = np.dtype(
            [("reward", np.float64, agent_axis)]
            + [(name, np.bool_, agent_axis) for name in ("terminated", "truncated", "acting")]
            + [("over", np.bool_)],
            align=True,
        )
        # Spelled out, a dtype becomes NumPy's own instance again, which an unpickled one is not.
        shapes = [
            ((num_envs, *leaf.shape), np.dtype(np.dtype(leaf.dtype).str))  # type: ignore[misc]
            for _, leaf in leaves
            if isinstance(leaf, ArraySpace)
        ]
        records = [((num_envs,), np.dtype(np.uint8)), ((num_envs,), outcome)]
        self.stages, self.outcomes, *shared = _map_arrays(fd, [*records, *shapes])
        self.no_outcome = np.zeros((), outcome)[()]
        columns = [self.outcomes[name] for name in ("reward", "terminated", "truncated")]
        # A memoryview stores a single number faster than an array does.
        self.cells: list[Any] = [rows if agent_axis else rows.data for rows in columns]
        self.acting = self.outcomes["acting"]
        self.over = self.outcomes["over"]
        self.paths = [path for path, _ in leaves]
        self.observations = [
            shared.pop(0) if isinstance(leaf, ArraySpace) else np.full(num_envs, None)
            for _, leaf in leaves
        ]
        masks = [self.acting, self.over] if agent_axis else []
        self.returned = [*columns, *masks, *self.observations]  # all that a step copies out
        self.private = [rows for rows in self.observations if rows.dtype.hasobject]
        self.assemble = assembler(space)

    def observation_of(self, env_id: int) -> Any:
        return self.assemble(copy.copy(rows[env_id]) for rows in self.observations)


def _map_arrays(
    fd: int, layouts: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]
) -> list[NDArray[Any]]:
    offsets = [0]
    for shape, dtype in layouts:
        pages = -(-math.prod(shape) * dtype.itemsize // mmap.PAGESIZE)
        offsets.append(offsets[-1] + pages * mmap.PAGESIZE)
    if offsets[-1] > os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE:
        raise MemoryError(
            f"one batch of observations takes {offsets[-1] / 2**30:.0f} GiB, more than this "
            "machine has: lower num_envs"
        )
    # Unlike a truncation, this cannot shrink the file under a worker whose spaces differ.
    os.posix_fallocate(fd, offsets[-1], 1)
    memory = mmap.mmap(fd, offsets[-1])
    return [
        np.ndarray(shape, dtype, memory, offset)
        for (shape, dtype), offset in zip(layouts, offsets, strict=False)
    ]

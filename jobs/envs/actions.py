"""Random actions, made before the clock starts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CYCLE = 4099  # batches before the sequence repeats; a prime, so that no episode length divides it
_OPEN = 1e10  # and beyond; dm_control gives this for a control with no limit


def action_batches(space: Any, batch_size: int, scale: float, seed: int) -> list[Any]:
    """`CYCLE` different batches for a Gymnasium space of one env.

    They are overlapping windows of one table, in a shuffled order. So each env sees independent
    actions, while memory and cache use stay near those of a single batch.
    """
    random = np.random.default_rng(seed)
    table = _table(space, batch_size + CYCLE, scale, random)
    return [_window(table, slice(start, start + batch_size)) for start in random.permutation(CYCLE)]


def _table(space: Any, rows: int, scale: float, random: np.random.Generator) -> Any:
    """Spaces are told by their attributes, since peers bring their own Gymnasium."""
    if isinstance(parts := getattr(space, "spaces", None), dict):
        return {key: _table(part, rows, scale, random) for key, part in parts.items()}
    if parts is not None:
        return tuple(_table(part, rows, scale, random) for part in parts)
    if space.shape is None:
        raise ValueError(f"cannot make batches of actions for the space {space}")
    shape = (rows, *space.shape)
    if hasattr(space, "low"):
        return _box_table(space, shape, scale, random)
    if hasattr(space, "nvec") or space.shape == ():
        counts = space.nvec if hasattr(space, "nvec") else space.n
        return (getattr(space, "start", 0) + random.integers(counts, size=shape)).astype(
            space.dtype
        )
    return random.integers(2, size=shape, dtype=space.dtype)  # MultiBinary


def _box_table(
    space: Any, shape: tuple[int, ...], scale: float, random: np.random.Generator
) -> NDArray[Any]:
    if space.dtype.kind != "f":
        return np.asarray(random.integers(space.low, space.high, shape, space.dtype, endpoint=True))
    # Where a side is open, the range is 2 wide: -1 to 1, or from the other bound.
    low, high = (np.asarray(bound, np.float64) for bound in (space.low, space.high))
    has_low, has_high = abs(low) < _OPEN, abs(high) < _OPEN
    low = np.where(has_low, low, np.where(has_high, high - 2, -1))
    high = np.where(has_high, high, low + 2)
    middle, reach = low / 2 + high / 2, (high / 2 - low / 2) * scale
    return np.asarray(middle + reach * random.uniform(-1, 1, shape), space.dtype)


def _window(table: Any, rows: slice) -> Any:
    if isinstance(table, dict):
        return {key: _window(part, rows) for key, part in table.items()}
    if isinstance(table, tuple):
        return tuple(_window(part, rows) for part in table)
    return table[rows]

"""Exact equality of the values that envs, wrappers and tasks hold."""

import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np


def first_difference(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    names: Iterable[str] = {**ours, **theirs}
    absent = object()
    return next((n for n in names if not same(ours.get(n, absent), theirs.get(n, absent))), None)


def same(ours: Any, theirs: Any) -> bool:
    """Equal, and of one type, since NumPy rounds by the type."""
    if ours is theirs:
        return True
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, np.ndarray):
        is_alike = (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        return is_alike and ours.tobytes() == theirs.tobytes()
    if isinstance(ours, Mapping):
        return first_difference(ours, theirs) is None
    if isinstance(ours, tuple | list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(ours, gymnasium.spaces.Box):  # its own == allows a tolerance
        return same((ours.low, ours.high, ours.dtype), (theirs.low, theirs.high, theirs.dtype))
    if isinstance(ours, np.random.Generator):
        return same(ours.bit_generator.state, theirs.bit_generator.state)
    if type(ours).__name__ == "MjModel":
        return pickle.dumps(ours) == pickle.dumps(theirs)
    if type(ours).__name__ == "MjData":
        return same((ours.time, ours.qpos, ours.qvel), (theirs.time, theirs.qpos, theirs.qvel))
    return bool(ours == theirs)

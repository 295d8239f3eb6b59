"""Exact equality of the values that envs, wrappers and tasks hold."""

import contextlib
import functools
import hashlib
import itertools
import logging
import pickle
import random
from collections import deque
from collections.abc import Iterable, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from envscale.tasks.registry import WrittenTask

_BULK_OF_A_MODEL = ("_", "mesh_", "tex_", "bvh_", "skin_")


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
    if isinstance(ours, WrittenTask):
        return contents(ours) == contents(theirs)
    return bool(ours == theirs)


def contents(value: Any, decimals: int | None = None) -> str:
    """A checksum of all the data that `value` holds, at any depth. It is the same for a copy."""
    digest, pending = hashlib.sha256(), [value]
    seen: dict[int, Any] = {}  # it keeps them alive, so that no id is used twice
    while pending:
        each = pending.pop()
        digest.update(type(each).__name__.encode())
        if isinstance(each, np.ndarray | np.generic) and not each.dtype.hasobject:
            if decimals is not None and each.dtype.kind == "f":
                each = np.round(each.astype(np.float64), decimals) + 0.0
            digest.update(repr(each.shape).encode() + each.tobytes())
        elif isinstance(each, str | bytes | int | float | complex):
            digest.update(repr(each).encode())
        elif isinstance(each, tuple):  # a copy may share other ones
            pending += each
        elif id(each) not in seen:
            seen[id(each)] = each
            pending += _members(each)
    return digest.hexdigest()[:12]


def _members(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | deque | bytearray):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(contents, value))
    if isinstance(value, np.ndarray):
        return list(value.flat)
    if isinstance(value, FunctionType):
        cells = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is still empty
                cells.append(cell.cell_contents)
        return [value.__qualname__, value.__code__.co_consts, value.__defaults__, *cells]
    if isinstance(value, MethodType):  # a task's own attributes are compared one by one
        return [value.__func__, None if isinstance(value.__self__, WrittenTask) else value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if kind is random.Random:
        return [hash(value.getstate()[1])]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return [value.get_state()]
    if isinstance(value, gymnasium.Space | np.dtype | itertools.count):
        return [repr(value)]
    if kind.__name__ == "MjData":
        return [value.time, value.qpos, value.qvel, value.ctrl]
    if kind.__name__ in ("MjModel", "MjOption"):
        fields = [getattr(value, n) for n in dir(value) if not n.startswith(_BULK_OF_A_MODEL)]
        return [each for each in fields if not callable(each)]
    is_ours = kind.__module__.startswith("envscale.") and not isinstance(value, WrittenTask)
    if is_ours or isinstance(value, type | ModuleType | logging.Logger):
        return []
    slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
    return [*getattr(value, "__dict__", {}).items(), *slots]

"""Pickles that cross between the user's process and a worker, which never runs the main script.

What the main script defines goes out by value. The worker files it under its own `__main__`, so
that it comes back, and goes into saved states, by name.
"""

import functools
import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

from envscale.pool.pickler import Pickler

# A plain pickle of a pipe or a shared value would name a file that the worker does not have.
_PROCESS_REDUCERS: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
_SHARING_FILES = [f"multiprocessing.{name}" for name in ("connection", "heap", "sharedctypes")]

_unpickling = False


class _OutboundPickler(Pickler):
    def __init__(self) -> None:
        super().__init__()
        self.from_main: dict[str, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType):
            if _is_named_in_main(obj):
                self.from_main[obj.__qualname__] = obj
            elif _needs_sending(obj.__module__):
                self.include_code_of(obj.__module__)
        elif (reduce := _PROCESS_REDUCERS.get(type(obj))) and reduce.__module__ in _SHARING_FILES:
            return reduce(obj)
        return super().reducer_override(obj)


class InboundPickler(Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and _is_named_in_main(obj):
            return NotImplemented
        return super().reducer_override(obj)


def dump_for_worker(value: Any) -> bytes:
    pickler = _OutboundPickler()
    # `from_main` has been filled by the time the pickler reaches it.
    return pickler.dumps((value, pickler.from_main))


def load_in_worker(data: bytes) -> Any:
    global _unpickling
    _unpickling = True
    try:
        value, from_main = pickle.loads(data)
    finally:
        _unpickling = False
    vars(sys.modules["__main__"]).update(from_main)
    return value


def is_worker_importing() -> bool:
    """Whether this is a worker, in the middle of importing the user's modules."""
    return _unpickling


def dump_for_parent(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return InboundPickler().dumps(value)


def _is_named_in_main(obj: type | FunctionType) -> bool:
    main = sys.modules["__main__"]
    return obj.__module__ == "__main__" and getattr(main, obj.__qualname__, None) is obj


def _needs_sending(name: str | None) -> bool:
    """Whether a module was loaded straight from a file, where no import would find it."""
    if name is None or name == "__main__" or not hasattr(sys.modules.get(name), "__file__"):
        return False
    return not _can_import(name.partition(".")[0])


@functools.cache
def _can_import(package: str) -> bool:
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return any(finder.find_spec(package, None) for finder in finders)

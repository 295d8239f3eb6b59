"""`gymnasium.wrappers.vector`, with the same names, arguments and values, at a pool's speed.

A name gives a subclass of Gymnasium's wrapper, once that has passed its check against the installed
one. Otherwise it gives Gymnasium's own. So do the names of wrappers that already take a batch at a
time, or spend it in the user's function, in OpenCV or in rendering.
"""

from typing import Any

from gymnasium.wrappers import vector as _gymnasium

from envscale.wrappers._check import checked_wrapper as _checked_wrapper

__all__ = _gymnasium.__all__


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _checked_wrapper(name)


def __dir__() -> list[str]:
    return list(__all__)

"""A user's own C family, loaded from their shared library."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gymnasium import Space, spaces

from envscale._native import __file__ as _native_file
from envscale._native import ffi
from envscale.pool.arguments import ArraySpace
from envscale.pool.settings import whole_number
from envscale.pool.task import InfoKey, Task


def get_include() -> str:
    """The folder to give the C compiler with -I, for `#include "envscale/family.h"`."""
    return str(Path(_native_file).parent / "include")


@dataclass(frozen=True)
class CEnv:
    """An env written against `envscale/family.h`. Pass it to `make` in place of an id."""

    library: str | os.PathLike[str]
    symbol: str  # of a `const es_family` in the library
    observation_space: Space[Any]  # of arrays, or a Dict of them
    action_space: Space[Any]
    max_episode_steps: int | None = None
    info_keys: Sequence[str] = ()  # one per info column, unless the family has info fields
    name: str | None = None  # which its saved states carry; by default the library's file name


class SharedLibraryTask(Task):
    def __init__(self, env: CEnv, **kwargs: Any) -> None:
        limit = kwargs.pop("max_episode_steps", env.max_episode_steps)
        if kwargs:
            raise TypeError(f"a CEnv takes no keyword argument {next(iter(kwargs))!r}")
        if limit is not None:
            self.max_episode_steps = whole_number("max_episode_steps", limit, 1)
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.info_keys = [InfoKey(name) for name in env.info_keys]
        path = Path(env.library).absolute()
        self.older_identities = (f"C env {env.symbol}",)
        self.identity = (
            f"C env {env.symbol} of {env.name or path.name.partition('.')[0]}, "
            f"from {_outline(env.action_space)} to {_outline(env.observation_space)}"
        )
        self._library = ctypes.CDLL(str(path))
        try:
            self._address = ctypes.addressof(ctypes.c_char.in_dll(self._library, env.symbol))
        except ValueError:
            raise ValueError(
                f"{path} exports no {env.symbol!r}: define it as a `const es_family`, not static"
            ) from None

    def family(self, num_threads: int) -> Any:
        return ffi.cast("es_family *", self._address)


def _outline(space: Space[Any]) -> str:
    """Unlike a space's repr, this is the same in every release of Gymnasium."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_outline(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Discrete):
        return f"{space.n} choices"
    if not isinstance(space, ArraySpace):
        raise TypeError(f"a CEnv's spaces must be of arrays, or a Dict of them, not {space!r}")
    return f"{space.dtype}{list(space.shape or ())}"

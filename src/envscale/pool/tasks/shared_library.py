"""A user's own C family, loaded from their shared library."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gymnasium import spaces

from envscale._native import ffi
from envscale.pool.settings import whole_number
from envscale.pool.task import InfoKey, Task


def get_include() -> str:
    """The folder to give the C compiler with -I, for `#include "envscale/family.h"`."""
    from envscale import _native

    return str(Path(_native.__file__).parent / "include")


@dataclass(frozen=True)
class CEnv:
    """An env written against `envscale/family.h`. Pass it to `make` in place of an id."""

    library: str | os.PathLike[str]
    symbol: str  # of a `const es_family` in the library
    observation_space: spaces.Box | spaces.Discrete
    action_space: spaces.Box | spaces.Discrete
    max_episode_steps: int | None = None
    info_keys: Sequence[str] = ()  # one per info column that `step` writes


class SharedLibraryTask(Task):
    def __init__(self, env: CEnv, **kwargs: Any) -> None:
        limit = kwargs.pop("max_episode_steps", env.max_episode_steps)
        if kwargs:
            raise TypeError(f"a CEnv takes no keyword argument {next(iter(kwargs))!r}")
        for space in (env.observation_space, env.action_space):
            if not isinstance(space, spaces.Box | spaces.Discrete):
                raise TypeError(f"a CEnv's spaces must be Box or Discrete, not {space!r}")
        if isinstance(env.action_space, spaces.Discrete) and env.action_space.start != 0:
            raise ValueError("a CEnv's Discrete actions must start at 0")
        if limit is not None:
            self.max_episode_steps = whole_number("max_episode_steps", limit, 1)
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.info_keys = [InfoKey(name) for name in env.info_keys]
        self.identity = f"C env {env.symbol}"
        path = Path(env.library).absolute()
        self._library = ctypes.CDLL(str(path))
        try:
            self._address = ctypes.addressof(ctypes.c_char.in_dll(self._library, env.symbol))
        except ValueError:
            raise ValueError(
                f"{path} exports no {env.symbol!r}: define it as a `const es_family`, not static"
            ) from None

    def family(self, num_threads: int) -> Any:
        return ffi.cast("es_family *", self._address)

"""The Python envs that builders made for a pool in C. No step changes them, so none may be read.

Whoever refers to one keeps it alive. So what is alive after the pool has let go is what a program
can reach, by whatever route.
"""

import gc
import numbers
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium

from envscale.errors import UnsupportedError
from envscale.pool.process.description import layers

Env = gymnasium.Env[Any, Any]

MAX_WRAPPERS = 64
# The attributes whose objects a Python env or wrapper changes in place, or steps with.
CHANGED_BY_STEPS = (
    *("_np_random", "data", "model", "ale", "obs_buffer", "_obs_buffer"),
    *("obs_rms", "return_rms", "discounted_reward", "obs_queue", "stacked_obs"),
    *("return_queue", "length_queue", "time_queue"),
    *("rewards", "episode_returns", "episode_lengths", "episode_times"),
)
_CONSTANTS = ("observation_space", "action_space", "spec", "metadata", "render_mode")


class RetiredEnv(Env):
    """An env that has only what no step changes."""

    def __init__(self, env: Env) -> None:
        vars(self).update({name: getattr(env, name) for name in _CONSTANTS})
        if isinstance(env, gymnasium.Wrapper):
            vars(self)["unwrapped"] = RetiredEnv(env.unwrapped)

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name in (*_CONSTANTS, "close"):
            return super().__getattribute__(name)
        if name == "unwrapped":
            return vars(self).get("unwrapped", self)
        raise _refusal(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise _refusal(name)


def _refusal(name: str) -> UnsupportedError:
    # An AttributeError would let `getattr(env, name, default)` go on in silence.
    error = UnsupportedError(f"this Python env has no {name!r}, since its pool is stepped in C")
    error.advise(process="pass engine='process' to make()")
    return error


@dataclass
class _Part:
    index: int  # of its env
    name: str
    value: object

    def is_held(self) -> bool:
        """Not all of these take a weak reference."""
        alone = _Part(self.index, self.name, object())
        return sys.getrefcount(self.value) > sys.getrefcount(alone.value)


class Leftovers:
    def __init__(self) -> None:
        self._envs: list[tuple[int, weakref.ref[Env]]] = []
        self._parts: list[_Part] = []
        self._newest: list[_Part] = []

    def watch(self, index: int, env: Env) -> None:
        """The caller drops `env` before its next call."""
        self._parts += filter(_Part.is_held, self._newest)
        self._newest = [_Part(index, *part) for layer in nest(env) for part in _parts_of(layer)]
        self._envs += [(index, weakref.ref(layer)) for layer in reversed(nest(env))]

    def held_envs(self) -> list[tuple[int, Env]]:
        """With their indices. A wrapper comes before what it wraps."""
        if any(env() is not None for _, env in self._envs):
            gc.collect()
        return [(index, alive) for index, env in self._envs if (alive := env()) is not None]

    def retire(self) -> None:
        """Make each env that is held unreadable. Refuse if a part of one is held on its own."""
        for _, env in self.held_envs():
            constants = vars(RetiredEnv(env))
            vars(env).clear()
            vars(env).update(constants)
            object.__setattr__(env, "__class__", RetiredEnv)
        parts = [*self._parts, *self._newest]
        if any(map(_Part.is_held, parts)):
            gc.collect()
        if part := next(filter(_Part.is_held, parts), None):
            raise UnsupportedError(
                f"env {part.index} shares its {part.name}, or a view of that, with another env "
                "or with your code, and C would not follow it: share only a copy"
            )


def nest(env: Env) -> list[Env]:
    """The unwrapped env, and then each wrapper outwards."""
    if len(found := layers(env)) > MAX_WRAPPERS + 1:
        raise UnsupportedError(f"at most {MAX_WRAPPERS} wrappers run in C")
    return found[::-1]


def _parts_of(layer: Env) -> Iterator[tuple[str, object]]:
    is_frozen = not getattr(layer, "update_running_mean", True)
    for name in CHANGED_BY_STEPS:
        value = vars(layer).get(name)
        if value is None or isinstance(value, numbers.Number):
            continue
        if type(value).__name__ in ("MjModel", "MjData"):
            # The struct and every view of it refer to one owner of the memory.
            value = (value.qpos0 if name == "model" else value.qpos).base
        if not (is_frozen and name.endswith("_rms")):
            yield f"{type(layer).__name__}.{name}", value

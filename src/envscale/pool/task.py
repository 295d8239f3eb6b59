"""What the native engine needs to know about a task, beside its C family."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from numpy.typing import DTypeLike, NDArray

from envscale._native import lib
from envscale.errors import UnsupportedError, unknown_name

_SIMD_PATHS = ("portable", "avx2", "avx512")  # in the order of es_simd


@dataclass(frozen=True)
class InfoKey:
    """One key of the info dict. Keys take consecutive columns of the family's info row."""

    name: str
    dtype: DTypeLike = np.float64
    shape: tuple[int, ...] = ()
    on_reset: bool = False
    on_step: bool = True
    follows_action_dtype: bool = False  # float32 where the action was
    group: str | None = None  # it stands in info[group], and has a mask even without `masks_info`
    only_where: str | None = None  # reported only where this key of its group is not 0; likewise


class Task(ABC):
    """A task with its keyword arguments applied. The pool keeps it alive."""

    # Of one env. A Dict's leaves lie in the family's row in order, as a C struct's members would.
    observation_space: Space[Any]
    action_space: Space[Any]
    info_keys: Sequence[InfoKey] = ()
    masks_info: bool = True  # False: every key is there for every env, with no `_key` beside it
    max_episode_steps: int | None = None  # the pool applies it, as Gymnasium's TimeLimit would
    metadata: Mapping[str, Any] = {}
    render_mode: str | None = None
    spec: EnvSpec | None = None
    reward_dtype: DTypeLike = np.float64
    seed_limit: int | None = None  # seeds are below this

    # A saved state loads only into a task with the same identity: the task's name, and whatever
    # else (a model's checksum, an option) decides what the env's bytes mean.
    identity: str
    older_identities: Sequence[str] = ()  # which earlier releases wrote for this task
    # Of the env's bytes. Raise it when they change, and teach `upgrade_state` the older one.
    state_version: int = 1
    pool_type: type[Any] | None = None  # a subclass of NativePool, for a task with calls of its own

    @abstractmethod
    def family(self, num_threads: int) -> Any:
        """The `es_family *` to step. Called once; keep on `self` whatever it points to."""

    def reset_options(self, options: Mapping[str, Any]) -> Sequence[float]:
        """The family's `option_count` values for `reset(options=)`, defaults filled in."""
        return ()

    def adapt_controls(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Box actions as the family reads them, in the same shape. NaN must stay NaN."""
        return actions

    def render(self, env: NDArray[np.uint8]) -> Any:
        """What the reference's `render()` returns for an env with these bytes."""
        raise UnsupportedError(f"{self.identity} cannot be rendered")

    def render_envs(self, ids: NDArray[np.int32], envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        """Override this if a picture depends on more than the env's bytes."""
        return tuple(map(self.render, envs))

    def adapt_info(
        self,
        info: dict[str, Any],
        env_ids: NDArray[np.int32],
        observations: NDArray[Any],
        finished: NDArray[np.bool_] | None,
    ) -> dict[str, Any]:
        """Rework the info where the reference lays it out otherwise.

        `finished` is terminated or truncated, in same-step mode only.
        """
        return info

    def save_extras(self, ids: NDArray[np.int32]) -> list[bytes] | None:
        """What these envs keep outside their bytes, to stand behind those in a saved state."""
        return None

    def load_extras(self, extras: list[bytes]) -> Sequence[tuple[NDArray[Any], NDArray[Any]]]:
        """Check saved extras, and change no value.

        Returns pairs of contiguous arrays: one with a row per env of the pool, and one with a row
        per saved env. The pool copies the rows as it restores the envs.
        """
        if any(extras):
            raise ValueError("the state is damaged: its envs are not of this task's size")
        return ()

    def upgrade_state(self, env: bytes, version: int) -> bytes:
        """An env's bytes, saved at an older `state_version`, in today's layout."""
        raise ValueError(f"{self.identity} has no state version {version}")

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what `family` and `render` hold. The pool's threads have ended."""


def simd_path() -> int:
    """The `es_simd` to run: the CPU's best, or the narrower one that ENVSCALE_SIMD names."""
    best: int = lib.es_best_simd()
    name = os.environ.get("ENVSCALE_SIMD")
    if not name:
        return best
    if name not in _SIMD_PATHS:
        raise ValueError(unknown_name("ENVSCALE_SIMD value", name, _SIMD_PATHS))
    if _SIMD_PATHS.index(name) > best:
        raise ValueError(f"ENVSCALE_SIMD={name}, but this CPU stops at {_SIMD_PATHS[best]}")
    return _SIMD_PATHS.index(name)

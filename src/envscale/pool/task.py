"""What the C pool needs to know about a task beside its family, and the hooks that it calls.

Every feature is a hook here, with a default. A task that wraps another forwards them all.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit
from numpy.typing import DTypeLike, NDArray

from envscale._native import lib
from envscale.errors import UnsupportedError, unknown_name
from envscale.pool.arguments import EnvIds
from envscale.pool.envs import ArrayPairs, Envs

Info = dict[str, Any]
Step = tuple[Any, NDArray[Any], NDArray[np.bool_], NDArray[np.bool_], Info]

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


def episode_keys(group: str) -> list[InfoKey]:
    """Those of `RecordEpisodeStatistics`: the return, the length and the seconds."""
    dtypes = {"r": np.float64, "l": np.int64, "t": np.float64}
    return [InfoKey(name, dtype, group=group, only_where="l") for name, dtype in dtypes.items()]


class PythonWrappers(Protocol):
    """Wrappers that need Python, and so run around each C call, on the calling thread."""

    observation_space: Space[Any]  # as the user sees them
    action_space: Space[Any]
    info_keys: Sequence[InfoKey]  # which they add

    def wrap_actions(self, actions: Any, ids: EnvIds | None) -> Any: ...

    def wrap_results(self, result: Step, ids: EnvIds, events: NDArray[np.uint8]) -> Step: ...


class Task(ABC):
    """A task with its keyword arguments applied. The pool keeps it alive."""

    # Of one env. A Dict's leaves lie in the family's row in order, as a C struct's members would.
    observation_space: Space[Any]
    action_space: Space[Any]
    row_keys: Sequence[str] = ()  # a Dict's keys, if the row has them in another order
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
    state_version: int = 1  # of the env's bytes

    adapts_controls = False  # whether the pool must call `adapt_controls`
    adapts_info = False  # and `adapt_info`
    has_physics = False  # and whether it may call `physics_view` and `forward`
    python_wrappers: PythonWrappers | None = None

    @abstractmethod
    def family(self, num_threads: int) -> Any:
        """The `es_family *` to step. Called once; keep on `self` whatever it points to."""

    def commit_hook(self) -> dict[str, Any]:
        """The members of an `es_commit`, which takes up what was written to `expand`'s arrays."""
        return {}

    def attach(self, envs: Envs) -> None:
        """The pool is open."""
        self.envs = envs

    def initialize(self, ids: EnvIds) -> None:  # noqa: B027 (optional)
        """After `attach`: write what these envs' bytes hold from the start, where it is not 0."""

    def reset_options(self, options: Mapping[str, Any]) -> Sequence[float]:
        """The family's `option_count` values for `reset(options=)`, defaults filled in."""
        return ()

    def adapt_controls(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Box actions as the family reads them, in the same shape. NaN must stay NaN."""
        return actions

    def render(self, env: NDArray[np.uint8]) -> Any:
        """What the reference's `render()` returns for an env with these bytes."""
        raise UnsupportedError(f"{self.identity} cannot be rendered")

    def render_envs(self, ids: EnvIds, envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        """Override this if a picture depends on more than the env's bytes."""
        return tuple(map(self.render, envs))

    def adapt_info(
        self,
        info: Info,
        env_ids: EnvIds,
        observations: NDArray[Any],
        finished: NDArray[np.bool_] | None,
    ) -> Info:
        """Rework the info where the reference lays it out otherwise.

        `finished` is terminated or truncated, in same-step mode only.
        """
        return info

    def save_extras(self, ids: EnvIds) -> list[bytes] | None:
        """What these envs keep outside their bytes, to stand behind those in a saved state."""
        return None

    def load_extras(self, extras: list[bytes]) -> ArrayPairs:
        """Check saved extras, and change no value.

        Returns pairs of contiguous arrays: one with a row per env of the pool, and one with a row
        per saved env. The pool copies the rows as it restores the envs.
        """
        if any(extras):
            raise ValueError("the state is damaged: its envs are not of this task's size")
        return ()

    def expand(self, name: str) -> NDArray[np.float64]:
        """A field of the model, with a row per env, for the user to write to."""
        raise TypeError("expand() needs a MuJoCo task")

    def physics_view(self, name: str, envs: NDArray[np.uint8]) -> NDArray[np.float64]:
        """The "qpos" or "qvel" inside these rows of envs' bytes."""
        raise NotImplementedError

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        """Bring an env's bytes up to date with its changed physics, or return why that failed."""
        raise NotImplementedError

    def physics_steps(self) -> tuple[int, int] | None:
        """On lanes: how many there have been, and how many of those MuJoCo took."""
        return None

    def get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        raise _no_python_env(name)

    def set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        raise _no_python_env(name)

    def wrapper_types(self) -> list[type]:
        return [TimeLimit] if self.max_episode_steps else []

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what `family` and `render` hold. The pool's threads have ended."""


def _no_python_env(name: str) -> AttributeError:
    return AttributeError(
        f"an env stepped in C has no Python attribute {name!r}: pass it as a keyword argument of "
        "make(), or pass engine='process'"
    )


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

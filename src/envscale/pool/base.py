"""The `VectorEnv` contract that all engines share.

Wherever an interrupt falls, a call has happened whole or not at all. If it happened, only its
result is lost.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envscale.pool import states
from envscale.pool.arguments import Seeds
from envscale.pool.copying import Copyable
from envscale.pool.guard import Guarded
from envscale.pool.guard import guarded as guarded
from envscale.pool.places import note_pinned
from envscale.pool.settings import Settings

EnvIds = NDArray[np.int32]
Info = dict[str, Any]
Step = tuple[Any, NDArray[Any], NDArray[np.bool_], NDArray[np.bool_], Info]


@dataclass(frozen=True)
class WorkerPlacement:
    """Where one stepping thread or process is, as read back from the kernel."""

    task_id: int  # its thread id or process id
    cpus: tuple[int, ...]
    memory: tuple[int, int] | None  # address and size of the envs that it owns in this process


class Pool(Guarded, Copyable, VectorEnv[Any, Any, NDArray[Any]], ABC):
    """A Gymnasium vector env that also has `send`, `recv`, `get_state` and `set_state`."""

    engine: str
    _state_identity: str  # a saved state loads only into a pool with the same one

    def __init__(
        self,
        settings: Settings,
        observation_space: Space[Any],
        action_space: Space[Any],
        metadata: Mapping[str, Any],
        render_mode: str | None,
    ) -> None:
        self._start_guard()
        self.closed = False
        self.num_envs = settings.num_envs
        self.batch_size = settings.batch_size
        self.num_threads = settings.num_threads
        self.cpus = settings.cpus
        if settings.cpus is not None:
            note_pinned(self, settings.cpus)
        self.autoreset_mode = settings.autoreset_mode
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.metadata = {**metadata, "autoreset_mode": settings.autoreset_mode}
        self.render_mode = render_mode

    # Made on demand: a batched Box holds four arrays, each as long as a batch.
    @functools.cached_property
    def observation_space(self) -> Space[Any]:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @functools.cached_property
    def action_space(self) -> Space[Any]:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    @abstractmethod
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Reset every env, dropping pending results, or those in `options["reset_mask"]`."""

    @abstractmethod
    def step(self, actions: Any) -> Step:
        """Step every env and wait for all, whatever `batch_size` is."""

    @abstractmethod
    def rollout(self, actions: Any) -> Step:
        """A `step` for each of `actions`, with the results stacked: [steps, num_envs, ...]."""

    @abstractmethod
    def async_reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> None:
        """Start what `reset` does, and return. The results come from `recv`."""

    @abstractmethod
    def send(self, actions: Any, env_id: Any = None) -> None:
        """Start a step of the envs in `env_id` (default: all), with a row of `actions` each."""

    @abstractmethod
    def recv(self, *, partial: bool = False) -> Step:
        """The first `batch_size` results that are ready; `info["env_id"]` says whose.

        With `partial`, fewer are returned when fewer are pending.
        """

    @abstractmethod
    def get_state(self, env_ids: Any = None) -> bytes:
        """All that the envs' futures depend on, random generators included."""

    @abstractmethod
    def set_state(self, state: bytes, env_ids: Any = None, *, allow_pickle: bool = False) -> None:
        """Put saved envs in place of `env_ids` (default: all): in order, or one into them all.

        Python envs that another process saved are pickles, and load only with `allow_pickle`.
        """

    @guarded
    def placement(self) -> list[WorkerPlacement]:
        """Each stepping thread or process. On the C engines, the first is the calling thread."""
        return self._placement()

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """`handle, recv, send, step` for use under `jax.jit`. Reset the envs beforehand."""
        raise TypeError(f"xla() needs a pool that is stepped in C, not on the {self.engine} engine")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = f"{self.spec.id}, " if self.spec is not None else ""
        return f"Pool({name}num_envs={self.num_envs}, engine={self.engine!r})"

    def _accepts_identity(self, identity: str) -> bool:
        return identity == self._state_identity

    def _unpack_for(self, state: bytes, count: int) -> states.SavedEnvs:
        """A state of this pool's task, with `count` envs or with one."""
        saved = states.unpack(state)
        if not self._accepts_identity(saved.identity):
            raise ValueError(
                f"the state is of another task: it was saved from {saved.identity!r}, "
                f"and this pool runs {self._state_identity!r}"
            )
        if len(saved.envs) not in (1, count):
            raise ValueError(
                f"the state holds {len(saved.envs)} envs, not {count} or one: "
                "pass as many env_ids as it holds"
            )
        return saved

    @abstractmethod
    def _placement(self) -> list[WorkerPlacement]: ...

"""The `VectorEnv` contract that all engines share.

Wherever an interrupt falls, a call has happened whole or not at all. If it happened, only its
result is lost.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envscale.pool import states
from envscale.pool.arguments import EnvIds as EnvIds
from envscale.pool.arguments import Seeds, env_id_array
from envscale.pool.copying import Copyable
from envscale.pool.guard import Guarded
from envscale.pool.guard import guarded as guarded
from envscale.pool.places import note_pinned
from envscale.pool.settings import Settings
from envscale.pool.task import Info as Info
from envscale.pool.task import Step as Step


@dataclass(frozen=True)
class WorkerPlacement:
    """Where one stepping thread or process is, as read back from the kernel."""

    task_id: int  # its thread id or process id
    cpus: tuple[int, ...]
    memory: tuple[int, int] | None  # address and size of the envs that it owns in this process


class Pool(Guarded, Copyable, VectorEnv[Any, Any, NDArray[Any]], ABC):
    """A Gymnasium vector env that also has `send`, `recv`, `get_state` and `set_state`."""

    engine: str
    # For adapters: each env's own values in SyncVectorEnv's layout, whatever the task's reference
    # has, and never cast to another env's type.
    plain_infos = False
    _state_identity: str  # a saved state loads only into a pool with the same one
    _older_identities: Sequence[str]  # which earlier releases wrote in its place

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

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute `name`, called with the arguments if it is callable."""
        self._was_changed_by_hand |= bool(args or kwargs)
        return self.ask(env_id_array(None, self.num_envs), name, args, kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[Any, ...]:  # type: ignore[override]
        """The envs' own, and so refused in C. VectorEnv's generator is none of theirs."""
        return self.get_attr("np_random")

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """Set `name` in each env: from a list or tuple with a value per env, or to one value."""
        ids = env_id_array(env_ids, self.num_envs)
        if not isinstance(values, list | tuple):
            values = [values] * len(ids)
        if len(values) != len(ids):
            raise ValueError(f"a list of values needs one per env: {len(ids)}, not {len(values)}")
        self._set_attr(name, values, ids)

    @abstractmethod
    def ask(
        self,
        ids: EnvIds,
        name: str,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] = {},
        may_call: bool = True,
    ) -> tuple[Any, ...]:
        """For adapters: `call` on some envs, whose `ids` come from `env_id_array`."""

    @abstractmethod
    def wrapper_types(self, ids: EnvIds) -> tuple[list[type], ...]:
        """For adapters: the classes of each env's wrappers."""

    def expand(self, name: str) -> NDArray[np.float64]:
        """A field of the model, such as "body_mass", as a live array with a row per env."""
        raise TypeError(self._needs_c("expand()"))

    def set_const(self) -> None:
        """Check what was written to the expanded fields, and derive MuJoCo's constants from it.

        The next step or reset would do this too. If a value is refused, all are as they were.
        """
        raise TypeError(self._needs_c("set_const()"))

    @property
    def qpos(self) -> NDArray[np.float64]:
        """A read-only copy, with a row per env. Assign a whole array to move the envs."""
        return self._read_physics("qpos")

    @qpos.setter
    def qpos(self, values: Any) -> None:
        self._write_physics("qpos", values)

    @property
    def qvel(self) -> NDArray[np.float64]:
        """As `qpos`."""
        return self._read_physics("qvel")

    @qvel.setter
    def qvel(self, values: Any) -> None:
        self._write_physics("qvel", values)

    @guarded
    def placement(self) -> list[WorkerPlacement]:
        """Each stepping thread or process. On the C engines, the first is the calling thread."""
        return self._placement()

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
        """`handle, recv, send, step` for use under `jax.jit`. Reset the envs beforehand."""
        raise TypeError(self._needs_c("xla()"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = f"{self.spec.id}, " if self.spec is not None else ""
        return f"Pool({name}num_envs={self.num_envs}, engine={self.engine!r})"

    def _needs_c(self, feature: str) -> str:
        return f"{feature} needs a pool that is stepped in C, not on the {self.engine} engine"

    def _read_physics(self, name: str) -> NDArray[np.float64]:
        raise AttributeError(self._needs_c(name))

    def _write_physics(self, name: str, given: Any) -> None:
        raise AttributeError(self._needs_c(name))

    def _unpack_for(self, state: bytes, count: int) -> states.SavedEnvs:
        """A state of this pool's task, with `count` envs or with one."""
        saved = states.unpack(state)
        has_python_envs = saved.identity.startswith("Python ")
        if has_python_envs and self.engine != "process":
            raise ValueError(
                "the state holds Python envs, and this pool is stepped in C: make the pool with "
                "engine='process', and if another process saved the state, pass allow_pickle=True"
            )
        if saved.identity not in (self._state_identity, *self._older_identities):
            needs_c = self.engine == "process" and not has_python_envs
            advice = "; a state from C needs engine='native' or 'lanes'" if needs_c else ""
            raise ValueError(
                f"the state is of another task: it was saved from {saved.identity!r}, "
                f"and this pool runs {self._state_identity!r}{advice}"
            )
        if len(saved.envs) not in (1, count):
            raise ValueError(
                f"the state holds {len(saved.envs)} envs, not {count} or one: "
                "pass as many env_ids as it holds"
            )
        return saved

    @abstractmethod
    def _set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None: ...

    @abstractmethod
    def _placement(self) -> list[WorkerPlacement]: ...

"""The `VectorEnv` contract that all engines share: the checks and the order of calls.

An engine fills in the abstract methods. They are reached only with checked arguments, from one
thread at a time, in the process that made the pool, and never for an env that is out of order.
"""

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, cast

import numpy as np
from gymnasium import Space
from gymnasium.error import ClosedEnvironmentError, NoAsyncCallError
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envscale.errors import EnvError
from envscale.pool import states
from envscale.pool.arguments import Seeds, env_id_array, seed_list, split_reset_options
from envscale.pool.ledger import EVERY_ENV, Ledger, Stage
from envscale.pool.settings import Settings

EnvIds = NDArray[np.int32]
Info = dict[str, Any]
Step = tuple[Any, NDArray[Any], NDArray[np.bool_], NDArray[np.bool_], Info]

_Pool = TypeVar("_Pool", bound="Pool")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ResetRequest:
    mask: NDArray[np.bool_]
    seeds: list[int | None]  # one per env of the pool, masked or not
    options: dict[str, Any] | None


@dataclass(frozen=True)
class WorkerPlacement:
    """Where one stepping thread or process is, as read back from the kernel."""

    task_id: int  # its thread id or process id
    cpus: tuple[int, ...]
    memory: tuple[int, int] | None  # address and size of the envs that it owns in this process


def guarded(
    method: Callable[Concatenate[_Pool, _Arguments], _Result],
) -> Callable[Concatenate[_Pool, _Arguments], _Result]:
    """Refuse the call after `close`, in a forked child, and beside another thread's call."""

    @functools.wraps(method)
    def call(pool: _Pool, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if os.getpid() != pool._owner_pid:
            raise RuntimeError("a pool does not survive fork: make a new one in the child process")
        if not pool._in_use.acquire(blocking=False):
            raise RuntimeError("another thread is using this pool: give each thread its own")
        try:
            if pool.closed:
                raise ClosedEnvironmentError(f"{method.__name__}: the pool is closed")
            return method(pool, *args, **kwargs)
        finally:
            pool._in_use.release()

    return cast("Callable[Concatenate[_Pool, _Arguments], _Result]", call)


class Pool(VectorEnv[Any, Any, NDArray[Any]], ABC):
    """A Gymnasium vector env that also has `send`, `recv`, `get_state` and `set_state`."""

    engine: str
    _seed_limit: int | None = None
    _state_identity: str  # a saved state loads only into a pool with the same one

    def __init__(
        self,
        settings: Settings,
        observation_space: Space[Any],
        action_space: Space[Any],
        metadata: Mapping[str, Any],
        render_mode: str | None,
    ) -> None:
        self._owner_pid = os.getpid()
        # Re-entrant, so that a Ctrl-C which skips a release cannot lock the user's thread out.
        self._in_use = threading.RLock()
        self._ledger = Ledger(settings.num_envs)
        self._manual_resets = settings.autoreset_mode is AutoresetMode.DISABLED
        self.num_envs = settings.num_envs
        self.batch_size = settings.batch_size
        self.num_threads = settings.num_threads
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

    @guarded
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Reset every env, dropping pending results, or those in `options["reset_mask"]`."""
        request = self._prepare_reset(seed, options)
        self._ledger.refuse("reset with a mask", ~request.mask, Stage.PENDING, Stage.NEW)
        self._ledger.mark(request.mask, Stage.NEW)  # until the reset has succeeded
        result = self._reset(request)
        self._ledger.mark(request.mask, Stage.READY)
        return result

    @guarded
    def step(self, actions: Any) -> Step:
        """Step every env and wait for all, whatever `batch_size` is."""
        if self._ledger.counts.ready != self.num_envs:
            self._ledger.refuse("step", EVERY_ENV, Stage.PENDING, Stage.NEW, Stage.ENDED)
        self._stage_actions(actions, None)
        if not self._manual_resets:
            return self._step()
        try:
            result = self._step()
        except EnvError as error:
            if error.result is not None:
                self._ledger.mark(self._ended(error.result), Stage.ENDED)
            raise
        self._ledger.mark(self._ended(result), Stage.ENDED)
        return result

    @guarded
    def async_reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> None:
        """Start what `reset` does, and return. The results come from `recv`."""
        request = self._prepare_reset(seed, options)
        self._ledger.mark(request.mask, Stage.PENDING)
        self._async_reset(request)

    @guarded
    def send(self, actions: Any, env_id: Any = None) -> None:
        """Start a step of the envs in `env_id` (default: all), with a row of `actions` each."""
        ids = self._ledger.ids_to_send(env_id)
        self._stage_actions(actions, ids)
        # Marked before the send and cleared after the recv, so that wherever a Ctrl-C falls, no
        # env is sent twice.
        self._ledger.mark(ids, Stage.PENDING)
        self._send(ids)

    @guarded
    def recv(self, *, partial: bool = False) -> Step:
        """The first `batch_size` results that are ready; `info["env_id"]` says whose.

        With `partial`, fewer are returned when fewer are pending.
        """
        pending = self._ledger.counts.pending
        if pending == 0:
            raise NoAsyncCallError("recv: nothing is pending; call send() first", "send")
        if pending < self.batch_size and not partial:
            raise NoAsyncCallError(
                f"recv: only {pending} envs are pending and batch_size is {self.batch_size}; "
                "send more, or call recv(partial=True)",
                "send",
            )
        try:
            result = self._recv(min(pending, self.batch_size))
        except EnvError as error:
            if error.result is not None:
                self._mark_received(error.result)
            raise
        self._mark_received(result)
        return result

    @guarded
    def get_state(self, env_ids: Any = None) -> bytes:
        """All that the envs' futures depend on, random generators included."""
        ids = env_id_array(env_ids, self.num_envs)
        self._ledger.refuse("get_state", ids, Stage.PENDING, Stage.NEW)
        return states.pack(self._save(ids))

    @guarded
    def set_state(self, state: bytes, env_ids: Any = None) -> None:
        """Put saved envs in place of `env_ids` (default: all), in order."""
        ids = env_id_array(env_ids, self.num_envs)
        saved = states.unpack(state)
        if saved.identity != self._state_identity:
            raise ValueError(
                f"the state is of another task: it was saved from {saved.identity!r}, "
                f"and this pool runs {self._state_identity!r}"
            )
        if len(saved.envs) != len(ids):
            raise ValueError(
                f"the state holds {len(saved.envs)} envs, not {len(ids)}: "
                "pass as many env_ids as it holds"
            )
        self._ledger.refuse("set_state", ids, Stage.PENDING)
        self._restore(ids, saved)
        self._ledger.mark(ids, Stage.READY)
        if self._manual_resets:
            self._ledger.mark(ids[np.array(saved.ended)], Stage.ENDED)

    @guarded
    def render(self) -> tuple[Any, ...]:
        self._ledger.refuse("render", EVERY_ENV, Stage.PENDING, Stage.NEW)
        return self._render()

    @guarded
    def placement(self) -> list[WorkerPlacement]:
        """Each stepping thread or process. On the C engines, the first is the calling thread."""
        return self._placement()

    def close(self, **kwargs: Any) -> None:
        # A forked child has none of the workers, and must not end its parent's.
        if not self.closed and os.getpid() == self._owner_pid:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pool cannot be pickled or copied: use get_state() and set_state()")

    def __repr__(self) -> str:
        name = f"{self.spec.id}, " if self.spec is not None else ""
        return f"Pool({name}num_envs={self.num_envs}, engine={self.engine!r})"

    @guarded
    def _close(self) -> None:
        self.closed = True
        self._shut_down()

    def _prepare_reset(self, seed: Seeds, options: dict[str, Any] | None) -> ResetRequest:
        mask, env_options = split_reset_options(options, self.num_envs)
        request = ResetRequest(mask, seed_list(seed, self.num_envs, self._seed_limit), env_options)
        self._check_reset(request)
        if mask.all() and (pending := self._ledger.at(Stage.PENDING)).any():
            self._drop_pending()
            self._ledger.mark(pending, Stage.NEW)
        self._ledger.refuse("reset with a mask", mask, Stage.PENDING)
        return request

    def _mark_received(self, result: Step) -> None:
        ids = result[4]["env_id"]
        self._ledger.mark(ids, Stage.READY)
        if self._manual_resets:
            self._ledger.mark(ids[self._ended(result)], Stage.ENDED)

    def _ended(self, result: Step) -> NDArray[np.bool_]:
        """Per row, whether its episode is over."""
        return result[2] | result[3]

    def _check_reset(self, request: ResetRequest) -> None:
        """Raise if the engine can tell beforehand that the options are wrong."""

    @abstractmethod
    def _stage_actions(self, actions: Any, ids: EnvIds | None) -> None:
        """Check the actions of `ids` (None: all) and copy them for `_step` or `_send`."""

    @abstractmethod
    def _reset(self, request: ResetRequest) -> tuple[Any, Info]: ...

    @abstractmethod
    def _step(self) -> Step: ...

    @abstractmethod
    def _async_reset(self, request: ResetRequest) -> None: ...

    @abstractmethod
    def _send(self, ids: EnvIds) -> None: ...

    @abstractmethod
    def _recv(self, count: int) -> Step:
        """`count` results with `info["env_id"]` (int32); by id when batch_size is num_envs."""

    @abstractmethod
    def _drop_pending(self) -> None:
        """Wait for whatever was really sent, and forget its results."""

    @abstractmethod
    def _save(self, ids: EnvIds) -> states.SavedEnvs: ...

    @abstractmethod
    def _restore(self, ids: EnvIds, saved: states.SavedEnvs) -> None:
        """Restore all of `ids`, or raise and change none."""

    @abstractmethod
    def _render(self) -> tuple[Any, ...]: ...

    @abstractmethod
    def _placement(self) -> list[WorkerPlacement]: ...

    @abstractmethod
    def _shut_down(self) -> None: ...

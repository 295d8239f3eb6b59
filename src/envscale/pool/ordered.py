"""The order of calls, for an engine that keeps it in Python.

The abstract methods are reached only with checked arguments, and never for an env out of order.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.error import NoAsyncCallError
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envscale.errors import EnvError
from envscale.pool import states
from envscale.pool.arguments import Seeds, env_id_array, seed_list, split_reset_options
from envscale.pool.base import EnvIds, Info, Pool, Step, guarded
from envscale.pool.ledger import EVERY_ENV, Ledger, Stage


@dataclass(frozen=True)
class ResetRequest:
    mask: NDArray[np.bool_]
    seeds: list[int | None]  # one per env of the pool, masked or not
    options: dict[str, Any] | None


class OrderedPool(Pool):
    _seed_limit: int | None = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._ledger = Ledger(self.num_envs)
        self._manual_resets = self.autoreset_mode is AutoresetMode.DISABLED

    @guarded
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        request = self._prepare_reset(seed, options)
        self._ledger.refuse("reset with a mask", ~request.mask, Stage.PENDING, Stage.NEW)
        self._ledger.mark(request.mask, Stage.NEW)  # until the reset has succeeded
        result = self._reset(request)
        self._ledger.mark(request.mask, Stage.READY)
        return result

    @guarded
    def step(self, actions: Any) -> Step:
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
        request = self._prepare_reset(seed, options)
        self._ledger.mark(request.mask, Stage.PENDING)
        self._async_reset(request)

    @guarded
    def send(self, actions: Any, env_id: Any = None) -> None:
        ids = self._ledger.ids_to_send(env_id)
        self._stage_actions(actions, ids)
        # Marked before the send and cleared after the recv, so that wherever a Ctrl-C falls, no
        # env is sent twice.
        self._ledger.mark(ids, Stage.PENDING)
        self._send(ids)

    @guarded
    def recv(self, *, partial: bool = False) -> Step:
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
        ids = env_id_array(env_ids, self.num_envs)
        self._ledger.refuse("get_state", ids, Stage.PENDING, Stage.NEW)
        return states.pack(self._save(ids))

    @guarded
    def set_state(self, state: bytes, env_ids: Any = None) -> None:
        ids = env_id_array(env_ids, self.num_envs)
        saved = self._unpack_for(state, len(ids))
        if len(saved.envs) < len(ids):
            saved = replace(saved, envs=saved.envs * len(ids), ended=saved.ended * len(ids))
        self._ledger.refuse("set_state", ids, Stage.PENDING)
        self._restore(ids, saved)
        self._ledger.mark(ids, Stage.READY)
        if self._manual_resets:
            self._ledger.mark(ids[np.array(saved.ended)], Stage.ENDED)

    @guarded
    def render(self) -> tuple[Any, ...]:
        self._ledger.refuse("render", EVERY_ENV, Stage.PENDING, Stage.NEW)
        return self._render()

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

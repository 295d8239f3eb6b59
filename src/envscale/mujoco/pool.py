"""The calls that only a pool of MuJoCo envs has."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco.exact.engine import LoneEnv
from envscale.mujoco.language.rules import EnvView
from envscale.pool.arguments import Seeds, env_id_array
from envscale.pool.base import EnvIds, guarded
from envscale.pool.native import NativePool
from envscale.pool.settings import Settings

_SIGNAL_CHECK_NS = 50_000_000


class MujocoPool(NativePool):
    _task: Any  # a MujocoTask, which names this class

    def __init__(self, task: Any, settings: Settings, engine: str) -> None:
        super().__init__(task, settings, engine)
        task.attach(self.num_envs, functools.partial(_wait_for_steps, self._id))

    @guarded
    def expand(self, name: str) -> NDArray[np.float64]:
        """A field of the model, such as "body_mass", as a live array with a row per env."""
        values: NDArray[np.float64] = self._task.open_expansions().expand(name)
        self._was_changed_by_hand = True
        return values

    @guarded
    def set_const(self) -> None:
        """Check what was written to the expanded fields, and derive MuJoCo's constants from it.

        The next step or reset would do this too. If a value is refused, all are as they were.
        """
        self._commit()

    def xla(self) -> Any:
        self.set_const()
        return super().xla()

    @property
    def qpos(self) -> NDArray[np.float64]:
        """A read-only copy, with a row per env. Assign a whole array to move the envs."""
        return self._read_state("qpos")

    @qpos.setter
    def qpos(self, values: Any) -> None:
        self._write_state("qpos", values)

    @property
    def qvel(self) -> NDArray[np.float64]:
        """As `qpos`."""
        return self._read_state("qvel")

    @qvel.setter
    def qvel(self, values: Any) -> None:
        self._write_state("qvel", values)

    @guarded
    def _read_state(self, name: str) -> NDArray[np.float64]:
        envs, _, _ = self._copy_out(name, env_id_array(None, self.num_envs))
        values: NDArray[np.float64] = getattr(EnvView(self._task.rules, envs), name).copy()
        values.flags.writeable = False  # a write to it would be lost
        return values

    @guarded
    def _write_state(self, name: str, given: Any) -> None:
        ids = env_id_array(None, self.num_envs)
        envs, elapsed, ended = self._copy_out(name, ids)
        rows = getattr(EnvView(self._task.rules, envs), name)
        values = np.asarray(given)
        if values.dtype.kind not in "iuf":
            raise TypeError(f"{name} takes numbers, not {values.dtype}")
        if values.shape not in (rows.shape, rows.shape[1:]):
            raise ValueError(f"{name} has the shape {rows.shape}, not {values.shape}")
        changed = ids[(rows != values).any(axis=1)]
        rows[:] = values
        for env_id in changed.tolist():
            if not np.isfinite(rows[env_id]).all():
                raise ValueError(f"{name} of env {env_id} must be finite, not {rows[env_id]}")
            aligned = envs[env_id].copy()
            if failure := LoneEnv(self._task.engine, aligned, env_id).observe():
                raise ValueError(f"{name} of env {env_id} is refused by {failure}")
            envs[env_id] = aligned
        if changed.size:
            self._copy_in(changed, envs[changed], elapsed[changed], ended[changed])

    def _commit(self) -> None:
        if self._task.expansions is not None:
            self._task.expansions.commit()

    # Every step, reset, picture and saved state passes through one of these three.

    def _actions(
        self, actions: Any, shape: tuple[int, ...], ids: EnvIds | None
    ) -> tuple[NDArray[Any], int]:
        self._commit()
        return super()._actions(actions, shape, ids)

    def _request_reset(
        self, function: Callable[..., int], seed: Seeds, options: Any, *batch: Any
    ) -> None:
        self._commit()
        super()._request_reset(function, seed, options, *batch)

    def _copy_out(
        self, call: str, ids: EnvIds
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint32], NDArray[np.bool_]]:
        self._commit()
        return super()._copy_out(call, ids)


def _wait_for_steps(handle: int) -> None:
    """Until no worker reads a model. Results that are pending stay so."""
    while lib.es_pool_wait(handle, _SIGNAL_CHECK_NS) == lib.ES_TIMED_OUT:
        pass

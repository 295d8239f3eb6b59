"""Brax: physics compiled by JAX, on whatever devices JAX has."""

import math
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

from envscale.jobs.envs.families import task_name
from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.methods.stepper import PoolStepper, Stepper
from envscale.study.spec import CellSpec, EnvSpec, RankSpec

_NAMES = {
    "InvertedDoublePendulum": "inverted_double_pendulum",
    "InvertedPendulum": "inverted_pendulum",
}
_EPISODE_STEPS = {"Pusher": 100, "Reacher": 50}
_RENAMED = {"frame_skip": "n_frames", "max_episode_steps": "episode_length"}


class Brax(Method):
    peer = "brax"
    only_family = "mujoco"
    setup_seconds = 60.0
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "backend": ("generalized", "mjx", "positional", "spring")
    }

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ("brax", "jax")

    def caveat(self, cell: CellSpec) -> str:
        return (
            f"another simulator (Brax's {self.option(cell, 'backend')} physics, float32) and its "
            "own version of the task; a reset restores the first state"
        )

    def recipe(self, cell: CellSpec) -> str:
        return call_text("brax.envs.create", **self._arguments(cell), batch_size=cell.num_envs)

    def open(self, rank: RankSpec) -> Stepper:
        # On CPUs, JAX keeps several cores busy only if each is a device of its own.
        devices = f"--xla_force_host_platform_device_count={rank.placement.workers}"
        os.environ["XLA_FLAGS"] = f"{devices} {os.environ.get('XLA_FLAGS', '')}"
        stepper = _BraxStepper(_Pool(self._arguments(rank.cell), rank), rank)
        stepper.run(2)  # compiles; twice, as a stepped state differs in type from a reset one
        return stepper

    def _arguments(self, cell: CellSpec) -> dict[str, Any]:
        task = task_name(cell.env.id)
        return {
            "env_name": _NAMES.get(task, task.lower()),
            "backend": self.option(cell, "backend"),
            "episode_length": _EPISODE_STEPS.get(task, 1000),
            **{_RENAMED.get(key, key): value for key, value in cell.env.kwargs.items()},
        }


class _Pool:
    def __init__(self, arguments: dict[str, Any], rank: RankSpec) -> None:
        import jax
        import numpy as np
        from brax import envs

        self.devices = jax.local_devices()[: math.gcd(jax.local_device_count(), rank.num_envs)]
        try:
            env = envs.create(**arguments, batch_size=rank.num_envs // len(self.devices))
        except (TypeError, NotImplementedError) as error:
            raise UnavailableError(f"Brax's task lacks a setting: {error}") from error
        ones = np.ones(env.action_size, np.float32)
        self.single_action_space = SimpleNamespace(
            low=-ones, high=ones, shape=ones.shape, dtype=ones.dtype
        )
        keys = jax.random.split(jax.random.PRNGKey(rank.seed), len(self.devices))
        self._state = jax.pmap(env.reset, devices=self.devices)(keys)
        self._step, self._fetch = jax.pmap(env.step, devices=self.devices), jax.device_get

    def step(self, actions: Any) -> Any:
        by_device = actions.reshape(len(self.devices), -1, actions.shape[-1])
        self._state = state = self._step(self._state, by_device)
        return self._fetch((state.obs, state.reward, state.done))

    def close(self) -> None:
        del self._state


class _BraxStepper(PoolStepper):
    def time_reset(self) -> float:
        return 0.0  # every step chooses between the next state and the first, at the same cost

    def ended(self, result: Any) -> Any:
        return result[2]

    def versions(self) -> dict[str, str]:
        return {"jax_device": self.pool.devices[0].device_kind}

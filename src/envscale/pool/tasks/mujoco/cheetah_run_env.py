"""dm_control's own cheetah run behind Gymnasium's interface: what the native task equals."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray

from envscale.pool.tasks.mujoco import library

_Vector = NDArray[np.float64]


def spec(env_id: str) -> EnvSpec:
    """For `gymnasium.make`. It is not registered, since other packages register these ids."""
    return EnvSpec(env_id, entry_point=f"{__name__}:CheetahRunEnv", max_episode_steps=1000)


def spaces() -> tuple[Space[Any], Space[Any]]:
    """Of observations (8 positions, then 9 velocities) and of actions."""
    return Box(-np.inf, np.inf, (17,), np.float64), Box(-1.0, 1.0, (6,), np.float64)


class CheetahRunEnv(gymnasium.Env[_Vector, _Vector]):
    """It never ends: the time limit is in `spec`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 100}  # noqa: RUF012 (as Env has it)

    def __init__(
        self, render_mode: str | None = None, render_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        from dm_control.suite import cheetah

        with library.silenced_warnings():
            self._env = cheetah.run(np.inf, environment_kwargs={"flat_observation": True})
        self.physics = self._env.physics
        self.observation_space, self.action_space = spaces()
        self.render_mode = render_mode
        self._render_kwargs = render_kwargs or {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Vector, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._env.task.random.seed(seed)
        return self._env.reset().observation["observations"], {}

    def step(self, action: _Vector) -> tuple[_Vector, float, bool, bool, dict[str, Any]]:
        result = self._env.step(action)
        return result.observation["observations"], result.reward, False, False, {}

    def render(self) -> Any:
        return self.physics.render(**self._render_kwargs) if self.render_mode else None

    def close(self) -> None:
        self.physics.free()

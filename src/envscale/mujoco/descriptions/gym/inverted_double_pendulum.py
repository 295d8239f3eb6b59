"""InvertedDoublePendulum."""

from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymBuiltin
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


def _penalties(env: Env) -> tuple[Array, Array]:
    """For the tip's distance from the top, and for the poles' speeds."""
    x, _, z = env.site_xpos[0]
    return 0.01 * x**2 + (z - 2) ** 2, 1e-3 * env.qvel[1] ** 2 + 5e-3 * env.qvel[2] ** 2


class V5(GymBuiltin):
    has_normal_velocities = True
    observed_forces = 1

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {1: (-0.57, 0.57)}  # the tilt at which a straight pendulum's tip falls to 1 m

    def observe(self, env: Env) -> Array:
        angles = env.qpos[1:]
        clipped = np.append(env.qvel, env.qfrc_constraint[: self.observed_forces]).clip(-10, 10)
        return np.hstack([env.qpos[0], np.sin(angles), np.cos(angles), clipped])

    def _outcome(self, env: Env) -> Outcome:
        has_fallen = env.site_xpos[0, 2] <= 1
        survival = self.given.healthy_reward * ~has_fallen
        distance, speed = _penalties(env)
        infos = {
            "reward_survive": survival,
            "distance_penalty": -distance,
            "velocity_penalty": -speed,
        }
        return Outcome(survival - distance - speed, has_fallen, infos)


class V4(V5):
    fixed = MappingProxyType({"reset_noise_scale": 0.1})
    observed_forces = 3

    def _outcome(self, env: Env) -> Outcome:
        distance, speed = _penalties(env)
        return Outcome(10 - distance - speed, env.site_xpos[0, 2] <= 1)

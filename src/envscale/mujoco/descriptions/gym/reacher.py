"""Reacher. The model's last two joints place the goal."""

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymBuiltin
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


def _miss(env: Env) -> Array:
    return env.body("fingertip").xpos - env.body("target").xpos


class V5(GymBuiltin):
    observed_axes = 2

    def reset(self, env: Env) -> None:
        def place_goal() -> Array:
            env.qpos[-2:] = env.uniform(-0.2, 0.2, 2)
            return np.linalg.norm(env.qpos[-2:]) >= 0.2

        env.qpos += env.uniform(-0.1, 0.1, env.qpos.size)
        env.retry(place_goal)
        env.qvel += env.uniform(-0.005, 0.005, env.qvel.size)
        env.qvel[-2:] = 0

    def observe(self, env: Env) -> Array:
        arm = env.qpos[:2]
        miss = _miss(env)[: self.observed_axes]
        return np.hstack([np.cos(arm), np.sin(arm), env.qpos[2:], env.qvel[:2], miss])

    def _outcome(self, env: Env) -> Outcome:
        distance = -np.linalg.norm(_miss(env)) * self.given.reward_dist_weight
        effort = -env.action_cost(self.given.reward_control_weight)
        return Outcome(distance + effort, infos={"reward_dist": distance, "reward_ctrl": effort})


class V4(V5):
    """It is paid for where it was before the step."""

    observed_axes = 3

    def tracked(self, env: Env) -> Array:
        return _miss(env)

    def _outcome(self, env: Env) -> Outcome:
        distance, effort = -np.linalg.norm(env.tracked_before(3)), -env.action_cost(1)
        return Outcome(distance + effort, infos={"reward_dist": distance, "reward_ctrl": effort})

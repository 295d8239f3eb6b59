"""Reacher. The model's last two joints place the goal."""

from typing import Any

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymDescription
from envscale.mujoco.language.description import Env, Outcome
from envscale.mujoco.language.values import Value, join


def _miss(env: Env) -> Any:
    return env.body("fingertip").xpos - env.body("target").xpos


class V5(GymDescription):
    observed_axes = 2

    def start(self, env: Env) -> None:
        def place_goal() -> Any:
            env.qpos[-2:] = env.uniform(-0.2, 0.2, 2)
            return env.qpos[-2:].norm() >= 0.2

        env.qpos += env.uniform(-0.1, 0.1, env.qpos.size)
        env.retry(place_goal)
        env.qvel += env.uniform(-0.005, 0.005, env.qvel.size)
        env.qvel[-2:] = 0

    def observe(self, env: Env) -> Value:
        arm: Any = env.qpos[:2]
        miss = _miss(env)[: self.observed_axes]
        return join(np.cos(arm), np.sin(arm), env.qpos[2:], env.qvel[:2], miss)

    def score(self, env: Env) -> Outcome:
        distance = -_miss(env).norm() * self.given.reward_dist_weight
        effort = -env.action_cost(self.given.reward_control_weight)
        return Outcome(distance + effort, infos={"reward_dist": distance, "reward_ctrl": effort})


class V4(V5):
    """It is paid for where it was before the step."""

    observed_axes = 3

    def track(self, env: Env) -> Any:
        return _miss(env)

    def score(self, env: Env) -> Outcome:
        distance, effort = -env.tracked_before.norm(), -env.action_cost(1)
        return Outcome(distance + effort, infos={"reward_dist": distance, "reward_ctrl": effort})

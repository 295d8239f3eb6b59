"""Pusher. The model's last four joints place the object and the goal."""

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymBuiltin
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome

_ARM_JOINTS = 7


class V5(GymBuiltin):
    least_positions = _ARM_JOINTS

    def reset(self, env: Env) -> None:
        def place_object() -> Array:
            env.qpos[-4:-2] = env.uniform([-0.3, -0.2], [0, 0.2])
            return np.linalg.norm(env.qpos[-4:-2]) <= 0.17

        env.retry(place_object)
        env.qpos[-2:] = 0
        env.qvel += env.uniform(-0.005, 0.005, env.qvel.size)
        env.qvel[-4:] = 0

    def observe(self, env: Env) -> Array:
        places = env.body("tips_arm", "object", "goal").xpos
        return np.hstack([env.qpos[:_ARM_JOINTS], env.qvel[:_ARM_JOINTS], places.ravel()])

    def _outcome(self, env: Env) -> Outcome:
        tip, thing, goal = env.body("tips_arm", "object", "goal").xpos
        distance = -np.linalg.norm(thing - goal) * self.given.reward_dist_weight
        effort = -env.action_cost(self.given.reward_control_weight)
        nearness = -np.linalg.norm(thing - tip) * self.given.reward_near_weight
        infos = {"reward_dist": distance, "reward_ctrl": effort, "reward_near": nearness}
        return Outcome(distance + effort + nearness, infos=infos)

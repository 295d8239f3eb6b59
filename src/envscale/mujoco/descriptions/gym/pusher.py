"""Pusher. The model's last four joints place the object and the goal."""

from typing import Any

from envscale.mujoco.descriptions.gym.common import GymDescription
from envscale.mujoco.language.description import Env, Outcome
from envscale.mujoco.language.values import Value, join

_ARM_JOINTS = 7


class V5(GymDescription):
    least_positions = _ARM_JOINTS

    def start(self, env: Env) -> None:
        def place_object() -> Any:
            env.qpos[-4:-2] = env.uniform([-0.3, -0.2], [0, 0.2])
            return env.qpos[-4:-2].norm() <= 0.17

        env.retry(place_object)
        env.qpos[-2:] = 0
        env.qvel += env.uniform(-0.005, 0.005, env.qvel.size)
        env.qvel[-4:] = 0

    def observe(self, env: Env) -> Value:
        places = env.body("tips_arm", "object", "goal").xpos
        return join(env.qpos[:_ARM_JOINTS], env.qvel[:_ARM_JOINTS], places)

    def score(self, env: Env) -> Outcome:
        tip, thing, goal = env.body("tips_arm", "object", "goal").xpos
        distance = -(thing - goal).norm() * self.given.reward_dist_weight
        effort = -env.action_cost(self.given.reward_control_weight)
        nearness = -(thing - tip).norm() * self.given.reward_near_weight
        infos = {"reward_dist": distance, "reward_ctrl": effort, "reward_near": nearness}
        return Outcome(distance + effort + nearness, infos=infos)

"""Swimmer."""

from envscale.mujoco.descriptions.gym.common import (
    GymDescription,
    position_infos,
    velocity,
    velocity_infos,
)
from envscale.mujoco.language.description import Env, Infos, Outcome
from envscale.mujoco.language.values import Value


class _Swimmer(GymDescription):
    root_positions = least_positions = 2
    forward_infos: tuple[str, ...]

    def track(self, env: Env) -> Value:
        return env.qpos[:2]

    def score(self, env: Env) -> Outcome:
        speed = velocity(env)
        forward = self.given.forward_reward_weight * speed[0]
        effort = env.action_cost(self.given.ctrl_cost_weight)
        infos = {
            **position_infos(env.qpos[:2]),
            **velocity_infos(speed),
            **dict.fromkeys(self.forward_infos, forward),
            "reward_ctrl": -effort,
        }
        return Outcome(forward - effort, infos=infos)


class V5(_Swimmer):
    forward_infos = ("reward_forward",)

    def describe(self, env: Env) -> Infos:
        return position_infos(env.qpos[:2])


class V4(_Swimmer):
    forward_infos = ("reward_fwd", "forward_reward")

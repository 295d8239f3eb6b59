"""Swimmer."""

from envscale.mujoco.descriptions.gym.common import (
    GymBuiltin,
    Infos,
    position_infos,
    velocity_infos,
)
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


class _Swimmer(GymBuiltin):
    root_positions = least_positions = 2
    forward_infos: tuple[str, ...]
    has_position_at_reset = False

    def tracked(self, env: Env) -> Array:
        return env.qpos[:2]

    def _outcome(self, env: Env) -> Outcome:
        speed = self.velocity(env)
        forward = self.given.forward_reward_weight * speed[0]
        effort = env.action_cost(self.given.ctrl_cost_weight)
        infos = {
            **({} if self.has_position_at_reset else position_infos(env.qpos[:2])),
            **velocity_infos(speed),
            **dict.fromkeys(self.forward_infos, forward),
            "reward_ctrl": -effort,
        }
        return Outcome(forward - effort, infos=infos)


class V5(_Swimmer):
    forward_infos = ("reward_forward",)
    has_position_at_reset = True

    def info(self, env: Env) -> Infos:
        return position_infos(env.qpos[:2])


class V4(_Swimmer):
    forward_infos = ("reward_fwd", "forward_reward")

"""Walker2d."""

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymBuiltin, Infos, is_between
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


class Planar(GymBuiltin):
    root_positions = 1

    def observe(self, env: Env) -> Array:
        return np.hstack([self.positions(env), env.qvel.clip(-10, 10)])

    def tracked(self, env: Env) -> Array:
        return env.qpos[:1]

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {1: self.given.healthy_z_range, 2: self.given.healthy_angle_range}

    def is_healthy(self, env: Env) -> Array:
        is_high = is_between(env.qpos[1], self.given.healthy_z_range)
        return is_high & is_between(env.qpos[2], self.given.healthy_angle_range)


class V5(Planar):
    def info(self, env: Env) -> Infos:
        rise = env.qpos[1] - env.model.qpos0[1]
        return {"x_position": env.qpos[0], "z_distance_from_origin": rise}

    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy = self.velocity(env)[0], self.is_healthy(env)
        forward = self.given.forward_reward_weight * speed
        survival = is_healthy * self.given.healthy_reward
        effort = env.action_cost(self.given.ctrl_cost_weight)
        infos = {
            "x_velocity": speed,
            "reward_forward": forward,
            "reward_ctrl": -effort,
            "reward_survive": survival,
        }
        return Outcome((forward + survival) - effort, self.ends(is_healthy), infos)


class V4(Planar):
    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy = self.velocity(env)[0], self.is_healthy(env)
        gains = self.given.forward_reward_weight * speed + self.v4_survival(is_healthy)
        reward = gains - env.action_cost(self.given.ctrl_cost_weight)
        infos = {"x_position": env.qpos[0], "x_velocity": speed}
        return Outcome(reward, self.ends(is_healthy), infos)

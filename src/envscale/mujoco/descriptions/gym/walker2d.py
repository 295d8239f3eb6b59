"""Walker2d."""

from typing import Any

from envscale.mujoco.descriptions.gym.common import GymDescription, velocity
from envscale.mujoco.language.description import Env, Infos, Outcome
from envscale.mujoco.language.values import Value, join


class Planar(GymDescription):
    root_positions = 1

    def observe(self, env: Env) -> Value:
        return join(self.positions(env), env.qvel.clip(-10, 10))

    def track(self, env: Env) -> Value:
        return env.qpos[:1]

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {1: self.given.healthy_z_range, 2: self.given.healthy_angle_range}

    def is_healthy(self, env: Env) -> Any:
        is_high = env.qpos[1].all_inside(*self.given.healthy_z_range)
        return is_high & env.qpos[2].all_inside(*self.given.healthy_angle_range)


class V5(Planar):
    def describe(self, env: Env) -> Infos:
        rise = env.qpos[1] - env.model.qpos0[1]
        return {"x_position": env.qpos[0], "z_distance_from_origin": rise}

    def score(self, env: Env) -> Outcome:
        speed, is_healthy = velocity(env)[0], self.is_healthy(env)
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
    def score(self, env: Env) -> Outcome:
        speed, is_healthy = velocity(env)[0], self.is_healthy(env)
        gains = self.given.forward_reward_weight * speed + self.v4_survival(is_healthy)
        reward = gains - env.action_cost(self.given.ctrl_cost_weight)
        infos = {"x_position": env.qpos[0], "x_velocity": speed}
        return Outcome(reward, self.ends(is_healthy), infos)

"""Ant."""

from types import MappingProxyType
from typing import Any

import numpy as np

from envscale.mujoco.descriptions.gym.common import (
    GymDescription,
    position_infos,
    velocity,
    velocity_infos,
)
from envscale.mujoco.language.description import Env, Infos, Outcome
from envscale.mujoco.language.values import Value, join


class _Ant(GymDescription):
    root_positions = 2
    has_normal_velocities = True

    def track(self, env: Env) -> Value:
        return env.body(self.given.main_body).xpos[:2]

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {2: self.given.healthy_z_range}

    def is_healthy(self, env: Env) -> Any:
        low, high = self.given.healthy_z_range
        is_finite = env.qpos_and_qvel.all_inside(-np.inf, np.inf)
        return is_finite & (low <= env.qpos[2]) & (env.qpos[2] <= high)

    def contact_cost(self, env: Env) -> Any:
        squares = env.cfrc_ext.sum_of_squares(*self.given.contact_force_range)
        return self.given.contact_cost_weight * squares


class V5(_Ant):
    def observe(self, env: Env) -> Value:
        if not self.includes("cfrc_ext"):
            return super().observe(env)
        return join(super().observe(env), env.cfrc_ext[1:].clip(*self.given.contact_force_range))

    def describe(self, env: Env) -> Infos:
        return position_infos(env.qpos[:2])

    def score(self, env: Env) -> Outcome:
        speed, is_healthy = velocity(env), self.is_healthy(env)
        forward = speed[0] * self.given.forward_reward_weight
        survival = is_healthy * self.given.healthy_reward
        effort, impact = env.action_cost(self.given.ctrl_cost_weight), self.contact_cost(env)
        infos = {
            **velocity_infos(speed),
            "reward_contact": -impact,
            "reward_forward": forward,
            "reward_ctrl": -effort,
            "reward_survive": survival,
        }
        return Outcome((forward + survival) - (effort + impact), self.ends(is_healthy), infos)


class V4(_Ant):
    fixed = MappingProxyType({"main_body": "torso"})

    def observe(self, env: Env) -> Value:
        if not self.given.use_contact_forces:
            return super().observe(env)
        return join(super().observe(env), env.cfrc_ext.clip(*self.given.contact_force_range))

    def score(self, env: Env) -> Outcome:
        speed, is_healthy = velocity(env), self.is_healthy(env)
        survival = self.v4_survival(is_healthy)
        costs = reported_cost = env.action_cost(self.given.ctrl_cost_weight)
        if self.given.use_contact_forces:
            reported_cost = self.contact_cost(env)  # Gymnasium reports it under the other's name
            costs = costs + reported_cost
        infos = {
            "reward_forward": speed[0],
            "reward_ctrl": -reported_cost,
            "reward_survive": survival,
            **position_infos(env.tracked),
            **velocity_infos(speed),
            "forward_reward": speed[0],
        }
        return Outcome((speed[0] + survival) - costs, self.ends(is_healthy), infos)

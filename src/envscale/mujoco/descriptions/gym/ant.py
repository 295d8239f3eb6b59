"""Ant."""

from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.gym.common import (
    GymBuiltin,
    Infos,
    position_infos,
    state_vector,
    velocity_infos,
)
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


class _Ant(GymBuiltin):
    root_positions = 2
    has_normal_velocities = True

    def tracked(self, env: Env) -> Array:
        return env.body(self.given.main_body).xpos[:2]

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {2: self.given.healthy_z_range}

    def is_healthy(self, env: Env) -> Array:
        low, high = self.given.healthy_z_range
        is_finite = np.isfinite(state_vector(env)).all()
        return is_finite & (low <= env.qpos[2]) & (env.qpos[2] <= high)

    def contact_cost(self, env: Env) -> Array:
        return self.given.contact_cost_weight * np.sum(np.square(self.contact_forces(env)))

    def contact_forces(self, env: Env) -> Array:
        return np.clip(env.cfrc_ext, *self.given.contact_force_range)


class V5(_Ant):
    def observe(self, env: Env) -> Array:
        if not self.includes("cfrc_ext"):
            return super().observe(env)
        return np.append(super().observe(env), self.contact_forces(env)[1:])

    def info(self, env: Env) -> Infos:
        return position_infos(env.qpos[:2])

    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy = self.velocity(env), self.is_healthy(env)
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

    def observe(self, env: Env) -> Array:
        if not self.given.use_contact_forces:
            return super().observe(env)
        return np.append(super().observe(env), self.contact_forces(env))

    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy = self.velocity(env), self.is_healthy(env)
        survival = self.v4_survival(is_healthy)
        costs = reported_cost = env.action_cost(self.given.ctrl_cost_weight)
        if self.given.use_contact_forces:
            reported_cost = self.contact_cost(env)  # Gymnasium reports it under the other's name
            costs = costs + reported_cost
        infos = {
            "reward_forward": speed[0],
            "reward_ctrl": -reported_cost,
            "reward_survive": survival,
            **position_infos(self.tracked(env)),
            **velocity_infos(speed),
            "forward_reward": speed[0],
        }
        return Outcome((speed[0] + survival) - costs, self.ends(is_healthy), infos)

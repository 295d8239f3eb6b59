"""Humanoid."""

from typing import Any

from envscale.mujoco.descriptions.gym.common import (
    GymDescription,
    position_infos,
    velocity,
    velocity_infos,
)
from envscale.mujoco.language import numpy_math
from envscale.mujoco.language.description import Env, Infos, Outcome
from envscale.mujoco.language.values import Value, join, sum_of_products

_PARTS = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}  # rows that version 5 drops


class Body(GymDescription):
    """What HumanoidStandup has too."""

    root_positions = 2
    observes_all = False

    def observe(self, env: Env) -> Value:
        if self.observes_all:
            return join(super().observe(env), *(getattr(env, name) for name in _PARTS))
        parts = [getattr(env, name)[n:] for name, n in _PARTS.items() if self.includes(name)]
        return join(super().observe(env), *parts)

    def effort(self, env: Env) -> Any:
        # Of mjData's controls, which are doubles whatever the user gave.
        return self.given.ctrl_cost_weight * env.action.sum_of_squares()


def tendon_infos(env: Env) -> Infos:
    return {"tendon_length": env.ten_length, "tendon_velocity": env.ten_velocity}


class _Humanoid(Body):
    def track(self, env: Env) -> Any:
        fused = numpy_math.einsum_is_fused()
        moments = [sum_of_products(env.body_mass, env.xipos[:, i], fused=fused) for i in (0, 1)]
        return join(*moments) / env.body_mass.sum()

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {2: self.given.healthy_z_range}

    def is_healthy(self, env: Env) -> Value:
        return env.qpos[2].all_inside(*self.given.healthy_z_range)


class V5(_Humanoid):
    def describe(self, env: Env) -> Infos:
        return {**position_infos(env.qpos[:2]), **tendon_infos(env)}

    def score(self, env: Env) -> Outcome:
        speed, is_healthy, effort = velocity(env), self.is_healthy(env), self.effort(env)
        forward = self.given.forward_reward_weight * speed[0]
        survival = is_healthy * self.given.healthy_reward
        impact = self.given.contact_cost_weight * env.cfrc_ext.sum_of_squares()
        impact = impact.clip(*self.given.contact_cost_range)
        infos = {
            **velocity_infos(speed),
            "reward_contact": -impact,
            "reward_forward": forward,
            "reward_ctrl": -effort,
            "reward_survive": survival,
        }
        return Outcome((forward + survival) - (effort + impact), self.ends(is_healthy), infos)


class V4(_Humanoid):
    observes_all = True

    def score(self, env: Env) -> Outcome:
        speed, is_healthy, effort = velocity(env), self.is_healthy(env), self.effort(env)
        forward = self.given.forward_reward_weight * speed[0]
        survival = self.v4_survival(is_healthy)
        infos = {
            "reward_linvel": forward,
            "reward_quadctrl": -effort,
            "reward_alive": survival,
            **position_infos(env.tracked),
            **velocity_infos(speed),
            "forward_reward": forward,
        }
        return Outcome((forward + survival) - effort, self.ends(is_healthy), infos)

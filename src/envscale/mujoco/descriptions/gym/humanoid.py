"""Humanoid."""

import numpy as np

from envscale.mujoco.descriptions.gym.common import (
    GymBuiltin,
    Infos,
    is_between,
    position_infos,
    velocity_infos,
)
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome

_PARTS = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}  # rows that version 5 drops


class Body(GymBuiltin):
    """What HumanoidStandup has too."""

    root_positions = 2
    observes_all = False

    def observe(self, env: Env) -> Array:
        if self.observes_all:
            parts = [getattr(env, name) for name in _PARTS]
        else:
            parts = [getattr(env, name)[n:] for name, n in _PARTS.items() if self.includes(name)]
        return np.concatenate([super().observe(env), *parts], axis=None)

    def effort(self, env: Env) -> Array:
        # Of mjData's controls, which are doubles whatever the user gave.
        return self.given.ctrl_cost_weight * np.sum(np.square(env.ctrl))


def tendon_infos(env: Env) -> Infos:
    return {"tendon_length": env.ten_length, "tendon_velocity": env.ten_velocity}


class _Humanoid(Body):
    def tracked(self, env: Env) -> Array:
        return np.einsum("b,bj->j", env.body_mass, env.xipos)[:2] / env.body_mass.sum()

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {2: self.given.healthy_z_range}

    def is_healthy(self, env: Env) -> Array:
        return is_between(env.qpos[2], self.given.healthy_z_range)


class V5(_Humanoid):
    def info(self, env: Env) -> Infos:
        return {**position_infos(env.qpos[:2]), **tendon_infos(env)}

    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy, effort = self.velocity(env), self.is_healthy(env), self.effort(env)
        forward = self.given.forward_reward_weight * speed[0]
        survival = is_healthy * self.given.healthy_reward
        impact = self.given.contact_cost_weight * np.sum(np.square(env.cfrc_ext))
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

    def _outcome(self, env: Env) -> Outcome:
        speed, is_healthy, effort = self.velocity(env), self.is_healthy(env), self.effort(env)
        forward = self.given.forward_reward_weight * speed[0]
        survival = self.v4_survival(is_healthy)
        infos = {
            "reward_linvel": forward,
            "reward_quadctrl": -effort,
            "reward_alive": survival,
            **position_infos(self.tracked(env)),
            **velocity_infos(speed),
            "forward_reward": forward,
        }
        return Outcome((forward + survival) - effort, self.ends(is_healthy), infos)

"""A fish that is to right itself, or to swim to a target."""

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    Z,
    frame,
    tolerance,
    unit,
)
from envscale.mujoco.language.env import Array, Env

_JOINTS = (
    *("tail1", "tail_twist", "tail2"),
    *("finright_roll", "finright_pitch", "finleft_roll", "finleft_pitch"),
)


def _uprightness(env: Env) -> Array:
    return frame(env.body("torso"))[Z, Z]


def _target_from_mouth(env: Env) -> Array:
    mouth = env.geom("mouth")
    return (env.geom("target").xpos - mouth.xpos) @ frame(mouth)


class Upright(ControlBuiltin):
    def draw(self, env: Env) -> None:
        env.joint("root").qpos[3:] = unit(env.normal(size=4))
        env.joint(*_JOINTS).qpos = env.uniform(-0.2, 0.2, len(_JOINTS))

    def observe(self, env: Env) -> Observation:
        return {
            "joint_angles": env.joint(*_JOINTS).qpos,
            "upright": _uprightness(env),
            "velocity": env.qvel,
        }

    def reward(self, env: Env) -> Array:
        return tolerance(_uprightness(env), (1, 1), margin=1)


class Swim(Upright):
    def draw(self, env: Env) -> None:
        super().draw(env)
        env.vary("geom_pos", "target")[:] = env.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.3])

    def observe(self, env: Env) -> Observation:
        *posture, velocity = super().observe(env).items()
        return dict([*posture, ("target", _target_from_mouth(env)), velocity])

    def reward(self, env: Env) -> Array:
        radii = env.geom("mouth", "target").size[:, 0].sum()
        near = tolerance(np.linalg.norm(_target_from_mouth(env)), (0, radii), margin=2 * radii)
        return (7 * near + 0.5 * (_uprightness(env) + 1)) / 8


TASKS = {"upright": Upright(), "swim": Swim()}

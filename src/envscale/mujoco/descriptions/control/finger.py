"""A finger that is to spin a hinged body, or to turn its tip to a target."""

from dataclasses import dataclass
from types import MappingProxyType

import mujoco
import numpy as np

from envscale.mujoco.descriptions.control.common import (
    XZ,
    ControlBuiltin,
    Observation,
    draw_joints_apart,
)
from envscale.mujoco.language.env import Array, Env

_SPIN_SPEED = 15.0


def _from_spinner(env: Env, sensor: str) -> Array:
    return env.sensor(sensor).data[XZ] - env.sensor("spinner").data[XZ]


class _Finger(ControlBuiltin):
    def observe(self, env: Env) -> Observation:
        angles = env.sensor("proximal", "distal").data
        return {
            "position": np.append(angles, _from_spinner(env, "tip")),
            "velocity": env.sensor("proximal_velocity", "distal_velocity", "hinge_velocity").data,
            "touch": np.log1p(env.sensor("touchtop", "touchbottom").data),
        }


class Spin(_Finger):
    assumes = MappingProxyType({"_SPIN_VELOCITY": _SPIN_SPEED})

    def edit(self, model: mujoco.MjModel) -> None:
        model.joint("hinge").damping = 0.03

    def draw(self, env: Env) -> None:
        draw_joints_apart(env)

    def reward(self, env: Env) -> Array:
        return env.sensor("hinge_velocity").data[0] <= -_SPIN_SPEED


@dataclass
class Turn(_Finger):
    target_radius: float

    def edit(self, model: mujoco.MjModel) -> None:
        model.site("target").size[0] = self.target_radius

    def draw(self, env: Env) -> None:
        angle, radius = env.uniform(-np.pi, np.pi), env.geom("cap1").size.sum()
        hinge = env.body("spinner").xpos[XZ]
        direction = np.stack([np.sin(angle), np.cos(angle)])
        env.vary("site_pos", "target")[XZ] = hinge + radius * direction
        draw_joints_apart(env)

    def observe(self, env: Env) -> Observation:
        target = {"target_position": _from_spinner(env, "target"), "dist_to_target": self._gap(env)}
        return super().observe(env) | target

    def reward(self, env: Env) -> Array:
        return self._gap(env) <= 0

    def _gap(self, env: Env) -> Array:
        distance = np.linalg.norm(_from_spinner(env, "target") - _from_spinner(env, "tip"))
        return distance - env.site("target").size[0]


TASKS = {"spin": Spin(), "turn_easy": Turn(0.07), "turn_hard": Turn(0.03)}

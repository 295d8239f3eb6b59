"""A planar arm of two links, whose finger is to touch a target."""

from dataclasses import dataclass
from types import MappingProxyType

import mujoco
import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    draw_joints,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env


def _to_target(env: Env) -> Array:
    return env.geom("target").xpos[:2] - env.geom("finger").xpos[:2]


@dataclass
class Reach(ControlBuiltin):
    target_radius: float
    assumes = MappingProxyType({"_BIG_TARGET": 0.05, "_SMALL_TARGET": 0.015})

    def edit(self, model: mujoco.MjModel) -> None:
        model.geom("target").size[0] = self.target_radius

    def draw(self, env: Env) -> None:
        draw_joints(env)
        angle, radius = env.uniform(0, 2 * np.pi), env.uniform(0.05, 0.2)
        env.vary("geom_pos", "target")[:2] = radius * np.hstack([np.sin(angle), np.cos(angle)])

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "to_target": _to_target(env), "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        radii = env.geom("target", "finger").size[:, 0].sum()
        return tolerance(np.linalg.norm(_to_target(env)), (0, radii))


TASKS = {"easy": Reach(0.05), "hard": Reach(0.015)}

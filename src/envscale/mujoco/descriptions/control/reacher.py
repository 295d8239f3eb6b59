"""A planar arm of two links, whose finger is to touch a target."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import mujoco
import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlDescription,
    Observation,
    draw_joints,
    tolerance,
)
from envscale.mujoco.language.description import Env
from envscale.mujoco.language.values import join


def _to_target(env: Env) -> Any:
    return env.geom("target").xpos[:2] - env.geom("finger").xpos[:2]


@dataclass(frozen=True)
class Reach(ControlDescription):
    target_radius: float
    assumes = MappingProxyType({"_BIG_TARGET": 0.05, "_SMALL_TARGET": 0.015})

    def edit(self, model: mujoco.MjModel) -> None:
        model.geom("target").size[0] = self.target_radius

    def draw(self, env: Env) -> None:
        draw_joints(env)
        angle, radius = env.uniform(0, 2 * np.pi), env.uniform(0.05, 0.2)
        env.geom("target").vary("pos")[:2] = radius * join(np.sin(angle), np.cos(angle))

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "to_target": _to_target(env), "velocity": env.qvel}

    def reward(self, env: Env) -> Any:
        radii = env.geom("target", "finger").size[:, 0].sum()
        return tolerance(_to_target(env).norm(), (0, radii))


TASKS = {"easy": Reach(0.05), "hard": Reach(0.015)}

"""A planar chain in a fluid, whose nose is to reach a target."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlDescription,
    Observation,
    Source,
    draw_joints,
    tolerance,
)
from envscale.mujoco.language.description import Env
from envscale.mujoco.language.values import where

_ROOT_POSITIONS = 3
_HEAD_VALUES = 12  # of sensors that come before the velocimeter and gyro of each link
_PLANAR_VELOCITIES = [0, 1, 5]


def _to_target(env: Env) -> Any:
    return (env.geom("target").xpos - env.geom("nose").xpos).dot(env.body("head").xmat)[:2]


@dataclass(frozen=True)
class Swim(ControlDescription):
    links: int

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(self.links)
        return source

    def draw(self, env: Env) -> None:
        draw_joints(env)
        reach = where(env.random() < 0.2, 0.3, 2)
        place = env.uniform(-reach, reach, 2)
        env.geom("target").vary("pos")[:2] = place
        env.light("target_light").vary("pos")[:2] = place

    def observe(self, env: Env) -> Observation:
        sensors = np.flatnonzero(env.model.sensor_adr >= _HEAD_VALUES).tolist()
        return {
            "joints": env.qpos[_ROOT_POSITIONS:],
            "to_target": _to_target(env),
            "body_velocities": env.sensor(*sensors).reshape(-1, 6)[:, _PLANAR_VELOCITIES].ravel(),
        }

    def reward(self, env: Env) -> Any:
        radius = env.geom("target").size[0]
        return tolerance(_to_target(env).norm(), (0, radius), 5 * radius, "long_tail")


TASKS = {"swimmer6": Swim(6), "swimmer15": Swim(15)}

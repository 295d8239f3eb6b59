"""A planar chain in a fluid, whose nose is to reach a target."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    Source,
    draw_joints,
    frame,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

_ROOT_POSITIONS = 3
_HEAD_VALUES = 12  # of sensors that come before the velocimeter and gyro of each link
_PLANAR_VELOCITIES = [0, 1, 5]


def _to_target(env: Env) -> Array:
    return ((env.geom("target").xpos - env.geom("nose").xpos) @ frame(env.body("head")))[:2]


@dataclass
class Swim(ControlBuiltin):
    links: int

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(self.links)
        return source

    def draw(self, env: Env) -> None:
        draw_joints(env)
        reach = np.where(env.uniform() < 0.2, 0.3, 2)
        place = env.uniform(-reach, reach, 2)
        env.vary("geom_pos", "target")[:2] = place
        env.vary("light_pos", "target_light")[:2] = place

    def observe(self, env: Env) -> Observation:
        sensors = np.flatnonzero(env.model.sensor_adr >= _HEAD_VALUES).tolist()
        velocities = env.sensor(*sensors).data.reshape(-1, 6)
        return {
            "joints": env.qpos[_ROOT_POSITIONS:],
            "to_target": _to_target(env),
            "body_velocities": velocities[:, _PLANAR_VELOCITIES].ravel(),
        }

    def reward(self, env: Env) -> Array:
        radius = env.geom("target").size[0]
        return tolerance(np.linalg.norm(_to_target(env)), (0, radius), 5 * radius, "long_tail")


TASKS = {"swimmer6": Swim(6), "swimmer15": Swim(15)}

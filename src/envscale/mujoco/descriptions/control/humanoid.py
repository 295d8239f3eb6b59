"""A humanoid that is to stand up, and to move at a given speed."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    Z,
    at_least,
    draw_joints_apart,
    frame,
    gentleness,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

_HEAD_HEIGHT = 1.4
_ROOT_POSITIONS = 7


@dataclass
class Humanoid(ControlBuiltin):
    speed: float
    observes_pure_state: bool = False
    trunk: str = "torso"
    spine_axis: int = Z  # of the trunk
    sides: tuple[str, str] = ("left_", "right_")
    assumes = MappingProxyType({"_STAND_HEIGHT": _HEAD_HEIGHT})

    def draw(self, env: Env) -> None:
        draw_joints_apart(env)

    def observe(self, env: Env) -> Observation:
        if self.observes_pure_state:
            return {"position": env.qpos, "velocity": env.qvel}
        trunk = env.body(self.trunk)
        ends = env.body(*(side + end for side in self.sides for end in ("hand", "foot")))
        return {
            "joint_angles": env.qpos[_ROOT_POSITIONS:],
            "head_height": env.body("head").xpos[Z],
            "extremities": np.hstack([(end - trunk.xpos) @ frame(trunk) for end in ends.xpos]),
            "torso_vertical": frame(trunk)[Z],
            "com_velocity": trunk.subtree_linvel,
            "velocity": env.qvel,
        }

    def reward(self, env: Env) -> Array:
        trunk = env.body(self.trunk)
        tall = tolerance(env.body("head").xpos[Z], (_HEAD_HEIGHT, np.inf), _HEAD_HEIGHT / 4)
        upright = at_least(frame(trunk)[Z, self.spine_axis], 0.9, margin=1.9)
        velocity = trunk.subtree_linvel[:2]
        if self.speed:
            pace = (5 * at_least(np.linalg.norm(velocity), self.speed, margin=self.speed) + 1) / 6
        else:
            pace = tolerance(velocity, margin=2).mean()
        return gentleness(env) * (tall * upright) * pace


TASKS = {
    "stand": Humanoid(0),
    "walk": Humanoid(1),
    "run": Humanoid(10),
    "run_pure_state": Humanoid(10, observes_pure_state=True),
}

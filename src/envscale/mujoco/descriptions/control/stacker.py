"""The manipulator's arm, which is to stack boxes up to a target and let go."""

from types import MappingProxyType, ModuleType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    XZ,
    ControlBuiltin,
    Observation,
    Source,
    X,
    Z,
    tolerance,
)
from envscale.mujoco.descriptions.control.manipulator import (
    CLOSE,
    distance,
    draw_arm,
    observe_arm,
    pose,
)
from envscale.mujoco.language.env import Array, Env


class Stack(ControlBuiltin):
    assumes = MappingProxyType({"_CLOSE": CLOSE})

    def __init__(self, count: int) -> None:
        self._boxes = [f"box{number}" for number in range(count)]

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.make_model(len(self._boxes))
        return source

    def draw(self, env: Env) -> None:
        def attempt() -> Array:
            draw_arm(env)
            target = env.vary("body_pos", "target")
            target[Z] = env.geom("target").size[0] * (2 * env.randint(len(self._boxes)) + 1)
            target[X] = env.uniform(-0.37, 0.37)
            for box in self._boxes:
                joints = env.joint(*(f"{box}_{axis}" for axis in "xzy"))
                joints.qpos = env.uniform([0.1, 0, 0], [0.3, 0.7, 2 * np.pi])
            return env.has_contacts()

        env.retry(attempt)

    def observe(self, env: Env) -> Observation:
        joints = env.joint(*(f"{box}_{axis}" for box in self._boxes for axis in "xyz"))
        return observe_arm(env, env.sensor(*range(env.model.nsensor)).data) | {
            "box_pos": np.stack([pose(env, box) for box in self._boxes]),
            "box_vel": joints.qvel,
            "target_pos": env.body("target").xpos[XZ],
        }

    def reward(self, env: Env) -> Array:
        nearest = np.stack([distance(env, box, "target") for box in self._boxes]).min()
        placed = tolerance(nearest, margin=2 * env.geom("target").size[0])
        return placed * tolerance(distance(env, "grasp", "target"), (0.1, np.inf), margin=CLOSE)


TASKS = {"stack_2": Stack(2), "stack_4": Stack(4)}

"""A point that is to reach the middle of a plane."""

from dataclasses import dataclass

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    draw_joints,
    gentleness,
    tolerance,
    unit,
)
from envscale.mujoco.language.env import Array, Env


@dataclass
class Reach(ControlBuiltin):
    mixes_controls: bool  # each then pushes in a random direction

    def draw(self, env: Env) -> None:
        draw_joints(env)
        if self.mixes_controls:
            for row in range(4):
                env.vary("wrap_prm", row)
            first, second = env.wrap_prm[:4].reshape(2, 2)

            def is_nearly_parallel() -> Array:
                second[:] = unit(env.normal(size=2))
                return abs(first @ second) > 0.9

            first[:] = unit(env.normal(size=2))
            env.retry(is_nearly_parallel)

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        target = env.geom("target")
        distance = np.linalg.norm(target.xpos - env.geom("pointmass").xpos)
        return tolerance(distance, (0, target.size[0]), target.size[0]) * gentleness(env)


TASKS = {"easy": Reach(mixes_controls=False), "hard": Reach(mixes_controls=True)}

"""A point that is to reach the middle of a plane."""

from dataclasses import dataclass
from typing import Any

from envscale.mujoco.descriptions.control.common import (
    ControlDescription,
    Observation,
    draw_joints,
    gentleness,
    tolerance,
    unit,
)
from envscale.mujoco.language.description import Env
from envscale.mujoco.language.values import join


@dataclass(frozen=True)
class Reach(ControlDescription):
    mixes_controls: bool  # each then pushes in a random direction

    def draw(self, env: Env) -> None:
        draw_joints(env)
        if self.mixes_controls:
            weights = join(*(env.vary("wrap_prm", row) for row in range(4)))
            first, second = weights.reshape(2, 2)

            def is_nearly_parallel() -> Any:
                second[:] = unit(env.normal(2))
                return abs(first.dot(second)) > 0.9

            first[:] = unit(env.normal(2))
            env.retry(is_nearly_parallel)

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "velocity": env.qvel}

    def reward(self, env: Env) -> Any:
        target = env.geom("target")
        distance = (target.xpos - env.geom("pointmass").xpos).norm()
        return tolerance(distance, (0, target.size[0]), target.size[0]) * gentleness(env)


TASKS = {"easy": Reach(mixes_controls=False), "hard": Reach(mixes_controls=True)}

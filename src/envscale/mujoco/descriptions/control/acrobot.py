"""A double pendulum with a motor only at its elbow, to be swung up."""

from dataclasses import dataclass
from typing import Any

from envscale.mujoco.descriptions.control.common import (
    ControlDescription,
    Observation,
    X,
    Z,
    tolerance,
)
from envscale.mujoco.language.description import Env
from envscale.mujoco.language.values import join


@dataclass(frozen=True)
class SwingUp(ControlDescription):
    margin: float | None

    def observe(self, env: Env) -> Observation:
        arms = env.body("upper_arm", "lower_arm").xmat
        return {"orientations": join(arms[:, X, Z], arms[:, Z, Z]), "velocity": env.qvel}

    def reward(self, env: Env) -> Any:
        target = env.site("target")
        distance = (target.xpos - env.site("tip").xpos).norm()
        return tolerance(distance, (0, target.size[0]), self.margin)


TASKS = {"swingup": SwingUp(margin=1), "swingup_sparse": SwingUp(margin=None)}

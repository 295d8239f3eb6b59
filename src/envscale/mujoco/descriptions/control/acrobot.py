"""A double pendulum with a motor only at its elbow, to be swung up."""

from dataclasses import dataclass

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    X,
    Z,
    frame,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env


@dataclass
class SwingUp(ControlBuiltin):
    margin: float | None

    def observe(self, env: Env) -> Observation:
        arms = frame(env.body("upper_arm", "lower_arm"))
        return {"orientations": np.hstack([arms[:, X, Z], arms[:, Z, Z]]), "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        target = env.site("target")
        distance = np.linalg.norm(target.xpos - env.site("tip").xpos)
        return tolerance(distance, (0, target.size[0]), self.margin)


TASKS = {"swingup": SwingUp(margin=1), "swingup_sparse": SwingUp(margin=None)}

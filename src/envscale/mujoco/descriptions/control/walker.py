"""A planar biped that is to stand, and to move at a given speed."""

from dataclasses import dataclass

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    XZ,
    ControlBuiltin,
    Observation,
    X,
    Z,
    at_least,
    frame,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

_HEIGHT = 1.2


@dataclass
class Walker(ControlBuiltin):
    speed: float

    def observe(self, env: Env) -> Observation:
        return {
            "orientations": frame(env)[1:, X, XZ].ravel(),
            "height": env.body("torso").xpos[Z],
            "velocity": env.qvel,
        }

    def reward(self, env: Env) -> Array:
        torso = env.body("torso")
        tall = tolerance(torso.xpos[Z], (_HEIGHT, np.inf), margin=_HEIGHT / 2)
        standing = (3 * tall + (1 + frame(torso)[Z, Z]) / 2) / 4
        if not self.speed:
            return standing
        pace = at_least(torso.subtree_linvel[X], self.speed, self.speed / 2, at_margin=0.5)
        return standing * (5 * pace + 1) / 6


TASKS = {"stand": Walker(0), "walk": Walker(1), "run": Walker(8)}

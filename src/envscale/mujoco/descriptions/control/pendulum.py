"""A weak pendulum, to be swung up."""

from types import MappingProxyType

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

_DEGREES = 8  # from upright, that count as up


class SwingUp(ControlBuiltin):
    assumes = MappingProxyType({"_ANGLE_BOUND": _DEGREES})

    def observe(self, env: Env) -> Observation:
        return {"orientation": frame(env.body("pole"))[[Z, X], Z], "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        return tolerance(frame(env.body("pole"))[Z, Z], (np.cos(np.deg2rad(_DEGREES)), 1))


TASKS = {"swingup": SwingUp()}

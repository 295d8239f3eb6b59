"""A weak pendulum, to be swung up."""

from types import MappingProxyType
from typing import Any

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlDescription,
    Observation,
    X,
    Z,
    tolerance,
)
from envscale.mujoco.language.description import Env

_DEGREES = 8  # from upright, that count as up


class SwingUp(ControlDescription):
    assumes = MappingProxyType({"_ANGLE_BOUND": _DEGREES})

    def observe(self, env: Env) -> Observation:
        return {"orientation": env.body("pole").xmat[[Z, X], Z], "velocity": env.qvel}

    def reward(self, env: Env) -> Any:
        return tolerance(env.body("pole").xmat[Z, Z], (np.cos(np.deg2rad(_DEGREES)), 1))


TASKS = {"swingup": SwingUp()}

"""A planar leg that is to stand, or to hop forward."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    X,
    Z,
    at_least,
    gentleness,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

_HEIGHT, _SPEED = 0.6, 2


@dataclass
class Hopper(ControlBuiltin):
    hops: bool
    assumes = MappingProxyType({"_STAND_HEIGHT": _HEIGHT, "_HOP_SPEED": _SPEED})

    def observe(self, env: Env) -> Observation:
        touch = np.log1p(env.sensor("touch_toe", "touch_heel").data)
        return {"position": env.qpos[1:], "velocity": env.qvel, "touch": touch}

    def reward(self, env: Env) -> Array:
        torso = env.body("torso")
        stands = tolerance(torso.xipos[Z] - env.body("foot").xipos[Z], (_HEIGHT, 2))
        if self.hops:
            return stands * at_least(torso.subtree_linvel[X], _SPEED, _SPEED / 2, at_margin=0.5)
        return stands * gentleness(env)


TASKS = {"stand": Hopper(hops=False), "hop": Hopper(hops=True)}

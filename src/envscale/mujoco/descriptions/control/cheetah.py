"""A planar runner."""

from types import MappingProxyType

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    X,
    at_least,
)
from envscale.mujoco.language.env import Array, Env

_SPEED = 10
_SETTLING_STEPS = 200


class Run(ControlBuiltin):
    assumes = MappingProxyType({"_RUN_SPEED": _SPEED})

    def draw(self, env: Env) -> None:
        is_limited = env.model.jnt_limited == 1
        env.qpos[is_limited] = env.uniform(*env.model.jnt_range[is_limited].T)
        env.settle(_SETTLING_STEPS)
        env.time = 0

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos[1:], "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        return at_least(env.body("torso").subtree_linvel[X], _SPEED, margin=_SPEED)

    def settings(self) -> list[int]:
        return [1, self.model.body("torso").id, 0, 0, 0, 0]  # as its first saved states had it


TASKS = {"run": Run()}

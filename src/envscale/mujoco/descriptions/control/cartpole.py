"""A cart that is to hold up one pole, or several on end."""

from dataclasses import dataclass
from types import MappingProxyType, ModuleType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    Source,
    X,
    Z,
    frame,
    gentleness,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

_CART_RANGE, _COSINE_RANGE = (-0.25, 0.25), (0.995, 1)
_FIRST_POLE = 2  # among the bodies


@dataclass
class Balance(ControlBuiltin):
    hangs: bool
    is_sparse: bool = False
    poles: int = 1
    assumes = MappingProxyType(
        {"Balance._CART_RANGE": _CART_RANGE, "Balance._ANGLE_COSINE_RANGE": _COSINE_RANGE}
    )

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(self.poles)
        return source

    def draw(self, env: Env) -> None:
        if self.hangs:
            env.qpos[0] = 0.01 * env.normal()
            env.qpos[1] = np.pi + 0.01 * env.normal()
            if self.poles > 1:
                env.qpos[2:] = 0.1 * env.normal(size=self.poles - 1)
        else:
            env.qpos[0] = env.uniform(-0.1, 0.1)
            env.qpos[1:] = env.uniform(-0.034, 0.034, self.poles)
        env.qvel[:] = 0.01 * env.normal(size=env.qvel.size)

    def observe(self, env: Env) -> Observation:
        directions = frame(env)[_FIRST_POLE:, [Z, X], Z]
        return {"position": np.hstack([env.qpos[0], directions.ravel()]), "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        cart, cosines = env.qpos[0], frame(env)[_FIRST_POLE:, Z, Z]
        if self.is_sparse:
            return tolerance(cart, _CART_RANGE) * tolerance(cosines, _COSINE_RANGE).prod()
        upright = ((cosines + 1) / 2).mean()
        calm = (1 + tolerance(env.qvel[1:], margin=5).min()) / 2
        centered = (1 + tolerance(cart, margin=2)) / 2
        return upright * gentleness(env) * calm * centered


TASKS = {
    "balance": Balance(hangs=False),
    "balance_sparse": Balance(hangs=False, is_sparse=True),
    "swingup": Balance(hangs=True),
    "swingup_sparse": Balance(hangs=True, is_sparse=True),
    "two_poles": Balance(hangs=True, poles=2),
    "three_poles": Balance(hangs=True, poles=3),
}

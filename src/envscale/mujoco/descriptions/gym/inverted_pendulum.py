"""InvertedPendulum."""

from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymBuiltin, state_vector
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome

_MOST_TILT = 0.2


def _is_up(env: Env) -> Array:
    return np.isfinite(state_vector(env)).all() & (abs(env.qpos[1]) <= _MOST_TILT)


class V5(GymBuiltin):
    least_positions = 2

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {1: (-_MOST_TILT, _MOST_TILT)}

    def _outcome(self, env: Env) -> Outcome:
        is_up = _is_up(env)
        return Outcome(is_up, ~is_up, {"reward_survive": is_up})


class V4(V5):
    fixed = MappingProxyType({"reset_noise_scale": 0.01})

    def _outcome(self, env: Env) -> Outcome:
        return Outcome(1, ~_is_up(env))

"""InvertedPendulum."""

from types import MappingProxyType
from typing import Any

import numpy as np

from envscale.mujoco.descriptions.gym.common import GymDescription
from envscale.mujoco.language.description import Env, Outcome

_MOST_TILT = 0.2


def _is_up(env: Env) -> Any:
    return env.qpos_and_qvel.all_inside(-np.inf, np.inf) & (abs(env.qpos[1]) <= _MOST_TILT)


class V5(GymDescription):
    least_positions = 2

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        return {1: (-_MOST_TILT, _MOST_TILT)}

    def score(self, env: Env) -> Outcome:
        is_up = _is_up(env)
        return Outcome(is_up, ~is_up, {"reward_survive": is_up})


class V4(V5):
    fixed = MappingProxyType({"reset_noise_scale": 0.01})

    def score(self, env: Env) -> Outcome:
        return Outcome(1, ~_is_up(env))

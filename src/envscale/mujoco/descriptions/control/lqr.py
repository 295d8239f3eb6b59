"""A chain of masses on springs, to be brought to rest at a quadratic cost."""

from dataclasses import dataclass
from types import MappingProxyType, ModuleType

import numpy as np

from envscale.mujoco.descriptions.control.common import ControlBuiltin, Observation, Source
from envscale.mujoco.language.env import Array, Env

_CONTROL_COST, _AT_REST = 0.1, 1e-6


@dataclass
class Regulate(ControlBuiltin):
    masses: int
    motors: int
    assumes = MappingProxyType({"LQRLevel._TERMINAL_TOL": _AT_REST})
    ends_at_rest = True

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(
            self.masses, self.motors, np.random.RandomState(0)
        )
        return source

    def draw(self, env: Env) -> None:
        has_springs = env.memory("has springs")
        with env.when(has_springs[0] == 0):  # dm_control draws them once, as it builds the model
            for joint in range(self.masses):
                env.vary("jnt_stiffness", joint)[...] = env.uniform(15, 25)
                env.uniform()  # for a damping, from 0 to 0
            has_springs[0] = 1
        direction = env.normal(size=self.masses)
        env.qpos[:] = np.sqrt(2) * direction / np.linalg.norm(direction)

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        return 1 - (0.5 * (env.qpos @ env.qpos) + 0.5 * (env.ctrl @ env.ctrl) * _CONTROL_COST)

    def terminated(self, env: Env) -> Array:
        return np.linalg.norm(np.append(env.qpos, env.qvel)) < _AT_REST


TASKS = {"lqr_2_1": Regulate(2, 1), "lqr_6_2": Regulate(6, 2)}

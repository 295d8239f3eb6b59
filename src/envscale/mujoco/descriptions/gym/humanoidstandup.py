"""HumanoidStandup."""

from types import MappingProxyType

import numpy as np

from envscale.mujoco.descriptions.gym.common import Infos
from envscale.mujoco.descriptions.gym.humanoid import Body, tendon_infos
from envscale.mujoco.language.env import Env
from envscale.mujoco.language.task import Outcome


class _Standup(Body):
    def _outcome(self, env: Env) -> Outcome:
        height = env.qpos[2] / env.model.opt.timestep  # Gymnasium ignores uph_cost_weight
        effort = self.effort(env)
        impact = self.given.impact_cost_weight * np.sum(np.square(env.cfrc_ext))
        impact = impact.clip(*self.given.impact_cost_range)
        infos = {"reward_linup": height, "reward_quadctrl": -effort, "reward_impact": -impact}
        return Outcome(height - effort - impact + 1, infos=infos)


class V5(_Standup):
    def info(self, env: Env) -> Infos:
        return {
            "x_position": env.qpos[0],
            "y_position": env.qpos[1],
            "z_distance_from_origin": env.qpos[2] - env.model.qpos0[2],
            **tendon_infos(env),
        }


class V4(_Standup):
    observes_all = True
    fixed = MappingProxyType(
        {
            "exclude_current_positions_from_observation": True,
            "reset_noise_scale": 0.01,
            "ctrl_cost_weight": 0.1,
            "impact_cost_weight": 0.5e-6,
            "impact_cost_range": (-np.inf, 10),
        }
    )

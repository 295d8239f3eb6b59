"""HalfCheetah."""

from envscale.mujoco.descriptions.gym.common import GymBuiltin, Infos
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.language.task import Outcome


class V4(GymBuiltin):
    root_positions = least_positions = 1
    has_normal_velocities = True
    forward_info = "reward_run"
    has_position_at_reset = False

    def tracked(self, env: Env) -> Array:
        return env.qpos[:1]

    def _outcome(self, env: Env) -> Outcome:
        speed = self.velocity(env)[0]
        forward = self.given.forward_reward_weight * speed
        effort = env.action_cost(self.given.ctrl_cost_weight)
        infos = {"x_velocity": speed, self.forward_info: forward, "reward_ctrl": -effort}
        position = {} if self.has_position_at_reset else {"x_position": env.qpos[0]}
        return Outcome(forward - effort, infos=position | infos)


class V5(V4):
    forward_info = "reward_forward"
    has_position_at_reset = True

    def info(self, env: Env) -> Infos:
        return {"x_position": env.qpos[0]}

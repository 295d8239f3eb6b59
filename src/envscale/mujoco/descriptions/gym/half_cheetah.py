"""HalfCheetah."""

from envscale.mujoco.descriptions.gym.common import GymDescription, velocity
from envscale.mujoco.language.description import Env, Infos, Outcome
from envscale.mujoco.language.values import Value


class V4(GymDescription):
    root_positions = least_positions = 1
    has_normal_velocities = True
    forward_info = "reward_run"

    def track(self, env: Env) -> Value:
        return env.qpos[:1]

    def score(self, env: Env) -> Outcome:
        speed = velocity(env)[0]
        forward = self.given.forward_reward_weight * speed
        effort = env.action_cost(self.given.ctrl_cost_weight)
        infos = {"x_velocity": speed, self.forward_info: forward, "reward_ctrl": -effort}
        return Outcome(forward - effort, infos={"x_position": env.qpos[0], **infos})


class V5(V4):
    forward_info = "reward_forward"

    def describe(self, env: Env) -> Infos:
        return {"x_position": env.qpos[0]}

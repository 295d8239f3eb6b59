"""A cup that is to catch the ball tied to it."""

from envscale.mujoco.descriptions.control.common import XZ, ControlBuiltin, Observation
from envscale.mujoco.language.env import Array, Env


class Catch(ControlBuiltin):
    def draw(self, env: Env) -> None:
        def place_ball() -> Array:
            env.joint("ball_x", "ball_z").qpos = env.uniform([-0.2, 0.2], [0.2, 0.5])
            return env.has_contacts()

        env.retry(place_ball)

    def observe(self, env: Env) -> Observation:
        return {"position": env.qpos, "velocity": env.qvel}

    def reward(self, env: Env) -> Array:
        target = env.site("target")
        room = target.size[XZ] - env.geom("ball").size[0]
        return (abs(target.xpos[XZ] - env.body("ball").xpos[XZ]) < room).prod()


TASKS = {"catch": Catch()}

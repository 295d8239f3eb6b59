"""A quadruped that is to move at a given speed, or to push a ball to a target."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import mujoco
import numpy as np

from envscale.mujoco.descriptions.control.common import (
    ControlBuiltin,
    Observation,
    Source,
    X,
    Z,
    at_least,
    frame,
    heading,
    hinges,
    tolerance,
    unit,
)
from envscale.mujoco.language.env import Array, Env

_SECONDS = 20  # of an episode, which the floor is sized for
_LIFT = 0.01


def _sensors(env: Env, *kinds: str) -> Array:
    types = [int(getattr(mujoco.mjtSensor, f"mjSENS_{kind}")) for kind in kinds]
    return env.sensor(*np.flatnonzero(np.isin(env.model.sensor_type, types)).tolist()).data


def _uprightness(env: Env) -> Array:
    return at_least(frame(env.body("torso"))[Z, Z], 1.0, margin=2.0)


def _lift_clear(env: Env, place: Any, orientation: Any) -> None:
    """Raise the body from the floor in small steps, until nothing touches."""
    root = env.joint("root").qpos
    root[:] = np.hstack([place, -_LIFT, orientation])

    def lift() -> Array:
        root[Z] += _LIFT
        return env.has_contacts()

    env.retry(lift)
    found = root.copy()
    env.restart()  # dm_control tries each height on new data
    env.forward()
    root[:] = found
    env.forward()


class _Quadruped(ControlBuiltin):
    def observe(self, env: Env) -> Observation:
        joints = env.joint(*hinges(env))
        return {
            "egocentric_state": np.hstack([joints.qpos, joints.qvel, env.act]),
            "torso_velocity": env.sensor("velocimeter").data,
            "torso_upright": frame(env.body("torso"))[Z, Z],
            "imu": _sensors(env, "GYRO", "ACCELEROMETER"),
            "force_torque": np.arcsinh(_sensors(env, "FORCE", "TORQUE")),
        }


@dataclass
class Move(_Quadruped):
    speed: float

    def source(self, domain: ModuleType) -> Source:
        return domain.make_model(floor_size=_SECONDS * self.speed), domain.common.ASSETS

    def draw(self, env: Env) -> None:
        _lift_clear(env, [0, 0], unit(env.normal(size=4)))

    def reward(self, env: Env) -> Array:
        pace = at_least(env.sensor("velocimeter").data[X], self.speed, self.speed, at_margin=0.5)
        return _uprightness(env) * pace


class Fetch(_Quadruped):
    def source(self, domain: ModuleType) -> Source:
        return domain.make_model(walls_and_ball=True), domain.common.ASSETS

    def draw(self, env: Env) -> None:
        orientation = heading(env.uniform(0, 2 * np.pi))
        reach = 0.9 * env.geom("floor").size[0]
        _lift_clear(env, env.uniform(-reach, reach, 2), orientation)
        ball = env.joint("ball_root")
        ball.qpos[:3] = np.hstack([env.uniform(-reach, reach, 2), 2])
        ball.qvel[:2] = 5 * env.normal(size=2)

    def observe(self, env: Env) -> Observation:
        torso, ball_velocity = env.body("torso"), env.joint("ball_root").qvel
        ball = [
            env.body("ball").xpos - torso.xpos,
            ball_velocity[:3] - env.joint("root").qvel[:3],
            ball_velocity[3:],
        ]
        return super().observe(env) | {
            "ball_state": (np.stack(ball) @ frame(torso)).ravel(),
            "target_position": (env.site("target").xpos - torso.xpos) @ frame(torso),
        }

    def reward(self, env: Env) -> Array:
        def nearness(site: str, radius: Any) -> Array:
            distance = np.linalg.norm(env.site(site).xpos[:2] - env.body("ball").xpos[:2])
            arena = env.geom("floor").size[0] * np.sqrt(2)
            return tolerance(distance, (0, radius), arena, "linear", at_margin=0)

        reached = nearness("workspace", env.site("workspace").size[0] + env.geom("ball").size[0])
        fetched = nearness("target", env.site("target").size[0])
        return _uprightness(env) * (reached * (0.5 + 0.5 * fetched))


TASKS = {
    "walk": Move(0.5),
    "run": Move(5),
    "fetch": Fetch(),
    "escape": "each reset shapes a new terrain with SciPy's splines, which envscale lacks in C",
}

"""A dog that is to stand, to move at a given speed, or to fetch a ball."""

from dataclasses import dataclass
from types import MappingProxyType, ModuleType
from typing import Any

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
)
from envscale.mujoco.language.env import Array, Env

_SECONDS = 15  # of an episode, which the floor is sized for
_LEVEL = np.cos(np.deg2rad(30))


def _heights(env: Env) -> Array:
    return env.body("torso", "pelvis").xpos[:, Z]


def _verticals(env: Env) -> Array:
    return frame(env.body("skull", "torso", "pelvis"))[:, Z]


def _own_velocity(env: Env) -> Array:
    return env.body("torso").subtree_linvel @ frame(env.body("torso"))


def _touch(env: Env) -> Array:
    return env.sensor("palm_L", "palm_R", "sole_L", "sole_R").data


def _velocity_at(env: Env, body: int, point: Array) -> Array:
    """Of a point on a body, as mj_objectVelocity rounds it."""
    spin, arm = env.cvel[body, :3], point - env.subtree_com[env.model.body_rootid[body]]
    return env.cvel[body, 3:] - np.cross(arm, spin)


@dataclass
class Dog(ControlBuiltin):
    speed: float = 0
    assumes = MappingProxyType({"_STAND_HEIGHT_FRACTION": 0.9, "_MAX_UPRIGHT_ANGLE": 30})

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(_SECONDS * max(1, self.speed))
        return source

    def draw(self, env: Env) -> None:
        env.memory("standing heights", 2)[:] = _heights(env) * 0.9
        env.memory("weight")[:] = -env.opt.gravity[Z] * env.body("torso").subtreemass
        env.joint("root").qpos[3:] = heading(env.uniform(0, 2 * np.pi))
        env.qvel[[0, 1, 5]] = 2 * env.normal(size=3)
        env.act[:] = env.uniform(*env.model.actuator_ctrlrange.T)

    def observe(self, env: Env) -> Observation:
        joints = env.joint(*hinges(env))
        return {
            "joint_angles": joints.qpos,
            "joint_velocites": joints.qvel,  # dm_control's spelling
            "torso_pelvis_height": _heights(env),
            "z_projection": _verticals(env).ravel(),
            "torso_com_velocity": _own_velocity(env),
            "inertial_sensors": env.sensor("accelerometer", "velocimeter", "gyro").data,
            "foot_forces": env.sensor("foot_L", "foot_R", "hand_L", "hand_R").data,
            "touch_sensors": _touch(env),
            "actuator_state": env.act,
        }

    def reward(self, env: Env) -> Array:
        heights = zip(_heights(env), env.memory("standing heights", 2), strict=True)
        weight = env.memory("weight")[0]
        factors = [
            *(tolerance(height, (wanted, np.inf), margin=wanted) for height, wanted in heights),
            at_least(_verticals(env)[:, Z], _LEVEL, margin=_LEVEL + 1),
            at_least(_touch(env).sum(), weight, margin=weight, at_margin=0.9),
            *self.further_factors(env),
        ]
        return np.hstack(factors).prod()

    def further_factors(self, env: Env) -> list[Any]:
        if not self.speed:
            return []
        bounds, margin = (self.speed, 2 * self.speed), max(1, self.speed)
        return [(4 * tolerance(_own_velocity(env)[X], bounds, margin, "linear", 0) + 1) / 5]


class Fetch(Dog):
    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets(remove_ball=False)
        return source

    def draw(self, env: Env) -> None:
        super().draw(env)
        ball, azimuth = env.joint("ball_root"), env.uniform(0, 2 * np.pi)
        outward = np.hstack([np.sin(azimuth), np.cos(azimuth)])
        ball.qpos[:3] = np.hstack([0.75 * env.geom("floor").size[0] * outward, 0.05])
        ball.qvel[Z] = np.sqrt(2 * -env.opt.gravity[Z] * env.uniform(0, 3))
        ball.qvel[:2] = env.uniform(0, 5) * (-outward + 0.05 * env.normal(size=2))

    def observe(self, env: Env) -> Observation:
        head, ball = env.site("head"), env.geom("ball")
        head_velocity = _velocity_at(env, env.model.site("head").bodyid[0], head.xpos)
        ball_velocity = _velocity_at(env, env.model.geom("ball").bodyid[0], ball.xpos)
        seen = (ball.xpos - head.xpos, ball_velocity - head_velocity)
        return super().observe(env) | {
            "ball_state": np.hstack([vector @ frame(head) for vector in seen]),
            "target_position": (env.geom("target").xpos - head.xpos) @ frame(head),
        }

    def further_factors(self, env: Env) -> list[Any]:
        ball, target = env.geom("ball").xpos, env.geom("target")
        upper, lower = map(np.linalg.norm, ball - env.site("upper_bite", "lower_bite").xpos)
        bite = (0, env.site("upper_bite").size[0])
        reached = (6 * tolerance(0.5 * (upper + lower), bite, 2, "reciprocal") + 1) / 7
        distance, radius = np.linalg.norm(ball - target.xpos), target.size[0]
        fetched = tolerance(distance, (0, radius), env.geom("floor").size[0], "reciprocal")
        return [np.where(distance < 2 * radius, 1, reached), (fetched + 1) / 2]


TASKS = {"stand": Dog(), "walk": Dog(1), "trot": Dog(3), "run": Dog(9), "fetch": Fetch()}

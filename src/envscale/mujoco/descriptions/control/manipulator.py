"""A planar arm that is to bring a ball or a peg to a target, which may be in a holder."""

from dataclasses import dataclass
from types import MappingProxyType, ModuleType

import numpy as np

from envscale.mujoco.descriptions.control.common import (
    XZ,
    ControlBuiltin,
    Observation,
    Source,
    X,
    Z,
    draw_joints,
    frame,
    tolerance,
)
from envscale.mujoco.language.env import Array, Env

CLOSE = 0.01
_IN_HAND = _IN_TARGET = 0.1  # the chances that the object starts there
_ARM = (
    *("arm_root", "arm_shoulder", "arm_elbow", "arm_wrist"),
    *("finger", "fingertip", "thumb", "thumbtip"),
)
_TOUCHED = ("palm", "finger", "thumb", "fingertip", "thumbtip")


def draw_arm(env: Env) -> None:
    draw_joints(env, *_ARM)
    env.joint("finger").qpos[:] = env.joint("thumb").qpos


def observe_arm(env: Env, touch: Array) -> Observation:
    arm = env.joint(*_ARM)
    return {
        "arm_pos": np.column_stack([np.sin(arm.qpos), np.cos(arm.qpos)]),
        "arm_vel": arm.qvel,
        "touch": np.log1p(touch),
        "hand_pos": pose(env, "hand"),
    }


def pose(env: Env, body: str) -> Array:
    """x and z, then w and y of the quaternion."""
    return np.hstack([env.body(body).xpos[XZ], env.body(body).xquat[::2]])


def distance(env: Env, site: str, other: str) -> Array:
    return np.linalg.norm(env.site(site).xpos - env.site(other).xpos)


@dataclass
class Bring(ControlBuiltin):
    thing: str
    holder: str | None = None
    assumes = MappingProxyType(
        {"_CLOSE": CLOSE, "_P_IN_HAND": _IN_HAND, "_P_IN_TARGET": _IN_TARGET}
    )

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.make_model(self.thing == "peg", self.holder is not None)
        return source

    def draw(self, env: Env) -> None:
        env.retry(lambda: self._attempt(env))

    def observe(self, env: Env) -> Observation:
        touch = env.sensor(*(f"{part}_touch" for part in _TOUCHED)).data
        return observe_arm(env, touch) | {
            "object_pos": pose(env, self.thing),
            "object_vel": env.joint(*self._joints()).qvel,
            "target_pos": pose(env, f"target_{self.thing}"),
        }

    def reward(self, env: Env) -> Array:
        def closeness(site: str, other: str) -> Array:
            return tolerance(distance(env, site, other), (0, CLOSE), margin=2 * CLOSE)

        if self.thing == "ball":
            return closeness("ball", "target_ball")
        held = (closeness("peg_grasp", "grasp") + closeness("peg_pinch", "pinch")) / 2 / 3
        brought = (closeness("peg", "target_peg") + closeness("target_peg_tip", "peg_tip")) / 2
        return np.where(held > brought, held, brought)

    def _joints(self) -> list[str]:
        return [f"{self.thing}_{axis}" for axis in "xzy"]

    def _attempt(self, env: Env) -> Array:
        draw_arm(env)
        place = env.uniform([-0.4, 0.1], [0.4, 0.4])
        widest = np.pi / 3 if self.holder else np.pi
        angle = env.uniform(-widest, widest)
        for name in filter(None, (self.holder, f"target_{self.thing}")):
            env.vary("body_pos", name)[XZ] = place
            env.vary("body_quat", name)[::2] = [np.cos(angle / 2), np.sin(angle / 2)]

        chances = np.cumsum([_IN_HAND, _IN_TARGET, 1 - _IN_HAND - _IN_TARGET])
        hand_limit, target_limit, _ = chances / chances[-1]
        thing, choice = env.joint(*self._joints()), env.uniform()
        with env.when(choice < hand_limit):
            env.forward()
            grasp = env.site("grasp")
            turn = np.pi - np.arctan2(frame(grasp)[Z, X], frame(grasp)[X, X])
            thing.qpos = np.hstack([grasp.xpos[XZ], turn])
        with env.when((hand_limit <= choice) & (choice < target_limit)):
            thing.qpos = np.hstack([place, angle])
        with env.when(target_limit <= choice):
            thing.qpos = env.uniform([-0.5, 0, 0], [0.5, 0.7, 2 * np.pi])
            env.joint(f"{self.thing}_x").qvel = env.uniform(-5, 5)
        return env.has_contacts()


TASKS = {
    "bring_ball": Bring("ball"),
    "bring_peg": Bring("peg"),
    "insert_ball": Bring("ball", holder="cup"),
    "insert_peg": Bring("peg", holder="slot"),
}

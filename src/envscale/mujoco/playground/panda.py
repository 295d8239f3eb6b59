"""Franka's Panda, an arm, picks up a cube and holds it at a target."""

from collections.abc import Mapping

import numpy as np

from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.playground.common import PlaygroundTask

_ARM, _ACTUATED, _BOX = slice(0, 7), slice(0, 8), slice(9, 12)  # of qpos
_TARGET_AXES = np.eye(3).ravel()[:6]
_ON_FLOOR = [
    f"{geom}_floor_found" for geom in ("left_finger_pad", "right_finger_pad", "hand_capsule")
]


class PandaPickCube(PlaygroundTask):
    scene = "manipulation/franka_emika_panda/xmls/mjx_single_cube.xml"
    episode_length = 150
    options = {"ctrl_dt": 0.02, "sim_dt": 0.005}
    parameters = {"action_scale": 0.04}
    weights = {
        "gripper_box": 4.0,
        "box_target": 8.0,
        "no_floor_collision": 0.25,
        "robot_target_qpos": 0.3,
    }

    def reset(self, env: Env) -> None:
        home = self.model.keyframe("home")
        env.qpos[:], env.ctrl[:] = home.qpos, home.ctrl
        env.qpos[_BOX] += env.uniform([-0.2, -0.2, 0], [0.2, 0.2, 0])
        target = home.qpos[_BOX] + env.uniform([-0.2, -0.2, 0.2], [0.2, 0.2, 0.4])
        env.body("mocap_target").mocap_pos = target

    def before_step(self, env: Env, action: Array) -> None:
        moved = env.ctrl + self.value(env, "action_scale") * action
        env.ctrl[:] = np.clip(moved, *self.model.actuator_ctrlrange.T)

    def after_step(self, env: Env) -> None:
        has_reached = env.memory("has_reached")
        has_reached[:] = np.maximum(has_reached, np.linalg.norm(_to_box(env)) < 0.012)

    def terminated(self, env: Env) -> Array:
        box = env.body("box").xpos
        return np.any(np.abs(box) > 1) | (box[2] < 0)

    def reward(self, env: Env) -> Mapping[str, Array]:
        offset, turn = _to_target(env)
        error = 0.9 * np.linalg.norm(offset) + 0.1 * np.linalg.norm(turn)
        from_home = env.qpos[_ARM] - self.model.keyframe("home").qpos[_ARM]
        terms = {
            "gripper_box": 1 - np.tanh(5 * np.linalg.norm(_to_box(env))),
            "box_target": (1 - np.tanh(5 * error)) * env.memory("has_reached"),
            "no_floor_collision": np.all(env.sensor(*_ON_FLOOR).data == 0),
            "robot_target_qpos": 1 - np.tanh(np.linalg.norm(from_home)),
        }
        return self.weighted(env, 1.0, terms)

    def observe(self, env: Env) -> Array:
        gripper = env.site("gripper")
        poses = [gripper.xpos, gripper.xmat[3:], env.body("box").xmat[3:]]
        errors = [_to_box(env), *_to_target(env), env.ctrl - env.qpos[_ACTUATED]]
        return np.hstack([env.qpos, env.qvel, *poses, *errors])

    def info(self, env: Env) -> Mapping[str, Array]:
        return {"out_of_bounds": self.terminated(env)}


def _to_box(env: Env) -> Array:
    return env.body("box").xpos - env.site("gripper").xpos


def _to_target(env: Env) -> tuple[Array, Array]:
    """From the box: in position, and in the first two rows of its rotation."""
    box = env.body("box")
    return env.body("mocap_target").mocap_pos - box.xpos, _TARGET_AXES - box.xmat[:6]

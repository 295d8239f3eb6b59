"""The LEAP hand turns a cube in its fingers to match a goal, which then spins to a new one."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from envscale import quaternions
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.playground.common import PlaygroundTask, remember, squared

_JOINTS = 16  # of the hand. They come first, and then the cube's
_TIPS = ("th_tip", "if_tip", "mf_tip", "rf_tip")


class LeapCubeReorient(PlaygroundTask):
    scene = "manipulation/leap_hand/xmls/scene_mjx_cube.xml"
    options = {
        "ctrl_dt": 0.05,
        "sim_dt": 0.01,
        "history_len": 1,
        "random_ori_injection_prob": 0.0,
        "pert_enable": False,
        "randomize": False,
    }
    parameters = {
        "action_scale": 0.5,
        "ema_alpha": 1.0,
        "success_threshold": 0.1,
        "success_reward": 100.0,
        "noise_level": 1.0,
        "noise_joint_pos": 0.05,
        "noise_cube_pos": 0.02,
        "noise_cube_ori": 0.1,
    }
    ranges = {
        "linear_velocity_pert": (0.0, 3.0),
        "angular_velocity_pert": (0.0, 0.5),
        "pert_duration_steps": (1, 100),
        "pert_wait_steps": (60, 150),
    }
    weights = {
        "orientation": 5.0,
        "position": 0.5,
        "termination": -100.0,
        "hand_pose": -0.5,
        "action_rate": -0.001,
        "joint_vel": 0.0,
        "energy": -0.001,
    }

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.pose = self.model.keyframe("home").qpos[:_JOINTS].copy()

    def edit(self, spec: "mujoco.MjSpec") -> None:
        spec.option.ccd_iterations = 10
        if self.config["randomize"]:
            spec.body("cube").simple = False  # or its centre of mass cannot move

    def reset(self, env: Env) -> None:
        angles = np.clip(env.normal(self.pose, 0.1), *self.model.actuator_ctrlrange.T)
        position = env.uniform(-0.01, 0.01, 3) + np.array([0.1, 0.0, 0.05])
        env.qpos[:] = np.hstack([angles, position, _any_orientation(env)])
        env.ctrl[:] = angles
        env.mocap_pos[0] = self.model.keyframe("home").mpos
        env.mocap_quat[0] = _any_orientation(env)
        env.memory("actions", (3, _JOINTS))  # this step's, and the two before
        env.memory("goal_spin", 3)
        if self.config["pert_enable"]:
            self.draw_pushes(env)
        if self.config["randomize"]:
            self.randomize(env)

    def draw_pushes(self, env: Env) -> None:
        env.memory("push_wait")[:] = env.integers(*self.bounds(env, "pert_wait_steps"))
        env.memory("push_steps")[:] = env.integers(*self.bounds(env, "pert_duration_steps"))
        velocities, strength = env.memory("push_velocities", (2, 3)), env.uniform()
        for row, kind in enumerate(("linear", "angular")):
            low, high = self.bounds(env, f"{kind}_velocity_pert")
            velocities[row] = low + strength * (high - low)

    def randomize(self, env: Env) -> None:
        hand = slice(self.model.body("palm").id, self.model.body("th_ds").id + 1)
        env.geom_friction[env.geom(*_TIPS).id, 0] = env.uniform(0.5, 1.0)
        env.body("cube").inertia *= env.uniform(0.8, 1.2)
        env.body("cube").ipos += env.uniform(-0.005, 0.005, 3)
        env.body_mass[hand] *= env.uniform(0.9, 1.1, hand.stop - hand.start)
        env.qpos0[:_JOINTS] += env.uniform(-0.05, 0.05, _JOINTS)
        env.dof_frictionloss[:_JOINTS] *= env.uniform(0.5, 2.0, _JOINTS)
        env.dof_armature[:_JOINTS] *= env.uniform(1.0, 1.05, _JOINTS)
        env.dof_damping[:_JOINTS] *= env.uniform(0.8, 1.2, _JOINTS)
        env.actuator_gainprm[:, 0] *= env.uniform(0.8, 1.2, _JOINTS)
        env.actuator_biasprm[:, 1] = -env.actuator_gainprm[:, 0]

    def before_step(self, env: Env, action: Array) -> None:
        remember(env.memory("actions"), action)
        moved = env.ctrl + self.value(env, "action_scale") * action
        targets = np.clip(moved, *self.model.actuator_ctrlrange.T)
        env.ctrl += self.value(env, "ema_alpha") * (targets - env.ctrl)
        if self.config["pert_enable"]:
            self.push(env)

    def push(self, env: Env) -> None:
        """After each wait, half a sine wave of force and torque in a new direction."""
        steps, wait, length = env.memory("steps"), env.memory("push_wait"), env.memory("push_steps")
        step, direction, drawn = steps % wait, env.memory("push_direction", 6), env.normal(size=6)
        direction[:] = np.where((step == 0) & (steps > 0), drawn / np.linalg.norm(drawn), direction)
        momenta = self.model.body("cube").subtreemass * env.memory("push_velocities").ravel()
        wrench = 0.5 * np.sin(np.pi * step / length) * momenta / (length * env.dt) * direction
        env.body("cube").xfrc_applied = np.where(step < length, wrench, 0)
        steps += 1

    def after_step(self, env: Env) -> None:
        success, spin = (
            _angle_to_goal(env) < self.value(env, "success_threshold"),
            env.memory("goal_spin"),
        )
        env.memory("success")[:] = success
        env.memory("success_count")[:] += success
        since = env.memory("steps_since_last_success")
        since[:] = np.where(success, 0, since + 1)
        spin[:] = np.where(success, env.uniform(1, 5, 3), 0.8 * spin)
        speed = np.linalg.norm(spin)
        turn = quaternions.from_axis_angle(spin / np.maximum(speed, 1e-12), 2 * env.dt * speed)
        env.mocap_quat[0] = quaternions.normalize(quaternions.multiply(env.mocap_quat[0], turn))

    def terminated(self, env: Env) -> Array:
        return env.sensor("cube_position").data[2] < -0.05

    def reward(self, env: Env) -> Mapping[str, Array]:
        action, last, second_last = env.memory("actions")
        distance = np.linalg.norm(
            env.sensor("palm_position").data - env.sensor("cube_position").data
        )
        terms = {
            "orientation": _tolerance(_angle_to_goal(env), 0.2, margin=np.pi),
            "position": _tolerance(distance, 0.02, margin=0.05),
            "termination": self.terminated(env),
            "hand_pose": squared(env.qpos[:_JOINTS] - self.pose),
            "action_rate": squared(action - last) + squared(action - 2 * last + second_last),
            "joint_vel": squared(env.qvel[:_JOINTS] / 4),
            "energy": np.sum(np.abs(env.qvel[:_JOINTS] * env.actuator_force)),
        }
        bonus = self.value(env, "success_reward") * env.memory("success")
        return self.weighted(env, env.dt, terms) | {"reward_success": bonus}

    def observe(self, env: Env) -> Mapping[str, Array]:
        cube = env.sensor("cube_position", "cube_orientation").data
        angles = self.noisy(env, "joint_pos", env.qpos[:_JOINTS])
        state = [angles]
        errors = angles - env.ctrl, *_errors(env, self.noisy_cube(env, cube))
        for name, error in zip(("joint", "position", "orientation"), errors, strict=True):
            history = env.memory(f"{name}_errors", (self.config["history_len"], len(error)))
            remember(history, error)
            state.append(history.ravel())
        state.append(env.memory("actions")[1])
        push = np.zeros(12)
        if self.config["pert_enable"]:
            push = np.hstack([env.memory("push_direction", 6), env.body("cube").xfrc_applied])
        privileged = [
            *(env.qpos[:_JOINTS], env.qvel[:_JOINTS]),
            env.sensor(*(f"{tip}_position" for tip in _TIPS)).data,
            *(*_errors(env, cube), env.sensor("cube_linvel", "cube_angvel").data, push),
        ]
        return {"state": np.hstack(state), "privileged_state": np.hstack(state + privileged)}

    def noisy_cube(self, env: Env, cube: Array) -> Array:
        """As a camera's tracker sees its pose, and now and then loses it."""
        quat = quaternions.normalize(env.normal(cube[3:], self.noise_size(env, "cube_ori")))
        seen = np.hstack([self.noisy(env, "cube_pos", cube[:3]), quat])
        if chance := self.config["random_ori_injection_prob"]:
            lost = np.hstack([env.uniform(-0.5, 0.5, 3), _any_orientation(env)])
            seen += self.value(env, "noise_level") * (env.uniform() < chance) * (lost - seen)
        return seen

    def info(self, env: Env) -> Mapping[str, Array]:
        names = ("success", "steps_since_last_success", "success_count")
        return {name: env.memory(name)[0] for name in names}


def _errors(env: Env, cube: Array) -> tuple[Array, Array]:
    """Of the cube's pose: its way to the palm, and two rows of its rotation from the goal."""
    goal = env.sensor("cube_goal_orientation").data
    turn = quaternions.multiply(cube[3:], quaternions.conjugate(goal))
    return env.sensor("palm_position").data - cube[:3], quaternions.to_matrix(turn)[1:].ravel()


def _angle_to_goal(env: Env) -> Array:
    cube, goal = env.sensor("cube_orientation").data, env.sensor("cube_goal_orientation").data
    return quaternions.angle_between(cube, goal)


def _tolerance(value: Array, bound: float, margin: float) -> Array:
    """1 up to the bound, and then a line that is at 0.1 after the margin."""
    return np.clip(1 - 0.9 * (value - bound) / margin, 0, 1)


def _any_orientation(env: Env) -> Array:
    """Uniformly, by Shoemake's method."""
    share, *turns = env.uniform(size=3)
    radii, angles = np.sqrt(np.stack([1 - share, share])), 2 * np.pi * np.stack(turns)
    return np.stack([radii * np.sin(angles), radii * np.cos(angles)], axis=1).ravel()

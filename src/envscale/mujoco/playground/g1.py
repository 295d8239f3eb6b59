"""Unitree's G1, a humanoid, follows a joystick."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.playground.common import squared
from envscale.mujoco.playground.joystick import PARAMETERS, RANDOMIZED, Joystick

_COMMAND_STEPS = 501
_HIPS, _KNEES = [1, 2, 7, 8], [3, 9]  # of the hips, roll and yaw
_UPRIGHT = np.array([0.073, 0.0, 1.0])  # the torso's z axis
_RESTRICTED_LEG = [(-1.57, 1.57), (-0.5, 0.5), (-0.7, 0.7), (0, 1.57), (-0.4, 0.4), (-0.2, 0.2)]


class G1JoystickFlatTerrain(Joystick):
    scene = "locomotion/g1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    keyframe, torso, feet = "knees_bent", "torso_link", ("left_foot", "right_foot")
    options = {
        "ctrl_dt": 0.02,
        "sim_dt": 0.002,
        "soft_joint_pos_limit_factor": 0.95,
        "restricted_joint_range": False,
        "push_enable": True,
        "randomize": False,
    }
    parameters = PARAMETERS | {
        "max_foot_height": 0.15,
        "base_height_target": 0.5,
        "max_contact_force": 500.0,
    }
    ranges = RANDOMIZED | {
        "frictionloss_factor": (0.5, 2.0),
        "push_interval": (5.0, 10.0),
        "push_magnitude": (0.1, 2.0),
        "lin_vel_x": (-1.0, 1.0),
        "lin_vel_y": (-0.5, 0.5),
        "ang_vel_yaw": (-1.0, 1.0),
    }
    weights = {
        "tracking_lin_vel": 1.0,
        "tracking_ang_vel": 0.75,
        "lin_vel_z": 0.0,
        "ang_vel_xy": -0.15,
        "orientation": -2.0,
        "base_height": 0.0,
        "torques": 0.0,
        "action_rate": 0.0,
        "energy": 0.0,
        "dof_acc": 0.0,
        "feet_clearance": 0.0,
        "feet_air_time": 2.0,
        "feet_slip": -0.25,
        "feet_height": 0.0,
        "feet_phase": 1.0,
        "stand_still": -1.0,
        "alive": 0.0,
        "termination": -100.0,
        "collision": -0.1,
        "contact_force": -0.01,
        "joint_deviation_knee": -0.1,
        "joint_deviation_hip": -0.25,
        "dof_pos_limits": -1.0,
        "pose": -0.1,
    }

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        limits = self.model.jnt_range[1:]
        if self.config["restricted_joint_range"]:
            limits[:12] = 2 * _RESTRICTED_LEG
            self.model.actuator_ctrlrange[:] = limits
        middles = limits.mean(axis=1)
        self.soft_limits = (
            middles + (limits.T - middles) * self.config["soft_joint_pos_limit_factor"]
        )

    def reset(self, env: Env) -> None:
        super().reset(env)
        env.qpos[7:] *= env.uniform(0.5, 1.5, self.model.nu)
        env.ctrl[:] = env.qpos[7:]
        env.memory("command")[:] = self.draw_command(env)
        env.memory("strides_per_step")[:] = env.dt * env.uniform(1.25, 1.5)
        if self.config["push_enable"]:
            interval = self.draw(env, "push_interval")
            env.memory("push_steps")[:] = np.maximum(np.round(interval / env.dt), 1)

    def randomize(self, env: Env) -> None:
        super().randomize(env)
        env.pair_friction[:2, :2] = self.draw(env, "friction")  # each foot on the floor

    def draw_command(self, env: Env) -> Array:
        axes = [self.draw(env, name) for name in ("lin_vel_x", "lin_vel_y", "ang_vel_yaw")]
        return np.where(env.uniform() < 0.1, 0, np.stack(axes))

    def before_step(self, env: Env, action: Array) -> None:
        steps, command = env.memory("steps"), env.memory("command")
        is_due = (steps > 0) & (steps % _COMMAND_STEPS == 0)
        command[:] = np.where(is_due, self.draw_command(env), command)
        super().before_step(env, action)
        if self.config["push_enable"]:
            heading, speed = env.uniform(0, 2 * np.pi), self.draw(env, "push_magnitude")
            push = speed * np.stack([np.cos(heading), np.sin(heading)])
            env.qvel[:2] += np.where(steps % env.memory("push_steps") == 0, push, 0)

    def strides(self, env: Env) -> Array:
        """For each foot. It should be highest at a whole number, and on the floor at a half."""
        return np.maximum(env.memory("steps") - 1, 0) * env.memory("strides_per_step") + [0, 0.5]

    def terminated(self, env: Env) -> Array:
        legs = ("right_foot_left_foot", "left_foot_right_shin", "right_foot_left_shin")
        return (env.sensor("upvector_torso").data[2] < 0) | _any_found(env, legs)

    def reward(self, env: Env) -> Mapping[str, Array]:
        command, deviations = self.command(env), np.abs(env.qpos[7:] - self.pose)
        linvel = env.sensor("global_linvel_pelvis").data
        speed, turning = np.linalg.norm(linvel[:2]), env.sensor("global_angvel_pelvis").data[2]
        is_moving = (speed > 0.1) | (np.abs(turning) > 0.1) | (np.linalg.norm(command) > 0.01)
        lift = np.abs(2 * (self.strides(env) % 1) - 1)
        heights = self.value(env, "max_foot_height") * lift * lift * (3 - 2 * lift)
        flights = np.minimum(env.memory("air_time") - 0.2, 0.3) * env.memory("lands")
        loads = np.abs(env.sensor("left_foot_force", "right_foot_force").data[2::3])
        # Playground has a weight for each joint, but broadcasts them: each joint gets their sum.
        hip_weight = np.where(command[1] > 0.1, 2, 4)
        terms = self.shared_terms(
            env, env.sensor("local_linvel_pelvis").data, env.sensor("gyro_pelvis").data
        )
        terms |= {
            "lin_vel_z": squared(linvel[2]) + squared(env.sensor("global_linvel_torso").data[2]),
            "ang_vel_xy": squared(env.sensor("global_angvel_torso").data[:2]),
            "orientation": squared(env.sensor("upvector_torso").data - _UPRIGHT),
            "base_height": squared(env.qpos[2] - self.value(env, "base_height_target")),
            "torques": np.sum(np.abs(env.actuator_force)),
            "dof_acc": squared(env.qacc[6:]),
            "feet_air_time": np.sum(flights),
            "feet_slip": speed * np.sum(env.memory("contact")),
            "feet_phase": np.exp(-squared(self.feet_heights(env) - heights) / 0.01) * is_moving,
            "alive": 1.0,
            "collision": _any_found(env, ("left_hand_left_thigh", "right_hand_right_thigh")),
            "contact_force": np.sum(np.maximum(loads - self.value(env, "max_contact_force"), 0)),
            "joint_deviation_knee": np.sum(deviations[_KNEES]),
            "joint_deviation_hip": hip_weight * np.sum(deviations[_HIPS]),
            "pose": squared(deviations),
        }
        return self.weighted(env, env.dt, terms)

    def observe(self, env: Env) -> Mapping[str, Array]:
        linvel, gyro = env.sensor("local_linvel_pelvis").data, env.sensor("gyro_pelvis").data
        gravity, angles = -env.site("imu_in_pelvis").xmat[6:], env.qpos[7:] - self.pose
        phases = 2 * np.pi * self.strides(env)
        state = [
            self.noisy(env, "linvel", linvel),
            self.noisy(env, "gyro", gyro),
            self.noisy(env, "gravity", gravity),
            self.command(env),
            self.noisy(env, "joint_pos", angles),
            self.noisy(env, "joint_vel", env.qvel[6:]),
            env.memory("actions")[1],
            np.cos(phases),
            np.sin(phases),
        ]
        privileged = [
            *(gyro, env.sensor("accelerometer_pelvis").data, gravity, linvel),
            *(env.sensor("global_angvel_pelvis").data, angles, env.qvel[6:], env.qpos[2]),
            *(env.actuator_force, self.feet_on_floor(env), self.feet_velocities(env).ravel()),
            env.memory("air_time"),
        ]
        return {"state": np.hstack(state), "privileged_state": np.hstack(state + privileged)}


class G1JoystickRoughTerrain(G1JoystickFlatTerrain):
    scene = "locomotion/g1/xmls/scene_mjx_feetonly_rough_terrain.xml"


def _any_found(env: Env, contacts: tuple[str, ...]) -> Array:
    return np.any(env.sensor(*(f"{contact}_found" for contact in contacts)).data > 0)

"""Unitree's Go1, a quadruped, follows a joystick."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.playground.common import squared
from envscale.mujoco.playground.joystick import PARAMETERS, RANDOMIZED, Joystick

_MEAN_COMMAND_SECONDS = 5.0
_POSE_WEIGHTS = np.tile([1.0, 1.0, 0.1], 4)


class Go1JoystickFlatTerrain(Joystick):
    scene = "locomotion/go1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    keyframe, torso, feet = "home", "trunk", ("FR", "FL", "RR", "RL")
    options = {
        "ctrl_dt": 0.02,
        "sim_dt": 0.004,
        "kp": 35.0,
        "kd": 0.5,
        "soft_joint_pos_limit_factor": 0.95,
        "pert_enable": False,
        "randomize": False,
    }
    parameters = PARAMETERS | {
        "max_foot_height": 0.1,
        # The largest command on each axis, and the chance that a new one is not 0.
        **{"command_a0": 1.5, "command_a1": 0.8, "command_a2": 1.2},
        **{"command_b0": 0.9, "command_b1": 0.25, "command_b2": 0.5},
    }
    ranges = RANDOMIZED | {
        "frictionloss_factor": (0.9, 1.1),
        "ipos_offset": (-0.05, 0.05),
        "velocity_kick": (0.0, 3.0),
        "kick_duration": (0.05, 0.2),
        "kick_wait": (1.0, 3.0),
    }
    weights = {
        "tracking_lin_vel": 1.0,
        "tracking_ang_vel": 0.5,
        "lin_vel_z": -0.5,
        "ang_vel_xy": -0.05,
        "orientation": -5.0,
        "dof_pos_limits": -1.0,
        "pose": 0.5,
        "termination": -1.0,
        "stand_still": -1.0,
        "torques": -0.0002,
        "action_rate": -0.01,
        "energy": -0.001,
        "feet_clearance": -2.0,
        "feet_height": -0.2,
        "feet_slip": -0.1,
        "feet_air_time": 0.1,
    }

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        model, config = self.model, self.config
        model.opt.ccd_iterations = 20
        model.dof_damping[6:] = config["kd"]
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = config["kp"], -config["kp"]
        self.soft_limits = model.jnt_range[1:].T * config["soft_joint_pos_limit_factor"]

    def reset(self, env: Env) -> None:
        super().reset(env)
        env.memory("command")[:] = self.draw_command(env)
        env.memory("command_steps")[:] = self.draw_command_steps(env)
        if self.config["pert_enable"]:
            wait, seconds = self.draw(env, "kick_wait"), self.draw(env, "kick_duration")
            wait_steps = np.maximum(np.round(wait / env.dt), 1)
            period = wait_steps + np.round(seconds / env.dt) + 1
            env.memory("kick", 4)[:] = np.stack(
                [wait_steps, period, seconds, self.draw(env, "velocity_kick")]
            )

    def randomize(self, env: Env) -> None:
        super().randomize(env)
        env.geom("floor").friction[0] = self.draw(env, "friction")
        env.body(self.torso).ipos += self.draw(env, "ipos_offset", 3)

    def draw_command(self, env: Env) -> Array:
        largest = np.stack([self.value(env, f"command_a{axis}") for axis in range(3)])
        return env.uniform(-largest, largest)

    def draw_command_steps(self, env: Env) -> Array:
        seconds = -_MEAN_COMMAND_SECONDS * np.log(1 - env.uniform())
        return np.maximum(np.round(seconds / env.dt), 1)

    def before_step(self, env: Env, action: Array) -> None:
        command, steps_left = env.memory("command"), env.memory("command_steps")
        chances = np.stack([self.value(env, f"command_b{axis}") for axis in range(3)])
        fresh = self.draw_command(env) * (env.uniform(size=3) < chances)
        is_due = steps_left <= 0
        command[:] = np.where(is_due & (env.uniform(size=3) < 0.5), fresh, command)
        steps_left[:] = np.where(is_due, self.draw_command_steps(env), steps_left)
        steps_left -= 1
        if self.config["pert_enable"]:
            self.kick(env)
        super().before_step(env, action)

    def kick(self, env: Env) -> None:
        """After each wait, half a sine wave of force in a new direction."""
        wait_steps, period, seconds, velocity = env.memory("kick")
        step, heading = env.memory("steps") % period - wait_steps, env.memory("kick_heading")
        heading[:] = np.where(step == -1, env.uniform(0, 2 * np.pi), heading)
        peak = 0.5 * self.model.body(self.torso).subtreemass * velocity / seconds
        force = np.where(step >= 0, peak * np.sin(np.pi * step * env.dt / seconds), 0)
        env.body(self.torso).xfrc_applied[:2] = force * np.hstack(
            [np.cos(heading), np.sin(heading)]
        )

    def terminated(self, env: Env) -> Array:
        return env.sensor("upvector").data[2] < 0

    def reward(self, env: Env) -> Mapping[str, Array]:
        terms = self.shared_terms(env, env.sensor("local_linvel").data, env.sensor("gyro").data)
        is_told_to_move = np.linalg.norm(self.command(env)) > 0.01
        slips = self.feet_velocities(env)[:, :2] * env.memory("contact")[:, None]
        flights = (env.memory("air_time") - 0.1) * env.memory("lands")
        terms |= {
            "lin_vel_z": squared(env.sensor("global_linvel").data[2]),
            "ang_vel_xy": squared(env.sensor("global_angvel").data[:2]),
            "orientation": squared(env.sensor("upvector").data[:2]),
            "pose": np.exp(-np.sum(_POSE_WEIGHTS * np.square(env.qpos[7:] - self.pose))),
            "torques": np.linalg.norm(env.actuator_force) + np.sum(np.abs(env.actuator_force)),
            "feet_height": terms["feet_height"] * is_told_to_move,
            "feet_slip": squared(slips) * is_told_to_move,
            "feet_air_time": np.sum(flights) * is_told_to_move,
        }
        terms = self.weighted(env, env.dt, terms)
        total = sum(terms.values())
        return terms | {"reward_clipping": np.clip(total, 0, 10_000) - total}

    def observe(self, env: Env) -> Mapping[str, Array]:
        linvel, gyro = env.sensor("local_linvel").data, env.sensor("gyro").data
        gravity, angles = -env.site("imu").xmat[6:], env.qpos[7:] - self.pose
        state = [
            self.noisy(env, "linvel", linvel),
            self.noisy(env, "gyro", gyro),
            self.noisy(env, "gravity", gravity),
            self.noisy(env, "joint_pos", angles),
            self.noisy(env, "joint_vel", env.qvel[6:]),
            env.memory("actions")[1],
            self.command(env),
        ]
        kick = np.zeros(4)  # its force, and whether the next step has one
        if self.config["pert_enable"]:
            wait_steps, period = env.memory("kick")[:2]
            force = env.body(self.torso).xfrc_applied[:3]
            kick = np.hstack([force, env.memory("steps") % period >= wait_steps])
        privileged = [
            *(gyro, env.sensor("accelerometer").data, gravity, linvel),
            *(env.sensor("global_angvel").data, angles, env.qvel[6:], env.actuator_force),
            *(env.memory("last_contact"), self.feet_velocities(env).ravel()),
            *(env.memory("air_time"), kick),
        ]
        return {"state": np.hstack(state), "privileged_state": np.hstack(state + privileged)}

    def info(self, env: Env) -> Mapping[str, Array]:
        return {**super().info(env), "steps_until_next_cmd": env.memory("command_steps")[0]}


class Go1JoystickRoughTerrain(Go1JoystickFlatTerrain):
    scene = "locomotion/go1/xmls/scene_mjx_feetonly_rough_terrain.xml"

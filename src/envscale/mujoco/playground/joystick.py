"""What the walking robots share. Each is told a velocity: forwards, to the left, and of turning."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from envscale import quaternions
from envscale.mujoco.language.env import Array, Env
from envscale.mujoco.playground.common import PlaygroundTask, remember, squared

PARAMETERS = {
    "action_scale": 0.5,
    "noise_level": 1.0,
    "noise_joint_pos": 0.03,
    "noise_joint_vel": 1.5,
    "noise_gyro": 0.2,
    "noise_gravity": 0.05,
    "noise_linvel": 0.1,
    "tracking_sigma": 0.25,
    "command_offset": (0.0, 0.0, 0.0),
}
RANDOMIZED = {
    "friction": (0.4, 1.0),
    "armature_factor": (1.0, 1.05),
    "mass_factor": (0.9, 1.1),
    "added_mass": (-1.0, 1.0),
    "qpos0_offset": (-0.05, 0.05),
}


class Joystick(PlaygroundTask):
    keyframe: ClassVar[str]
    torso: ClassVar[str]
    feet: ClassVar[tuple[str, ...]]
    soft_limits: Array  # of the joints: the lower ones, and the upper ones

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.start = self.model.keyframe(self.keyframe).qpos.copy()
        self.pose = self.start[7:]

    def reset(self, env: Env) -> None:
        env.qpos[:] = self.start
        env.qpos[:2] += env.uniform(-0.5, 0.5, 2)
        turn = quaternions.from_axis_angle([0, 0, 1], env.uniform(-3.14, 3.14))
        env.qpos[3:7] = quaternions.multiply(self.start[3:7], turn)
        env.qvel[:6] = env.uniform(-0.5, 0.5, 6)
        env.ctrl[:] = self.pose
        env.memory("actions", (2, self.model.nu))  # this step's, and the one before
        env.memory("command", 3)
        for name in ("contact", "last_contact", "lands", "air_time", "swing_peak"):
            env.memory(name, len(self.feet))
        if self.config["randomize"]:
            self.randomize(env)

    def randomize(self, env: Env) -> None:
        env.dof_frictionloss[6:] *= self.draw(env, "frictionloss_factor", self.model.nu)
        env.dof_armature[6:] *= self.draw(env, "armature_factor", self.model.nu)
        env.body_mass *= self.draw(env, "mass_factor", self.model.nbody)
        env.body(self.torso).mass += self.draw(env, "added_mass")
        env.qpos0[7:] += self.draw(env, "qpos0_offset", self.model.nu)

    def before_step(self, env: Env, action: Array) -> None:
        remember(env.memory("actions"), action)
        env.ctrl[:] = self.pose + self.value(env, "action_scale") * action
        env.memory("steps")[:] += 1

    def after_step(self, env: Env) -> None:
        contact, last_contact = env.memory("contact"), env.memory("last_contact")
        air_time, swing_peak = env.memory("air_time"), env.memory("swing_peak")
        last_contact[:] = contact
        contact[:] = self.feet_on_floor(env)
        air_time *= 1 - last_contact
        env.memory("lands")[:] = contact * (air_time > 0)
        air_time += env.dt
        swing_peak[:] = np.maximum(swing_peak * (1 - last_contact), self.feet_heights(env))

    def info(self, env: Env) -> Mapping[str, Array]:
        return {"command": self.command(env)}

    def command(self, env: Env) -> Array:
        return env.memory("command") + self.value(env, "command_offset")

    def feet_on_floor(self, env: Env) -> Array:
        return env.sensor(*(f"{foot}_floor_found" for foot in self.feet)).data > 0

    def feet_heights(self, env: Env) -> Array:
        return env.site(*self.feet).xpos[:, 2]

    def feet_velocities(self, env: Env) -> Array:
        return env.sensor(*(f"{foot}_global_linvel" for foot in self.feet)).data.reshape(-1, 3)

    def shared_terms(self, env: Env, linvel: Array, gyro: Array) -> dict[str, Array]:
        command, sigma = self.command(env), self.value(env, "tracking_sigma")
        action, last_action = env.memory("actions")
        angles, (lowest, highest) = env.qpos[7:], self.soft_limits
        swing_height = self.value(env, "max_foot_height")
        feet_speeds = np.linalg.norm(self.feet_velocities(env)[:, :2], axis=1)
        clearance = np.abs(self.feet_heights(env) - swing_height) * np.sqrt(feet_speeds)
        peak_errors = env.memory("swing_peak") / swing_height - 1
        return {
            "tracking_lin_vel": np.exp(-squared(command[:2] - linvel[:2]) / sigma),
            "tracking_ang_vel": np.exp(-squared(command[2] - gyro[2]) / sigma),
            "termination": self.terminated(env),
            "stand_still": np.sum(np.abs(angles - self.pose)) * (np.linalg.norm(command) < 0.01),
            "dof_pos_limits": np.sum(np.abs(angles - np.clip(angles, lowest, highest))),
            "action_rate": squared(action - last_action),
            "energy": np.sum(np.abs(env.qvel[6:] * env.actuator_force)),
            "feet_clearance": np.sum(clearance),
            "feet_height": squared(peak_errors * env.memory("lands")),
        }

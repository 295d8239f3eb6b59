"""The pieces that Gymnasium's tasks share."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from envscale.mujoco.language.builtin import BuiltinTask
from envscale.mujoco.language.env import Array, Env

Infos = Mapping[str, Array]

_OPTIONAL_PARTS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")


class GymBuiltin(BuiltinTask):
    """`given` has the task's keyword arguments as attributes.

    A step's reward, ending and infos share their terms, so `_outcome` gives all three.
    """

    reads_new_state = False
    fixed: ClassVar[Mapping[str, Any]] = {}  # what is an argument only in another version
    root_positions = 0  # what exclude_current_positions_from_observation leaves out
    least_positions = 3  # how much of qpos the task reads
    has_normal_velocities = False  # at the start; else they are uniform

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = {**self.fixed, **arguments}
        self.given = SimpleNamespace(**self._arguments)
        excludes = self._arguments.get("exclude_current_positions_from_observation", False)
        self._skipped = self.root_positions * excludes

    def reset(self, env: Env) -> None:
        scale = self.given.reset_noise_scale
        env.qpos += env.uniform(-scale, scale, env.qpos.size)
        if self.has_normal_velocities:
            env.qvel += scale * env.normal(size=env.qvel.size)
        else:
            env.qvel += env.uniform(-scale, scale, env.qvel.size)

    def observe(self, env: Env) -> Array:
        return np.concatenate([self.positions(env), env.qvel])

    def reward(self, env: Env) -> Array:
        return self._outcome(env).reward

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        """For the check against Gymnasium: where an episode ends, by index in qpos and qvel."""
        return {}

    def settings(self) -> list[int]:
        main_body = self.model.body(self._arguments.get("main_body", 0)).id
        return [self._skipped, main_body, *map(self.includes, _OPTIONAL_PARTS)]

    def positions(self, env: Env) -> Array:
        return env.qpos[self._skipped :]

    def includes(self, part: str) -> bool:
        return bool(self._arguments.get(f"include_{part}_in_observation"))

    def ends(self, is_healthy: Array) -> Array:
        return ~is_healthy if self.given.terminate_when_unhealthy else False

    def v4_survival(self, is_healthy: Array) -> Array:
        """Version 4 also pays for the step that ends the episode."""
        reward = self.given.healthy_reward
        return reward if self.given.terminate_when_unhealthy else is_healthy * reward

    def velocity(self, env: Env) -> Array:
        """Of the tracked point."""
        point: Array = self.tracked(env)
        return (point - env.tracked_before(point.size)) / env.dt


def state_vector(env: Env) -> Array:
    return np.concatenate([env.qpos, env.qvel])


def is_between(values: Array, bounds: tuple[float, float]) -> Array:
    """Strictly, and all of them."""
    return np.all((bounds[0] < values) & (values < bounds[1]))


def position_infos(xy: Array) -> Infos:
    return {"x_position": xy[0], "y_position": xy[1], "distance_from_origin": np.linalg.norm(xy)}


def velocity_infos(xy: Array) -> Infos:
    return {"x_velocity": xy[0], "y_velocity": xy[1]}

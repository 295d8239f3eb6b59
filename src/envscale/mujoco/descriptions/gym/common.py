"""The pieces that Gymnasium's tasks share."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

from envscale.mujoco.language.description import Description, Env, Infos
from envscale.mujoco.language.values import Value, join

_OPTIONAL_PARTS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")


class GymDescription(Description):
    """`given` has the task's keyword arguments as attributes."""

    reads_new_state = False
    draws_from_random_state = False
    fixed: ClassVar[Mapping[str, Any]] = {}  # what is an argument only in another version
    root_positions = 0  # what exclude_current_positions_from_observation leaves out
    least_positions = 3  # how much of qpos the task reads
    has_normal_velocities = False  # at the start; else they are uniform

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = {**self.fixed, **arguments}
        self.given = SimpleNamespace(**self._arguments)
        excludes = self._arguments.get("exclude_current_positions_from_observation", False)
        self._skipped = self.root_positions * excludes

    def start(self, env: Env) -> None:
        scale = self.given.reset_noise_scale
        env.qpos += env.uniform(-scale, scale, env.qpos.size)
        if self.has_normal_velocities:
            env.qvel += scale * env.normal(env.qvel.size)
        else:
            env.qvel += env.uniform(-scale, scale, env.qvel.size)

    def observe(self, env: Env) -> Value:
        return join(self.positions(env), env.qvel)

    def healthy_ranges(self) -> dict[int, tuple[float, float]]:
        """For the check against Gymnasium: where an episode ends, by index in qpos and qvel."""
        return {}

    def layout(self, env: Env) -> list[int]:
        main_body = env.model.body(self._arguments.get("main_body", 0)).id
        return [self._skipped, main_body, *map(self.includes, _OPTIONAL_PARTS)]

    def positions(self, env: Env) -> Value:
        return env.qpos[self._skipped :]

    def includes(self, part: str) -> bool:
        return bool(self._arguments.get(f"include_{part}_in_observation"))

    def ends(self, is_healthy: Value) -> Any:
        return ~is_healthy if self.given.terminate_when_unhealthy else False

    def v4_survival(self, is_healthy: Value) -> Any:
        """Version 4 also pays for the step that ends the episode."""
        reward = self.given.healthy_reward
        return reward if self.given.terminate_when_unhealthy else is_healthy * reward


def velocity(env: Env) -> Any:
    """Of the tracked point."""
    return (env.tracked - env.tracked_before) / env.dt


def position_infos(xy: Value) -> Infos:
    return {"x_position": xy[0], "y_position": xy[1], "distance_from_origin": xy.norm()}


def velocity_infos(xy: Value) -> Infos:
    return {"x_velocity": xy[0], "y_velocity": xy[1]}

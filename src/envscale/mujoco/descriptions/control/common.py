"""The pieces that dm_control's tasks share."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, Literal

import mujoco
import numpy as np

from envscale.mujoco.language.builtin import BuiltinTask
from envscale.mujoco.language.env import Array, Env

Observation = dict[str, Any]
Source = tuple[str | bytes, dict[str, bytes]]  # a model's XML and its assets

X, Y, Z = range(3)
XZ = slice(None, None, 2)  # the plane of the planar models
_FREE, _BALL, _HINGE = 0, 1, 3  # mjtJoint


class ControlBuiltin(BuiltinTask):
    draws_from_random_state = True
    shared_fields = ("qpos0", "jnt_range", "actuator_ctrlrange")
    # Constants of dm_control's module whose change the few steps of the check might not show.
    assumes: ClassVar[Mapping[str, Any]] = {}
    ends_at_rest: ClassVar[bool] = False

    def source(self, domain: ModuleType) -> Source:
        source: Source = domain.get_model_and_assets()
        return source

    def edit(self, model: mujoco.MjModel) -> None:
        """Make the changes to the model that every reset makes alike."""

    def reset(self, env: Env) -> None:
        env.forward()
        self.draw(env)

    def draw(self, env: Env) -> None:
        draw_joints(env)


def tolerance(
    x: Array,
    bounds: tuple[Any, Any] = (0.0, 0.0),
    margin: Any = None,
    shape: Literal["gaussian", "linear", "quadratic", "long_tail", "reciprocal"] = "gaussian",
    at_margin: float = 0.1,
) -> Array:
    """1 within the bounds. Outside, it falls in that shape to `at_margin`; or is 0, with none."""
    low, high = bounds
    is_within = (low <= x) & (x <= high)
    if margin is None:
        return is_within
    distance = np.where(x < low, low - x, x - high) / margin
    match shape:
        case "gaussian":
            outside = np.exp(-0.5 * (distance * np.sqrt(-2 * np.log(at_margin))) ** 2)
        case "long_tail":
            outside = 1 / ((distance * np.sqrt(1 / at_margin - 1)) ** 2 + 1)
        case "reciprocal":
            outside = 1 / (abs(distance) * (1 / at_margin - 1) + 1)
        case "linear":
            scaled = distance * (1 - at_margin)
            outside = np.where(abs(scaled) < 1, 1 - scaled, 0)
        case "quadratic":
            scaled = distance * np.sqrt(1 - at_margin)
            outside = np.where(abs(scaled) < 1, 1 - scaled**2, 0)
    return np.where(is_within, 1, outside)


def at_least(x: Array, low: Any, margin: Any, at_margin: float = 0) -> Array:
    """1 from `low` up, and falling in a straight line below it."""
    return tolerance(x, (low, np.inf), margin, "linear", at_margin)


def gentleness(env: Env) -> Array:
    """From 1 for no action to 0.8 for the largest."""
    return (tolerance(env.ctrl, margin=1, shape="quadratic", at_margin=0).mean() + 4) / 5


def unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def frame(parts: Any) -> Array:
    """Their `xmat`, as 3 by 3 matrices."""
    return parts.xmat.reshape(*parts.xmat.shape[:-1], 3, 3)


def heading(azimuth: Any) -> Array:
    """The quaternion of a turn about z."""
    return np.stack([np.cos(azimuth / 2), 0, 0, np.sin(azimuth / 2)])


def hinges(env: Env) -> list[int]:
    return [int(joint) for joint in np.flatnonzero(env.model.jnt_type == _HINGE)]


def draw_joints(env: Env, *names: str) -> None:
    """Any angle or offset that each joint allows, and any orientation for a free one."""
    for joint in map(env.model.joint, names or range(env.model.njnt)):
        qpos, kind = env.joint(joint.id).qpos, joint.type[0]
        if kind == _BALL:
            raise KeyError(f"{joint.name} is a ball joint")
        if joint.limited[0]:
            qpos[0] = env.uniform(*joint.range)
        elif kind == _HINGE:
            qpos[0] = env.uniform(-np.pi, np.pi)
        elif kind == _FREE:
            qpos[3:] = unit(env.uniform(size=4))


def draw_joints_apart(env: Env) -> None:
    """As `draw_joints`, until nothing touches."""

    def attempt() -> Array:
        draw_joints(env)
        return env.has_contacts()

    env.retry(attempt)

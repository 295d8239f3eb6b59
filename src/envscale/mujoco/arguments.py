"""Gymnasium's keyword arguments, checked before a task reads them."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

from envscale.errors import UnsupportedError, unknown_name

_NUMBERS = (
    *("reset_noise_scale", "healthy_reward", "forward_reward_weight", "ctrl_cost_weight"),
    *("contact_cost_weight", "impact_cost_weight"),
    *("reward_control_weight", "reward_near_weight", "reward_dist_weight"),
)
_RANGES = (
    *("healthy_z_range", "healthy_angle_range", "healthy_state_range"),
    *("contact_force_range", "contact_cost_range", "impact_cost_range"),
)
_SWITCHES = (
    *("terminate_when_unhealthy", "exclude_current_positions_from_observation"),
    *(f"include_{name}_in_observation" for name in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")),
    "use_contact_forces",
)
_RENDERING = (
    *("render_mode", "width", "height", "camera_id", "camera_name"),
    *("default_camera_config", "max_geom", "visual_options"),
)
_KNOWN = {
    *_NUMBERS,
    *_RANGES,
    *_SWITCHES,
    *_RENDERING,
    *("xml_file", "frame_skip", "main_body", "uph_cost_weight"),
}
MAX_FRAME_SKIP = 100_000  # a step cannot be interrupted


def with_defaults(env_class: type[MujocoEnv], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of the task, checked as far as can be without its model."""
    parameters = inspect.signature(env_class).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    accepted = [*defaults, *_RENDERING]
    for name in given:
        if name not in accepted:
            raise TypeError(unknown_name("argument", name, accepted))
        if name not in _KNOWN:
            raise UnsupportedError(f"the native engine does not know the argument {name}")
    arguments = {**defaults, **given}
    frame_skip = arguments.get("frame_skip", 1)
    if not isinstance(frame_skip, int | np.integer) or not 1 <= frame_skip <= MAX_FRAME_SKIP:
        raise ValueError(
            f"frame_skip must be an integer from 1 to {MAX_FRAME_SKIP}, not {frame_skip!r}"
        )
    if not isinstance(arguments.get("xml_file", ""), str):
        raise TypeError(f"xml_file must be a path, not {arguments['xml_file']!r}")
    for name, value in arguments.items():
        if name in _NUMBERS:
            _number(name, value)  # it keeps its type, which may decide how a product rounds
        elif name in _RANGES:
            arguments[name] = _range(name, value)
        elif name in _SWITCHES:
            arguments[name] = switch(name, value)
    if not 0 <= (noise := arguments.get("reset_noise_scale", 0)) < np.inf:
        raise ValueError(f"reset_noise_scale must be finite and >= 0, not {noise}")
    return arguments


def _number(name: str, value: Any) -> float:
    if value is None or isinstance(value, np.ndarray | np.longdouble):
        raise UnsupportedError(f"the native engine takes plain numbers in {name}, not {value!r}")
    if not isinstance(value, Real):
        raise TypeError(f"{name} takes numbers, not {value!r}")
    if np.isnan(float(value)):
        raise ValueError(f"{name} must not be NaN")
    return float(value)


def _range(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair (low, high), not {value!r}") from None
    return _number(name, low), _number(name, high)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)

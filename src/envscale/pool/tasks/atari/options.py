"""The keyword arguments of ale-py's `AtariVectorEnv` and of EnvPool, as the core's options."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from envscale.errors import unknown_name

_MAX_IMAGE_SIDE = 512
_MAX_STACK = 256
_MAX_FRAMES = 10_000  # in one step or one run of no-ops, neither of which can be interrupted
_MAX_EPISODE = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """The defaults are those of `gymnasium.make_vec("ALE/Pong-v5")`."""

    follows_envpool: bool = False
    has_all_actions: bool = False
    is_continuous: bool = False
    threshold: float = 0.5
    sticky_probability: float = 0.25
    frame_skip: int = 4
    noop_max: int = 30
    episode_limit: int = 108_000
    fires_on_reset: bool = True
    ends_on_life_loss: bool = False
    reports_life_loss: bool = False
    clips_reward: bool = True
    max_pools: bool = True
    observation: str = "GREY"
    stack_size: int = 4
    image_height: int = 84
    image_width: int = 84
    render_mode: str | None = None


class _Arguments:
    """Takes keyword arguments out one by one, and refuses what is left over."""

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._given = kwargs
        self._known: list[str] = []

    def _take(self, name: str, default: Any) -> Any:
        self._known.append(name)
        return self._given.get(name, default)

    def flag(self, name: str, default: bool) -> bool:
        value = self._take(name, default)
        if not isinstance(value, np.bool_ | numbers.Integral) or value not in (0, 1):
            raise ValueError(f"{name} must be True or False, not {value!r}")
        return bool(value)

    def integer(self, name: str, default: int, lowest: int, highest: int) -> int:
        value = self._take(name, default)
        is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not is_integer or not lowest <= value <= highest:
            raise ValueError(f"{name} must be an integer from {lowest} to {highest}, not {value!r}")
        return int(value)

    def fraction(self, name: str, default: float) -> float:
        value = self._take(name, default)
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
            raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
        return float(value)

    def choice(self, name: str, *choices: Any, advice: str = "") -> Any:
        """The first choice is the default."""
        value = self._take(name, choices[0])
        if (not np.isscalar(value) and value is not None) or value not in choices:
            allowed = " or ".join(map(repr, choices))
            raise ValueError(f"{name}={value!r} is not supported: {advice or f'use {allowed}'}")
        return value

    def exclude(self, names: tuple[str, ...], reason: str) -> None:
        if given := [name for name in names if name in self._given]:
            raise ValueError(f"{given[0]} has no meaning {reason}: leave it out")

    def finish(self, advice: str) -> None:
        for name in self._given:
            if name not in self._known:
                raise ValueError(f"{unknown_name('Atari option', name, self._known)} ({advice})")


def _shared_options(given: _Arguments, grey_name: str) -> dict[str, Any]:
    given.choice("thread_affinity_offset", -1, advice="pin the workers with cpus=")
    given.choice("mode", None, -1, advice="the core plays each game's default mode")
    given.choice("difficulty", None, -1, 0, advice="the core plays at the default difficulty, 0")
    is_grey = given.flag(grey_name, True)
    obs_type = given.choice("obs_type", None, "grayscale", "rgb", "ram")
    if obs_type:
        given.exclude((grey_name,), "beside obs_type")
    if obs_type == "ram":
        given.exclude(("stack_num", "img_height", "img_width", "maxpool"), "with obs_type='ram'")
    observations = {None: "GREY" if is_grey else "RGB", "grayscale": "GREY"}
    return {
        "observation": observations.get(obs_type) or obs_type.upper(),
        "stack_size": given.integer("stack_num", 4, 1, _MAX_STACK),
        "image_height": given.integer("img_height", 84, 1, _MAX_IMAGE_SIDE),
        "image_width": given.integer("img_width", 84, 1, _MAX_IMAGE_SIDE),
        "noop_max": given.integer("noop_max", 30, 0, _MAX_FRAMES),
        "fires_on_reset": given.flag("use_fire_reset", True),
        "ends_on_life_loss": given.flag("episodic_life", False),
        "render_mode": given.choice("render_mode", None, "rgb_array"),
    }


def ale_options(kwargs: Mapping[str, Any]) -> Options:
    given = _Arguments(kwargs)
    is_continuous = given.flag("continuous", False)
    given.choice("max_episode_steps", None, advice="use max_num_frames_per_episode")
    options = Options(
        has_all_actions=given.flag("full_action_space", False) or is_continuous,
        is_continuous=is_continuous,
        threshold=given.fraction("continuous_action_threshold", 0.5),
        sticky_probability=given.fraction("repeat_action_probability", 0.25),
        frame_skip=given.integer("frameskip", 4, 1, _MAX_FRAMES),
        episode_limit=given.integer("max_num_frames_per_episode", 108_000, 1, _MAX_EPISODE),
        reports_life_loss=given.flag("life_loss_info", False),
        clips_reward=given.flag("reward_clipping", True),
        max_pools=given.flag("maxpool", True),
        **_shared_options(given, "grayscale"),
    )
    given.finish("ids that begin with ALE/ take AtariVectorEnv's")
    return options


def envpool_options(kwargs: Mapping[str, Any]) -> Options:
    given = _Arguments(kwargs)
    given.choice("seed", None, advice="pass it to reset(seed=)")
    given.choice("use_inter_area_resize", True, advice="the core has only the area filter")
    given.choice("zero_discount_on_life_loss", False, advice="Gymnasium has no discount")
    options = Options(
        follows_envpool=True,
        has_all_actions=given.flag("full_action_space", False),
        sticky_probability=given.fraction("repeat_action_probability", 0.0),
        frame_skip=given.integer("frame_skip", 4, 1, _MAX_FRAMES),
        episode_limit=given.integer("max_episode_steps", 27_000, 1, _MAX_EPISODE),
        clips_reward=given.flag("reward_clip", False),
        **_shared_options(given, "gray_scale"),
    )
    given.finish("ids without ALE/ take EnvPool's")
    return options

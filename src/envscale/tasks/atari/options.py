"""The keyword arguments of each reference, as the core's options."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envscale.errors import unknown_name
from envscale.tasks.atari.games import Game

RAM_SIZE = 128
_MAX_IMAGE_SIDE = 512
_MAX_STACK = 256
_MAX_FRAMES = 10_000  # in one step or one run of no-ops, neither of which can be interrupted
_MAX_EPISODE = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """The defaults are those of `gymnasium.make_vec("ALE/Pong-v5")`."""

    protocol: str = "ALE"
    mode_offset: int = 0
    difficulty: int = 0
    has_all_actions: bool = False
    is_continuous: bool = False
    threshold: float = 0.5
    sticky_probability: float = 0.25
    wrapper_sticky_probability: float = 0.0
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
    interpolates: bool = False
    pads_with_zeros: bool = True
    stacks_last: bool = False
    scales: bool = False
    shape: tuple[int, ...] = (4, 84, 84)  # of an observation
    discounts_life_loss: bool = False
    reports_score: bool = False
    reports_ram: bool = False
    times_episodes: bool = False
    times_from_start: bool = False
    render_mode: str | None = None

    def actions_of(self, game: Game) -> tuple[int, ...]:
        return game.legal_actions if self.has_all_actions else game.actions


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

    def variant(self, name: str, game: Game, available: tuple[int, ...], default: int) -> int:
        value = self._take(name, None)
        if value is None:
            return default
        if not isinstance(value, numbers.Integral) or value not in (-1, default, *available):
            raise ValueError(
                f"{name}={value!r} is not supported: {game.title} has "
                f"{name}={', '.join(map(str, available))}"
            )
        return default if value == -1 else int(value)

    def size(self, name: str, *, may_be_pair: bool) -> tuple[int, int]:
        """Height and width. As in OpenCV, a pair has the width first."""
        value = self._take(name, 84)
        is_pair = may_be_pair and isinstance(value, tuple | list) and len(value) == 2
        width, height = (
            _Arguments({name: side}).integer(name, 0, 1, _MAX_IMAGE_SIDE)
            for side in (value if is_pair else (value, value))
        )
        return height, width

    def has(self, name: str) -> bool:
        return name in self._given

    def is_none(self, name: str) -> bool:
        return self._take(name, 0) is None

    def exclude(self, names: tuple[str, ...], reason: str) -> None:
        if given := [name for name in names if name in self._given]:
            raise ValueError(f"{given[0]} has no meaning {reason}: leave it out")

    def finish(self, advice: str) -> None:
        for name in self._given:
            if name not in self._known:
                raise ValueError(f"{unknown_name('Atari option', name, self._known)} ({advice})")


def read_options(env_id: str, game: Game, kwargs: Mapping[str, Any]) -> Options:
    given = _Arguments(kwargs)
    preset = given.choice("preset", None, "gymnasium", "sb3")
    if not env_id.startswith("ALE/"):
        if preset:
            raise ValueError(
                f"{env_id} is EnvPool's id, with EnvPool's preprocessing: give a preset "
                f"{game.title}NoFrameskip-v4 or ALE/{env_id}"
            )
        read, advice = _envpool_options, "ids without ALE/ take EnvPool's"
    elif preset == "gymnasium":
        read, advice = _gymnasium_options, "this preset takes AtariPreprocessing's"
    elif preset == "sb3":
        read, advice = _sb3_options, "this preset takes AtariWrapper's"
    else:
        read, advice = _ale_options, "ids that begin with ALE/ take AtariVectorEnv's"
    given.choice("thread_affinity_offset", -1, advice="pin the workers with cpus=")
    options = replace(
        read(given),
        mode_offset=given.variant("mode", game, game.modes, game.modes[0]) - game.modes[0],
        difficulty=given.variant("difficulty", game, game.difficulties, 0),
        noop_max=given.integer("noop_max", 30, 0, _MAX_FRAMES),
        reports_score=given.flag("score_info", bool(preset)),
        reports_ram=given.flag("ram_info", False),
        render_mode=given.choice("render_mode", None, "rgb_array"),
    )
    given.finish(advice)
    if preset:
        _require_expected_actions(game, options)
    return options


def _require_expected_actions(game: Game, options: Options) -> None:
    """The wrappers take action 0 for NOOP and action 1 for FIRE, and refuse other games."""
    actions = options.actions_of(game)
    needs_noop = options.noop_max or options.wrapper_sticky_probability
    if (needs_noop and actions[0] != 0) or (options.protocol == "SB3" and actions[0] == 1):
        raise ValueError(f"this preset needs a NOOP in {game.title}: pass full_action_space=True")


def _vector_env_options(
    given: _Arguments, grey_name: str, *, colours_first: bool
) -> dict[str, Any]:
    """What ale-py's vector env and EnvPool have in common."""
    is_grey = given.flag(grey_name, True)
    obs_type = given.choice("obs_type", None, "grayscale", "rgb", "ram")
    if obs_type:
        given.exclude((grey_name,), "beside obs_type")
    if obs_type == "ram":
        given.exclude(("stack_num", "img_height", "img_width", "maxpool"), "with obs_type='ram'")
    observations = {None: "GREY" if is_grey else "RGB", "grayscale": "GREY"}
    observation = observations.get(obs_type) or obs_type.upper()
    stack = given.integer("stack_num", 4, 1, _MAX_STACK)
    height = given.integer("img_height", 84, 1, _MAX_IMAGE_SIDE)
    width = given.integer("img_width", 84, 1, _MAX_IMAGE_SIDE)
    shapes = {
        "RAM": (RAM_SIZE,),
        "GREY": (stack, height, width),
        "RGB": (3 * stack, height, width) if colours_first else (stack, height, width, 3),
    }
    return {
        "observation": observation,
        "stack_size": stack,
        "image_height": height,
        "image_width": width,
        "shape": shapes[observation],
        "fires_on_reset": given.flag("use_fire_reset", True),
        "ends_on_life_loss": given.flag("episodic_life", False),
    }


def _console_options(given: _Arguments, *, is_continuous: bool = False) -> dict[str, Any]:
    """What ale-py's vector env and its single env have in common."""
    given.choice("max_episode_steps", None, advice="use max_num_frames_per_episode")
    return {
        "has_all_actions": given.flag("full_action_space", False) or is_continuous,
        "sticky_probability": given.fraction("repeat_action_probability", 0.25),
        "episode_limit": given.integer("max_num_frames_per_episode", 108_000, 1, _MAX_EPISODE),
    }


def _ale_options(given: _Arguments) -> Options:
    is_continuous = given.flag("continuous", False)
    return Options(
        is_continuous=is_continuous,
        threshold=given.fraction("continuous_action_threshold", 0.5),
        frame_skip=given.integer("frameskip", 4, 1, _MAX_FRAMES),
        reports_life_loss=given.flag("life_loss_info", False),
        clips_reward=given.flag("reward_clipping", True),
        max_pools=given.flag("maxpool", True),
        **_console_options(given, is_continuous=is_continuous),
        **_vector_env_options(given, "grayscale", colours_first=False),
    )


def _envpool_options(given: _Arguments) -> Options:
    given.choice("seed", None, advice="pass it to reset(seed=)")
    return Options(
        protocol="ENVPOOL",
        has_all_actions=given.flag("full_action_space", False),
        sticky_probability=given.fraction("repeat_action_probability", 0.0),
        frame_skip=given.integer("frame_skip", 4, 1, _MAX_FRAMES),
        episode_limit=given.integer("max_episode_steps", 27_000, 1, _MAX_EPISODE),
        clips_reward=given.flag("reward_clip", False),
        interpolates=not given.flag("use_inter_area_resize", True),
        pads_with_zeros=False,
        discounts_life_loss=given.flag("zero_discount_on_life_loss", False),
        **_vector_env_options(given, "gray_scale", colours_first=True),
    )


def _preset_options(given: _Arguments, size: tuple[int, int], *channels: int) -> dict[str, Any]:
    """The single env beneath a preset's wrappers, and the FrameStackObservation above them."""
    given.choice("frameskip", 1, advice="a preset skips frames itself; use a NoFrameskip id")
    stack = () if given.is_none("stack_size") else (given.integer("stack_size", 4, 1, _MAX_STACK),)
    statistics = given.choice("episode_info", False, True, "monitor")
    return {
        "times_episodes": bool(statistics),
        "times_from_start": statistics == "monitor",
        "frame_skip": given.integer("frame_skip", 4, 1, _MAX_FRAMES),
        "stack_size": stack[0] if stack else 1,
        "pads_with_zeros": given.choice("padding_type", "reset", "zero") == "zero",
        "image_height": size[0],
        "image_width": size[1],
        "shape": (*stack, *size, *channels),
        **_console_options(given),
    }


def _gymnasium_options(given: _Arguments) -> Options:
    is_grey = given.flag("grayscale_obs", True)
    has_new_axis = given.flag("grayscale_newaxis", False)
    channels = (3,) if not is_grey else (1,) if has_new_axis else ()
    return Options(
        protocol="GYMNASIUM",
        ends_on_life_loss=given.flag("terminal_on_life_loss", False),
        clips_reward=False,
        observation="GREY" if is_grey else "RGB",
        scales=given.flag("scale_obs", False),
        **_preset_options(given, given.size("screen_size", may_be_pair=True), *channels),
    )


def _sb3_options(given: _Arguments) -> Options:
    size = given.size("screen_size", may_be_pair=False)
    options = Options(
        protocol="SB3",
        ends_on_life_loss=given.flag("terminal_on_life_loss", True),
        clips_reward=given.flag("clip_reward", True),
        wrapper_sticky_probability=given.fraction("action_repeat_probability", 0.0),
        **_preset_options(given, size, 1),
    )
    if given.has("stack_size"):
        given.exclude(("n_stack",), "beside stack_size")
        return options
    given.exclude(("padding_type",), "without stack_size")
    stack = given.integer("n_stack", 4, 1, _MAX_STACK)  # VecFrameStack's
    return replace(
        options, stack_size=stack, stacks_last=True, pads_with_zeros=True, shape=(*size, stack)
    )

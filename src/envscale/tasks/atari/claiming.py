"""From a builder's Atari env and its wrappers to the arguments of a preset."""

import sys
from collections.abc import Sequence
from typing import Any

from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, RecordEpisodeStatistics

from envscale.errors import UnsupportedError
from envscale.tasks.atari import games
from envscale.tasks.atari.options import read_options
from envscale.tasks.unmodified import require_unmodified

_SB3_WRAPPERS = "stable_baselines3.common.atari_wrappers"
_SB3_MONITOR = "stable_baselines3.common.monitor"
_OF_THE_ENV = ("mode", "difficulty", "frameskip", "full_action_space", "render_mode")
_OF_PREPROCESSING = (
    *("noop_max", "frame_skip", "screen_size", "terminal_on_life_loss"),
    *("grayscale_obs", "grayscale_newaxis", "scale_obs"),
)


class _Chain:
    """Wrappers, innermost first, which are taken in that order."""

    def __init__(self, wrappers: Sequence[Any]) -> None:
        self.wrappers, self.taken = wrappers, 0

    def peek(self) -> Any:
        return self.wrappers[self.taken] if self.taken < len(self.wrappers) else None

    def take(self, cls: type | None) -> Any:
        """The next wrapper if it is of this class, and else None."""
        wrapper = self.peek()
        if cls is None or not isinstance(wrapper, cls):
            return None
        require_unmodified(wrapper, cls)
        self.taken += 1
        return wrapper

    def refusal(self, wanted: str) -> UnsupportedError:
        found = "no more wrappers" if self.peek() is None else type(self.peek()).__name__
        return UnsupportedError(
            "an Atari builder runs in C with AtariPreprocessing or with the wrappers of "
            f"Stable-Baselines3's AtariWrapper, and has {found} where {wanted} should be"
        )


def claim(env: Any, wrappers: Sequence[Any]) -> tuple[str, dict[str, Any], int]:
    """The id and arguments of the task, and how many of the innermost wrappers it stands for."""
    require_unmodified(env, type(env))
    chain, made_with = _Chain(wrappers), env._ezpickle_kwargs
    kwargs = {name: made_with[name] for name in _OF_THE_ENV} | {
        "repeat_action_probability": env.ale.getFloat("repeat_action_probability"),
        "max_num_frames_per_episode": env.ale.getInt("max_num_frames_per_episode") or 2**31 - 1,
        "episode_info": _take_statistics(chain),
        "score_info": False,
    }
    kwargs |= _take_gymnasiums(chain) or _take_sb3s(chain, env)
    kwargs |= _take_stack(chain)
    screens = ("rgb",) if kwargs["preset"] == "sb3" else ("rgb", "grayscale")
    if made_with["obs_type"] not in screens or made_with["continuous"] or made_with["sound_obs"]:
        raise UnsupportedError("a preset needs ale-py's RGB screen and discrete actions")
    was_reset = wrappers[0].has_wrapper_attr("has_reset") and wrappers[0].get_wrapper_attr(
        "has_reset"
    )
    if was_reset or env._np_random_seed is not None or env.ale.getFrameNumber():
        raise UnsupportedError("the builder resets its Atari env: leave that to the pool's reset")
    if (game := games.games().get(made_with["game"])) is None:
        raise UnsupportedError(f"the native engine does not have the game {made_with['game']!r}")
    _require_as_made(env, game)
    env_id = f"ALE/{game.title}-v5"
    try:
        read_options(env_id, game, kwargs)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None
    return env_id, kwargs, chain.taken


def _require_as_made(env: Any, game: games.Game) -> None:
    """Against the env's own arguments: a fresh env to compare with would load the ROM again."""
    made_with, ale, console = env._ezpickle_kwargs, env.ale, env.ale.cloneState()
    actions = ale.getLegalActionSet if made_with["full_action_space"] else ale.getMinimalActionSet
    modes = (0, game.modes[0]) if made_with["mode"] is None else (made_with["mode"],)
    is_kept = {
        "game": env._game == made_with["game"],
        "frameskip": env._frameskip == made_with["frameskip"],
        "render_mode": env.render_mode == made_with["render_mode"],
        "mode": env._game_mode == made_with["mode"] and console.getCurrentMode() in modes,
        "difficulty": env._game_difficulty == made_with["difficulty"]
        and console.getDifficulty() == (made_with["difficulty"] or 0),
        "action set": list(env._action_set) == list(actions()),
    }
    for name, kept in is_kept.items():
        if not kept:
            raise UnsupportedError(f"the Atari env's {name} was changed after the env was made")


def _loaded_class(module: str, name: str) -> type | None:
    """A builder can have used only what is imported, and importing these loads PyTorch."""
    return getattr(sys.modules.get(module), name, None)


def _take_statistics(chain: _Chain) -> bool | str:
    """Beneath the preprocessing, these see whole games and raw scores."""
    if monitor := chain.take(_loaded_class(_SB3_MONITOR, "Monitor")):
        if monitor.results_writer or monitor.info_keywords or monitor.reset_keywords:
            raise UnsupportedError("Monitor runs in C only without a file and without keywords")
        return "monitor"
    if statistics := chain.take(RecordEpisodeStatistics):
        if statistics._stats_key != "episode":
            raise UnsupportedError("here RecordEpisodeStatistics runs in C only with its own key")
        return True
    return False


def _take_gymnasiums(chain: _Chain) -> dict[str, Any]:
    if (wrapper := chain.take(AtariPreprocessing)) is None:
        return {}
    return {"preset": "gymnasium"} | {name: getattr(wrapper, name) for name in _OF_PREPROCESSING}


def _take_sb3s(chain: _Chain, env: Any) -> dict[str, Any]:
    def take(name: str) -> Any:
        return chain.take(_loaded_class(_SB3_WRAPPERS, name))

    sticky, noops, skip = take("StickyActionEnv"), take("NoopResetEnv"), take("MaxAndSkipEnv")
    life, fire = take("EpisodicLifeEnv"), take("FireResetEnv")
    if fire is None and "FIRE" in env.get_action_meanings():
        raise chain.refusal("FireResetEnv" if sticky or noops or skip or life else "those")
    if (warp := take("WarpFrame")) is None:
        raise chain.refusal("WarpFrame")
    is_plain = not noops or (noops.override_num_noops, noops.noop_action) == (None, 0)
    if not is_plain or warp.width != warp.height or (skip and skip._skip == 1):
        raise UnsupportedError("these wrappers run in C only as AtariWrapper sets them up")
    if sticky and not sticky.action_repeat_probability:  # it would still draw numbers
        raise UnsupportedError("StickyActionEnv never repeats an action: leave it out")
    clip, _ = take("ClipRewardEnv"), take("AtariWrapper")
    return {
        "preset": "sb3",
        "action_repeat_probability": sticky.action_repeat_probability if sticky else 0.0,
        "noop_max": noops.noop_max if noops else 0,
        "frame_skip": skip._skip if skip else 1,
        "terminal_on_life_loss": life is not None,
        "screen_size": warp.width,
        "clip_reward": clip is not None,
    }


def _take_stack(chain: _Chain) -> dict[str, Any]:
    stack = chain.peek()
    if type(stack) is not FrameStackObservation or stack.padding_type not in ("reset", "zero"):
        return {"stack_size": None}
    chain.take(FrameStackObservation)
    return {"stack_size": stack.stack_size, "padding_type": stack.padding_type}

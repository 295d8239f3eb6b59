"""Play a game beside the installed ale-py, and beside the wrappers that a preset stands for.

Loading a game into ale-py takes many times as long as the rest of `make`. So the check is spared
where the installed code is the very code that the tests compare every game with.
"""

import functools
import importlib.util
import inspect
import warnings
import zlib
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from envscale.tasks.atari.games import Game, games
from envscale.tasks.atari.options import read_options
from envscale.tasks.atari.task import AtariTask
from envscale.tasks.reference import GYMNASIUM, Check, open_for_check, sample_actions

_TESTED_ALE = "0.12.1"
_TESTED_WRAPPERS = {  # by preset: the package, and the CRC-32 of its files
    "gymnasium": (
        "gymnasium",
        {
            "wrappers/atari_preprocessing.py": 0x8BC4982C,
            "wrappers/stateful_observation.py": 0xB0FEA08E,
        },
    ),
    "sb3": ("stable_baselines3", {"common/atari_wrappers.py": 0x44A3DA0D}),
}
_TESTED_ALE_FILES = {"env.py": 0xE7438375, "vector_env.py": 0x335A488B}
_FRAME_LIMIT = 200
_FRAMES_TO_LOSE_BREAKOUT = 1500
_checked: set[str] = set()


def check_game(env_id: str, game: Game, kwargs: Mapping[str, Any]) -> None:
    """EnvPool's ids follow a release of EnvPool, and nothing that is installed."""
    is_due = env_id.startswith("ALE/") and _needs_check(kwargs.get("preset"))
    if is_due and (rules := repr((env_id, kwargs))) not in _checked:
        compare_game(game, kwargs)
        _checked.add(rules)


def compare_game(game: Game, kwargs: Mapping[str, Any]) -> Check:
    """The game up to a time limit, and then Breakout, which soon ends."""
    import ale_py

    reference = f"ale-py {ale_py.__version__}"
    if preset := kwargs.get("preset"):
        reference += f" in the wrappers of {'Stable-Baselines3' if preset == 'sb3' else GYMNASIUM}"
    subject = f"the native {game.title}, which equals ale-py {_TESTED_ALE},"
    with (
        Check(subject, reference, engines=(), ignored_keys=("seeds", "_seeds")) as check,
        warnings.catch_warnings(action="ignore"),
    ):
        _play(check, game, kwargs, _FRAME_LIMIT)
        _play(check, games()["breakout"], kwargs, _FRAMES_TO_LOSE_BREAKOUT)
    return check


def _play(check: Check, game: Game, kwargs: Mapping[str, Any], frames: int) -> None:
    """With those of the arguments that the reference has too."""
    of_the_env = {
        "max_num_frames_per_episode": frames,
        "full_action_space": kwargs.get("full_action_space", False),
        "repeat_action_probability": kwargs.get("repeat_action_probability", 0.25),
    }
    theirs, arguments = _open_reference(game, kwargs, of_the_env)
    env_id = f"ALE/{game.title}-v5"
    options = read_options(env_id, game, arguments)
    task = AtariTask(env_id, EnvSpec(env_id), [(game, options)])
    with closing(theirs), open_for_check(check, task, num_envs=1) as ours:
        samples = sample_actions(theirs.action_space, frames // options.frame_skip + 2)
        actions = [sample.astype(theirs.action_space.dtype) for sample in samples]
        check.play(ours, theirs, actions, seed=0)


def _open_reference(
    game: Game, kwargs: Mapping[str, Any], of_the_env: dict[str, Any]
) -> tuple[VectorEnv[Any, Any, Any], dict[str, Any]]:
    from ale_py.env import AtariEnv
    from ale_py.vector_env import AtariVectorEnv

    if not kwargs.get("preset"):
        arguments = _taken_by(AtariVectorEnv, kwargs) | of_the_env
        return AtariVectorEnv(game.name, 1, num_threads=1, **arguments), arguments
    wrapper: Any = gymnasium.wrappers.AtariPreprocessing
    if kwargs["preset"] == "sb3":
        from stable_baselines3.common.atari_wrappers import AtariWrapper

        wrapper = AtariWrapper
    of_the_wrapper = _taken_by(wrapper, kwargs)
    env = wrapper(AtariEnv(game.name, frameskip=1, **of_the_env), **of_the_wrapper)
    stacked = gymnasium.wrappers.FrameStackObservation(env, 2)
    own = {"preset": kwargs["preset"], "stack_size": 2, "score_info": False}
    return SyncVectorEnv([lambda: stacked]), own | of_the_wrapper | of_the_env


def _taken_by(cls: type, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters
    return {name: value for name, value in kwargs.items() if name in parameters}


@functools.cache
def _needs_check(preset: str | None) -> bool:
    """A reference that is not installed needs none."""
    references = [("ale_py", _TESTED_ALE_FILES), *([_TESTED_WRAPPERS[preset]] if preset else [])]
    is_tested = True
    for package, checksums in references:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            return False
        folder = Path(spec.origin).parent
        is_tested &= all(_checksum(folder / name) == checksums[name] for name in checksums)
        if package == "ale_py":  # its emulator is compiled
            is_tested &= folder.with_name(f"ale_py-{_TESTED_ALE}.dist-info").is_dir()
    return not is_tested


def _checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.is_file() else None

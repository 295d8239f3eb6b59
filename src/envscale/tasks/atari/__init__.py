"""Atari 2600 games on envscale's own emulator, under ale-py's ids and under EnvPool's."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envscale.errors import UnsupportedError
from envscale.pool.task import Task
from envscale.tasks.atari import games
from envscale.tasks.atari.check import check_game
from envscale.tasks.atari.options import read_options
from envscale.tasks.atari.task import AtariTask


def create(env_id: str, **kwargs: Any) -> Task:
    return mix([(env_id, kwargs)])


def mix(choices: Sequence[tuple[str, Mapping[str, Any]]]) -> Task:
    """One task in which env i plays choice i, counting round."""
    lineup = []
    for env_id, kwargs in choices:
        game = games.game_of(env_id)
        lineup.append((game, read_options(env_id, game, kwargs)))
        check_game(env_id, game, kwargs)
    name = "+".join(dict.fromkeys(env_id for env_id, _ in choices))
    return AtariTask(name, EnvSpec(choices[0][0], kwargs=dict(choices[0][1])), lineup)


def translate(spec: EnvSpec, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """`gymnasium.make_vec` gives an `AtariVectorEnv` only where the spec names that class."""
    kwargs = dict(spec.kwargs)
    game = games.games().get(kwargs.pop("game", None))
    is_preprocessed = spec.vector_entry_point == "ale_py.vector_env:AtariVectorEnv"
    if game is None or not (is_preprocessed or given.get("preset")):
        raise UnsupportedError(
            f"the native engine has {spec.id!r} only with preprocessing: "
            "pass preset='gymnasium' or preset='sb3', or use an ALE/ id"
        )
    if is_preprocessed and given.get("preset"):
        kwargs.pop("frameskip", None)  # the preset skips the frames
    return f"ALE/{game.title}-v5", kwargs

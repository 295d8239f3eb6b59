"""Atari 2600 games on envscale's own emulator, under ale-py's ids and under EnvPool's."""

import functools
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envscale.pool.task import Task, UnsupportedError
from envscale.pool.tasks.atari import games
from envscale.pool.tasks.atari.options import ale_options, envpool_options
from envscale.pool.tasks.atari.task import AtariTask


@functools.cache
def ids() -> Mapping[str, games.Game]:
    return {
        f"{prefix}{game.title}-v5": game
        for prefix in ("ALE/", "")
        for game in games.games().values()
    }


def create(env_id: str, **kwargs: Any) -> Task:
    options = ale_options(kwargs) if env_id.startswith("ALE/") else envpool_options(kwargs)
    return AtariTask(EnvSpec(env_id, kwargs=kwargs), ids()[env_id], options)


def translate(spec: EnvSpec) -> tuple[str, dict[str, Any]]:
    """`gymnasium.make_vec` gives an `AtariVectorEnv` only where the spec names that class."""
    kwargs = dict(spec.kwargs)
    game = games.games().get(kwargs.pop("game", None))
    if game is None or spec.vector_entry_point != "ale_py.vector_env:AtariVectorEnv":
        raise UnsupportedError(f"the native engine does not have {spec.id!r}: use an ALE/ id")
    return f"ALE/{game.title}-v5", kwargs

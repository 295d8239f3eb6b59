"""Atari 2600 games on envscale's own emulator, under ale-py's ids and under EnvPool's."""

import functools
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envscale.pool.task import Task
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

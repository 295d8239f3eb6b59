"""The observations and specs of EnvPool's `dm_env` interface."""

import collections
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from envscale.envpool.catalog import COUNTS

try:
    import dm_env as dm_env
    from dm_env import specs
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "time steps and their specs need dm_env: pip install dm-env", name="dm_env"
    ) from None

_Players = collections.namedtuple("players", "env_id")  # type: ignore[name-match]
_WHOLE_NUMBER = spaces.Box(-(2**31), 2**31 - 1, (), np.int32)
_INFO_SPACES: dict[str, spaces.Space[Any]] = {
    "lives": _WHOLE_NUMBER,
    "reward": spaces.Box(-np.inf, np.inf, (), np.float32),
    **dict.fromkeys(COUNTS, _WHOLE_NUMBER),
    "command": spaces.Box(-np.inf, np.inf, (3,), np.float64),
    "ram": spaces.Box(0, 255, (128,), np.uint8),
    "state": spaces.Box(-np.inf, np.inf, (2,), np.float32),
}
_BOOL = spaces.Box(0, 1, (), np.bool_)  # type: ignore[arg-type]
_NUMBER = spaces.Box(-np.inf, np.inf, (), np.float64)


def observation_spec(space: spaces.Space[Any], info_names: Iterable[str], family: str) -> Any:
    ids = array_spec("env_id", _WHOLE_NUMBER)
    parts = space if isinstance(space, spaces.Dict) else {_sole_name(family): space}
    flag = spaces.Discrete(2) if family == "atari" else _BOOL
    known = _INFO_SPACES | {"terminated": flag}
    observations = {name: array_spec(name, part) for name, part in parts.items()}
    infos = {name: array_spec(name, known.get(name, _NUMBER)) for name in info_names}
    return state(ids, ids, observations, infos, family)


def array_spec(name: str, space: Any) -> Any:
    if isinstance(space, spaces.Discrete):
        return specs.DiscreteArray(int(space.n), np.int32, name)
    low, high = (
        bound.flat[0] if (bound == bound.flat[0]).all() else bound
        for bound in (space.low, space.high)
    )
    return specs.BoundedArray(space.shape, space.dtype, low, high, name)


def state(ids: Any, player_ids: Any, observations: Any, infos: dict[str, Any], family: str) -> Any:
    parts = observations if isinstance(observations, dict) else {_sole_name(family): observations}
    return _state_type((*parts, *infos))(
        ids, _Players(player_ids), *parts.values(), *infos.values()
    )


def _sole_name(family: str) -> str:
    return "state" if family == "playground" else "obs"


@functools.cache
def _state_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("State", ("env_id", "players", *names))

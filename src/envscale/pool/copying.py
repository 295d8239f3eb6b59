"""A copy or pickle of a pool: the plan that it was opened from, and its envs' state.

Stored pickles name `_unpickle`: it keeps its name and its place.
"""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, Protocol

from gymnasium import Wrapper, spaces
from gymnasium.error import ResetNeeded

from envscale.pool.moved_names import load_stored
from envscale.pool.settings import Settings, check_settings

VERSION = 2
# What the plan does not decide: spaces hold a seeded generator, and adapters set the others.
_ATTRIBUTES = (
    *("observation_space", "action_space", "single_observation_space", "single_action_space"),
    *("spec", "metadata", "plain_infos"),
)

_Options = tuple[Any, ...]  # the arguments of `check_settings`, for the machine that has the copy
_Saved = tuple[bytes, list[int] | None] | None  # a state, and its envs unless it holds all


class Plan(Protocol):
    def open(self, settings: Settings) -> Any: ...

    def for_copy(self, pool: Any, unreset: list[int]) -> "Plan":
        """A plan for the same envs as `pool` has. No saved state will replace the `unreset`."""


class Copyable:
    _opened_from: tuple[Plan, _Options] | None = None
    _was_changed_by_hand = False  # as by `set_attr`; before a reset, no state would hold that

    def _remember(self, plan: Plan, options: _Options) -> None:
        self._opened_from = plan, options

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        opened_from, saved, attributes = _parts_of(self)
        return _restored(_open(*opened_from), saved, copy.deepcopy(attributes, memo))

    def __copy__(self) -> Any:
        return copy.deepcopy(self)  # two pools on one set of workers would close each other

    def __reduce__(self) -> tuple[Any, ...]:
        from envscale.pool.pickler import Pickler  # builders are often lambdas

        return _unpickle, (VERSION, Pickler().dumps(_parts_of(self)))


def _parts_of(pool: Any) -> tuple[tuple[Plan, _Options], _Saved, dict[str, Any]]:
    if pool._opened_from is None:
        raise TypeError("only a pool from envscale.make can be copied or pickled")
    plan, options = pool._opened_from
    saved, unreset = _saved_envs(pool)
    attributes = {name: vars(pool)[name] for name in _ATTRIBUTES if name in vars(pool)}
    return (plan.for_copy(pool, unreset), options), saved, attributes


def _saved_envs(pool: Any) -> tuple[_Saved, list[int]]:
    """The envs that have had a reset, and the ids of the others."""
    with contextlib.suppress(ResetNeeded):
        return (pool.get_state(), None), []
    if pool._was_changed_by_hand:
        raise ResetNeeded("a copy would lose what was changed in the envs: call reset() first")
    ids, unreset = [], []
    for env_id in range(pool.num_envs):
        try:
            pool.get_state([env_id])
            ids.append(env_id)
        except ResetNeeded:
            unreset.append(env_id)
    return (pool.get_state(ids), ids) if ids else None, unreset


def _open(plan: Plan, options: _Options) -> Any:
    pool = plan.open(check_settings(*options))
    pool._remember(plan, options)
    return pool


def _restored(pool: Any, saved: _Saved, attributes: dict[str, Any]) -> Any:
    try:
        if saved is not None:
            pool.set_state(*saved, allow_pickle=True)  # it came in a pickle, or from this process
    except BaseException:
        pool.close()
        raise
    for name, value in attributes.items():
        setattr(pool, name, value)
    return pool


def _unpickle(version: int, parts: bytes) -> Any:
    if version > VERSION:
        raise ValueError(f"the pickled pool has version {version}: upgrade envscale to load it")
    origin, saved, attributes = load_stored(parts)
    pool = _open(*origin) if version > 1 else _make_version_1(origin, attributes)
    return _restored(pool, saved, attributes)


def _make_version_1(call: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    """It holds a call of `make`, whose arguments must mean what they meant then.

    Renames the `attributes` in place.
    """
    make, args, kwargs = call
    for name in ("_adapts_info", "_casts_infos"):
        if name in attributes:
            attributes["plain_infos"] = not attributes.pop(name)
    kwargs = dict(zip(("env", "num_envs"), args, strict=False)) | kwargs
    envs = kwargs["env"] if isinstance(kwargs["env"], list | tuple) else [kwargs["env"]]
    is_cheetah = envs[0] in ("dm_control/cheetah-run-v0", "CheetahRun-v1")
    if is_cheetah and isinstance(attributes["single_observation_space"], spaces.Box):
        kwargs["flat_observation"] = True
    if kwargs["engine"] != "process" and all(map(callable, envs)):
        kwargs["env"] = [functools.partial(_with_own_statistics, build) for build in envs]
    return make(**kwargs)


def _with_own_statistics(build: Callable[..., Any], /, **kwargs: Any) -> Any:
    """In C, each env of version 1 had a copy of any statistics that its builder shared."""
    env = wrapper = build(**kwargs)
    while isinstance(wrapper, Wrapper):
        for name in vars(wrapper).keys() & {"obs_rms", "return_rms"}:
            setattr(wrapper, name, copy.deepcopy(getattr(wrapper, name)))
        wrapper = wrapper.env
    return env

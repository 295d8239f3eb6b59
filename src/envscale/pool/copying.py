"""A copy or pickle of a pool: the arguments that made it, and its envs' state.

Stored pickles name `_unpickle`: it keeps its name and its place.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from gymnasium.error import ResetNeeded

from envscale.pool.moved_names import load_stored
from envscale.pool.settings import MAX_THREADS

VERSION = 1
# What `make` does not decide alone: spaces hold a seeded generator, and adapters set the others.
_ATTRIBUTES = (
    *("observation_space", "action_space", "single_observation_space", "single_action_space"),
    *("spec", "metadata", "plain_infos"),
)

_Arguments = ParamSpec("_Arguments")
_Pool = TypeVar("_Pool", bound="Copyable")
_Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class Copyable:
    _made_by: _Call | None = None
    _was_changed_by_hand = False  # as by `set_attr`; before a reset, no state would hold that

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        made_by, saved, attributes = _parts_of(self)
        return _assemble(made_by, saved, copy.deepcopy(attributes, memo))

    def __copy__(self) -> Any:
        return copy.deepcopy(self)  # two faces on one set of workers would close each other

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # builders are often lambdas

        return _unpickle, (VERSION, cloudpickle.dumps(_parts_of(self)))


def remembering_arguments(make: Callable[_Arguments, _Pool]) -> Callable[_Arguments, _Pool]:
    @functools.wraps(make)
    def make_and_remember(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Pool:
        if isinstance(cpus := kwargs.get("cpus"), Iterator):
            kwargs["cpus"] = list(itertools.islice(cpus, MAX_THREADS + 1))
        pool = make(*args, **kwargs)
        pool._made_by = make_and_remember, args, kwargs
        return pool

    return make_and_remember


def _parts_of(pool: Any) -> tuple[_Call, Any, dict[str, Any]]:
    if pool._made_by is None:
        raise TypeError("only a pool from envscale.make can be copied or pickled")
    make, args, kwargs = pool._made_by
    attributes = {name: vars(pool)[name] for name in _ATTRIBUTES if name in vars(pool)}
    return (make, args, kwargs | {"engine": pool.engine}), _saved_envs(pool), attributes


def _saved_envs(pool: Any) -> tuple[bytes, list[int] | None] | None:
    """The state and ids of the envs that have had a reset."""
    with contextlib.suppress(ResetNeeded):
        return pool.get_state(), None
    if pool._was_changed_by_hand:
        raise ResetNeeded("a copy would lose what was changed in the envs: call reset() first")
    ids = []
    for env_id in range(pool.num_envs):
        with contextlib.suppress(ResetNeeded):
            pool.get_state([env_id])
            ids.append(env_id)
    return (pool.get_state(ids), ids) if ids else None


def _assemble(made_by: _Call, saved: Any, attributes: dict[str, Any]) -> Any:
    make, args, kwargs = made_by
    pool = make(*args, **kwargs)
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
    made_by, saved, attributes = load_stored(parts)
    for name in ("_adapts_info", "_casts_infos"):  # as releases up to 0.2 stored it
        if name in attributes:
            attributes["plain_infos"] = not attributes.pop(name)
    return _assemble(made_by, saved, attributes)

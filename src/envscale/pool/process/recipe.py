"""What a worker needs in order to build the user's env."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envscale.pool.process.context import Context
from envscale.pool.process.pickling import dump_for_worker, is_worker_importing

Builder = Callable[..., Any]


@dataclass(frozen=True)
class Recipe:
    entry_point: str | None  # the class of a registered env, where it has a name
    builders: list[bytes]  # one for all envs, or one per env
    registry: list[bytes]  # the user's process may have registered ids that a new one lacks
    context: Context

    def for_envs(self, ids: range) -> "Recipe":
        builders = self.builders
        own = builders * len(ids) if len(builders) == 1 else builders[ids.start : ids.stop]
        return replace(self, builders=own)


def recipe_for(envs: Sequence[str | Builder], kwargs: Mapping[str, Any]) -> Recipe:
    """`envs` has a registered id or a builder: one for all envs, or one for each."""
    if is_worker_importing():
        raise RuntimeError(
            "the env's module makes a pool when it is imported, and every worker imports it: "
            'move the call to make() under `if __name__ == "__main__":`'
        )
    distinct = {id(env): env for env in envs}
    env_ids = [env for env in distinct.values() if isinstance(env, str)]
    context = Context()
    try:
        with context.passing_files():
            pickles = {
                key: dump_for_worker(functools.partial(builder_of(env), **kwargs))
                for key, env in distinct.items()
            }
            registry = _dump_registry(env_ids)
    except Exception as error:
        raise TypeError(
            f"the env cannot be sent to a worker process ({error}): create locks, open files and "
            "connections inside the env, not in the variables or arguments that it is built from"
        ) from error
    named = gymnasium.registry[env_ids[0]].entry_point if env_ids else None
    entry_point = named if isinstance(named, str) and not named.startswith("__main__:") else None
    return Recipe(entry_point, [pickles[id(env)] for env in envs], registry, context)


def builder_of(env: str | Builder) -> Builder:
    return functools.partial(gymnasium.make, env) if isinstance(env, str) else env


def _dump_registry(needed: list[str]) -> list[bytes]:
    dumped = []
    for spec in gymnasium.registry.values():
        if spec.entry_point is None:  # only for `make_vec`
            continue
        try:
            dumped.append(dump_for_worker(_without_main_reference(spec)))
        except Exception:
            if spec.id in needed:
                raise
    return dumped


def _without_main_reference(spec: EnvSpec) -> EnvSpec:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator = load_env_creator(spec.entry_point)
        spec = copy.copy(spec)
        spec.entry_point = creator  # type: ignore[assignment]
    return spec

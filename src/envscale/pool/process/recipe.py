"""What a worker needs in order to build the user's env."""

import copy
import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envscale.pool.process.context import Context
from envscale.pool.process.pickling import dump_for_worker, is_worker_importing
from envscale.tasks import resolving
from envscale.tasks.registry import Entry

Builder = Callable[..., Any]


@dataclass(frozen=True)
class Recipe:
    env_id: str | None  # where the env is a registered one
    entry_point: str | None  # and that id's class, where it has a name
    builders: list[bytes]  # one for all envs, or one per env
    registry: list[bytes]  # the user's process may have registered ids that a new one lacks
    context: Context

    def for_envs(self, ids: range) -> "Recipe":
        builders = self.builders
        own = builders * len(ids) if len(builders) == 1 else builders[ids.start : ids.stop]
        return replace(self, builders=own)


def recipe_for(env: str | Builder | Sequence[Builder], kwargs: Mapping[str, Any]) -> Recipe:
    if is_worker_importing():
        raise RuntimeError(
            "the env's module makes a pool when it is imported, and every worker imports it: "
            'move the call to make() under `if __name__ == "__main__":`'
        )
    targets = [*map(resolve, env if isinstance(env, list | tuple) else [env])]  # type: ignore[arg-type]
    env_id = targets[0] if isinstance(targets[0], str) and len(targets) == 1 else None
    context = Context()
    try:
        with context.passing_files():
            pickles = {
                key: dump_for_worker(functools.partial(builder_of(target), **kwargs))
                for key, target in {id(target): target for target in targets}.items()
            }
            registry = _dump_registry(env_id)
    except Exception as error:
        raise TypeError(
            f"the env cannot be sent to a worker process ({error}): create locks, open files and "
            "connections inside the env, not in the variables or arguments that it is built from"
        ) from error
    named = getattr(gymnasium.registry.get(env_id or ""), "entry_point", None)
    entry_point = named if isinstance(named, str) and not named.startswith("__main__:") else None
    return Recipe(env_id, entry_point, [pickles[id(t)] for t in targets], registry, context)


def resolve(env: str | Callable[..., Any]) -> str | Callable[..., Any]:
    """The registered id or the callable that `env` names."""
    named = resolving.resolve(env) if isinstance(env, str) else env
    if isinstance(named, Entry):
        importlib.import_module("ale_py")  # registers the Atari ids
        if named.id not in gymnasium.registry:
            raise ValueError(f"Gymnasium has no {named.id!r}, which runs with engine='native'")
    return named if callable(named) else named.id


def builder_of(target: str | Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(gymnasium.make, target) if isinstance(target, str) else target


def _dump_registry(needed: str | None) -> list[bytes]:
    dumped = []
    for spec in gymnasium.registry.values():
        if spec.entry_point is None:  # only for `make_vec`
            continue
        try:
            dumped.append(dump_for_worker(_without_main_reference(spec)))
        except Exception:
            if spec.id == needed:
                raise
    return dumped


def _without_main_reference(spec: EnvSpec) -> EnvSpec:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator = load_env_creator(spec.entry_point)
        spec = copy.copy(spec)
        spec.entry_point = creator  # type: ignore[assignment]
    return spec

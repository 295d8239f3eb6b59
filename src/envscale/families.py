"""From a choice of the registry to its task in C, by way of the family that has it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import gymnasium
from gymnasium.envs.registration import load_env_creator

from envscale.errors import UnsupportedError
from envscale.pool.task import Task
from envscale.tasks.comparing import same
from envscale.tasks.registry import Family
from envscale.tasks.resolving import Choice
from envscale.tasks.unmodified import require_unmodified_class

MAX_VARIANTS = 1024  # each has its own model, and memory on every thread


def create_task(choice: Choice, engine: str) -> Task:
    entry = choice.entry
    if engine not in entry.engines:
        raise UnsupportedError(
            f"the {engine} engine does not have {entry.id!r}", engines=entry.engines
        )
    if entry.family in ("classic", "mujoco"):
        require_unmodified_class(cast(type, load_env_creator(str(entry.entry_point))))
    if entry.family == "mujoco":
        _refuse_other_defaults(choice)
    task = _creator(entry.family, engine)(entry.id, **choice.kwargs)
    if choice.alias is not None and task.spec is not None:
        task.spec = dataclasses.replace(
            choice.alias, kwargs=task.spec.kwargs, max_episode_steps=task.spec.max_episode_steps
        )
    return task


def task_for(choices: Sequence[Choice], engine: str) -> Task:
    """One task in which env i is `choices[i]`. A single choice stands for all envs."""
    variants, variant_of = _distinct(choices)
    first = variants[0]
    if len(variants) == 1:
        return create_task(first, engine)
    if engine == "native" and all(choice.entry.family == "atari" for choice in variants):
        from envscale.tasks import atari

        is_round = variant_of == [index % len(variants) for index in range(len(choices))]
        games = variants if is_round else choices
        return atari.mix([(choice.entry.id, choice.kwargs) for choice in games])
    for index, choice in enumerate(choices):
        if choice.entry is not first.entry:
            raise UnsupportedError(
                f"env {index} is {choice.entry.id} and env 0 is {first.entry.id}, "
                "and one pool in C cannot have both"
            )
    from envscale.tasks.builders.tasks import MixedTask

    return MixedTask([create_task(choice, engine) for choice in variants], variant_of)


def _creator(family: Family, engine: str) -> Callable[..., Task]:
    """A family is imported when it is asked for, since each loads a simulator."""
    if family == "classic":
        from envscale.tasks.classic import create
    elif family == "atari":
        from envscale.tasks.atari import create
    elif engine == "lanes":
        from envscale.mujoco.lanes import create
    else:
        from envscale.mujoco import create
    return create


def _refuse_other_defaults(choice: Choice) -> None:
    """MuJoCo's tasks start from the spec that is registered under the entry's id."""
    registered = getattr(gymnasium.registry.get(choice.entry.id), "kwargs", {})
    if extra := registered.keys() - choice.kwargs.keys():
        raise UnsupportedError(f"{choice.entry.id} has been registered again, with {min(extra)}")


def _distinct(choices: Sequence[Choice]) -> tuple[list[Choice], list[int]]:
    """Each different one, and which of those each env has."""
    variants: list[Choice] = []
    variant_of = []
    by_text: dict[str, list[int]] = {}
    for choice in choices:
        alike = by_text.setdefault(repr((choice.entry.id, choice.kwargs)), [])
        found = next((i for i in alike if same(variants[i].kwargs, choice.kwargs)), None)
        if found is None:
            if len(variants) == MAX_VARIANTS:
                raise UnsupportedError(f"at most {MAX_VARIANTS:,} sets of arguments run in C")
            alike.append(found := len(variants))
            variants.append(choice)
        variant_of.append(found)
    return variants, variant_of

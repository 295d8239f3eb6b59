"""What a builder built: which task of the registry, with which arguments, in which wrappers."""

import copy
import inspect
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from envscale.errors import UnsupportedError
from envscale.tasks import registry, unmodified
from envscale.tasks.builders.functions import duplicate
from envscale.tasks.builders.layers import Layer, read_layer
from envscale.tasks.builders.leftovers import CHANGED_BY_STEPS, Env, nest
from envscale.tasks.comparing import first_difference, same
from envscale.tasks.registry import Entry
from envscale.tasks.resolving import Choice, entry_of_env


class UnknownTaskError(UnsupportedError):
    """The env inside the wrappers is none of the registry's."""


@dataclass(frozen=True)
class Build:
    """Pickled pools hold this and its layers: other fields need a new `copying.VERSION`."""

    choice: Choice
    layers: tuple[Layer, ...]  # innermost first
    time_limit: int | None
    seed: int | None  # if the builder has reset the env
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    spec: EnvSpec | None
    metadata: dict[str, Any]
    wrapper_types: tuple[type, ...]  # outermost first


@dataclass(frozen=True)
class Parts:
    """The Python objects behind a `Build`."""

    env: Env
    task: Env  # the outermost object that the task in C stands for
    wrappers: list[Any]  # one for each layer

    def spare(self) -> "Parts":
        """The same wrappers, without their functions, as new objects around a new env."""
        core, *wrappers = nest(self.env)
        env = type(core)(**_arguments(core))
        env.observation_space = core.observation_space
        spares = {id(core): env}
        for wrapper in wrappers:
            inner, env = env, object.__new__(type(wrapper))
            for name, value in vars(wrapper).items():
                if name not in ("func", "_saved_kwargs", "_cached_spec"):
                    vars(env)[name] = copy.deepcopy(value) if name in CHANGED_BY_STEPS else value
            vars(env)["env"] = inner
            spares[id(wrapper)] = env
        return Parts(env, spares[id(self.task)], [spares[id(each)] for each in self.wrappers])


class Reader:
    """Reads the envs of one pool, which can share the work of checking."""

    def __init__(self) -> None:
        # By whether the builder has reset its env: the class and arguments, and an env of those.
        self._fresh: dict[bool, tuple[tuple[type, dict[str, Any]], Env]] = {}

    def read(self, env: Any, first: Build | None) -> tuple[Build, Parts]:
        """A build refers to no Python env, but through the user's own functions."""
        entry = entry_of_env(env)
        if entry is None:
            name = type(getattr(env, "unwrapped", env)).__name__
            raise UnknownTaskError(f"{name} is not a task that runs in C")
        core, *wrappers = nest(env)
        types = tuple(map(type, reversed(wrappers)))
        wrappers = [wrapper for wrapper in wrappers if not _only_checks(wrapper)]
        if entry.family == "atari":
            from envscale.tasks.atari.claiming import claim

            env_id, kwargs, taken = claim(core, wrappers)
            choice, seed = Choice(registry.entry_of(env_id), kwargs), None
            task, wrappers = [core, *wrappers][taken], wrappers[taken:]
        else:
            kwargs, seed, task = _arguments(core), core._np_random_seed, core
            self._require_as_made(core, entry, kwargs)
            choice = Choice(entry, {**kwargs, "max_episode_steps": -1})

        layers, layered, limit = [], [], None
        if entry is registry.WRITTEN:
            limit = kwargs["task"].max_episode_steps
            if first and same(first.choice.kwargs, choice.kwargs):
                choice = first.choice  # so that the pool keeps one model, and not one per env
        for wrapper in wrappers:
            if isinstance(wrapper, TimeLimit):
                unmodified.require_unmodified(wrapper, TimeLimit)
                limit = min(wrapper._max_episode_steps, limit or 1 << 62)
                continue
            layer = read_layer(wrapper, limit)
            if layer.kind is not None and layer.function is not None:
                # Gymnasium's own functions enclose their env, and the first's serve all envs.
                layer = replace(layer, function=None if first else duplicate(layer.function))
            layers.append(layer)
            layered.append(wrapper)
        if first is None:
            traits = env.observation_space, env.action_space, env.spec, dict(env.metadata), types
            build = Build(choice, tuple(layers), limit, seed, *traits)
        else:
            build = replace(first, choice=choice, layers=tuple(layers), time_limit=limit, seed=seed)
        return build, Parts(env, task, layered)

    def close(self) -> None:
        for _, env in self._fresh.values():
            env.close()

    def _require_as_made(self, env: Env, entry: Entry, kwargs: dict[str, Any]) -> None:
        unmodified.require_unmodified(env, type(env))
        seed = env._np_random_seed
        recipe, was_reset = (type(env), kwargs), seed is not None
        if was_reset not in self._fresh or not same(self._fresh[was_reset][0], recipe):
            try:
                self._fresh[was_reset] = recipe, type(env)(**kwargs)
            except (OSError, TypeError, ValueError) as error:
                raise UnsupportedError(f"{entry.id} cannot be made again: {error}") from error
        fresh = self._fresh[was_reset][1]
        if seed is not None:
            fresh.reset(seed=max(seed, 0))  # -1 stands for a generator of the user's
        unmodified.require_unchanged(env, fresh)


def require_same_wrappers(first: Build, other: Build, index: int) -> None:
    names, others = ([layer.name for layer in build.layers] for build in (first, other))
    differences = [
        f"{ours.name}'s {name}"
        for ours, theirs in zip(first.layers, other.layers, strict=False)
        if (name := first_difference(ours.settings, theirs.settings))
    ]
    if names != others:
        differences = [f"its wrappers, {others} against {names}"]
    if first.time_limit != other.time_limit:
        differences = ["its time limit"]
    if differences:
        raise UnsupportedError(f"env {index} differs from env 0 in {differences[0]}")


def _only_checks(wrapper: Env) -> bool:
    """The pool checks the order of calls itself."""
    for cls in (OrderEnforcing, PassiveEnvChecker):
        if isinstance(wrapper, cls):
            unmodified.require_unmodified(wrapper, cls)
            return True
    return False


def _arguments(env: Any) -> dict[str, Any]:
    """What the env was made with, as far as it says. A fresh env shows whether that is right."""
    if entry_of_env(env) is registry.WRITTEN:
        return dict(env.arguments)
    if env.spec is not None:
        return dict(env.spec.kwargs)
    signature = inspect.signature(type(env))
    if isinstance(env, gymnasium.utils.EzPickle):
        given = dict(signature.bind(*env._ezpickle_args, **env._ezpickle_kwargs).arguments)
        more = given.pop("kwargs", {})
        return {**given, **more}
    return {
        name: getattr(env, name, getattr(env, f"_{name}", parameter.default))
        for name, parameter in signature.parameters.items()
    }

"""What a builder built: which stock task, with which arguments, in which wrappers."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from envscale.errors import UnsupportedError
from envscale.tasks import registry, unmodified
from envscale.tasks.builders.functions import EnvFinder
from envscale.tasks.builders.layers import Layer, read_layer
from envscale.tasks.comparing import first_difference, same
from envscale.tasks.registry import Entry
from envscale.tasks.resolving import Choice, entry_of_env, family_module

Env = gymnasium.Env[Any, Any]

MAX_WRAPPERS = 64


@dataclass(frozen=True)
class Build:
    choice: Choice
    layers: tuple[Layer, ...]  # innermost first
    time_limit: int | None
    seed: int | None  # if the builder has reset the env
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    spec: EnvSpec | None
    wrapper_types: tuple[type, ...]  # outermost first


@dataclass(frozen=True)
class Parts:
    """The Python objects behind a `Build`."""

    task: Env  # the outermost object that the task in C stands for
    wrappers: list[Any]  # one for each layer


class Reader:
    """Reads the envs of one pool, which can share the work of checking."""

    def __init__(self) -> None:
        self._finder = EnvFinder()
        self._twins: dict[bool, tuple[tuple[type, dict[str, Any]], Env]] = {}

    def read(self, env: Any, is_first: bool) -> tuple[Build, Parts]:
        """Only the first env's spec and stock functions are kept, since they hold on to much."""
        entry = entry_of_env(env)
        if entry is None:
            name = type(getattr(env, "unwrapped", env)).__name__
            raise UnsupportedError(f"{name} is not a task that runs in C")
        core, *wrappers = _nest(env)
        types = tuple(map(type, reversed(wrappers)))
        wrappers = [wrapper for wrapper in wrappers if not _only_checks(wrapper)]
        if claim := getattr(family_module(entry), "claim", None):
            env_id, kwargs, taken = claim(core, wrappers)
            if left := [w for i, w in enumerate(wrappers[: len(taken)]) if i not in taken]:
                raise UnsupportedError(
                    f"{type(left[0]).__name__} runs in C only outside "
                    f"{type(wrappers[max(taken)]).__name__}: move it there"
                )
            choice, seed = Choice(registry.entries()[env_id], kwargs), None
            task, wrappers = [core, *wrappers][len(taken)], wrappers[len(taken) :]
        else:
            kwargs, seed, task = _arguments(core), core._np_random_seed, core
            self._require_unmodified_task(core, entry, kwargs)
            choice = Choice(entry, {**kwargs, "max_episode_steps": -1})

        layers, layered, limit = [], [], None
        for wrapper in wrappers:
            if isinstance(wrapper, TimeLimit):
                unmodified.require_unmodified(wrapper, TimeLimit)
                limit = min(wrapper._max_episode_steps, limit or 1 << 62)
                continue
            layer = read_layer(wrapper, limit)
            if layer.kind is None:
                self._finder.refuse_reader(layer.name, layer.function)
            elif not is_first:
                layer = replace(layer, function=None)
            layers.append(layer)
            layered.append(wrapper)
        spaces = env.observation_space, env.action_space
        spec = env.spec if is_first else None
        return Build(choice, tuple(layers), limit, seed, *spaces, spec, types), Parts(task, layered)

    def close(self) -> None:
        for _, twin in self._twins.values():
            twin.close()

    def _require_unmodified_task(self, env: Env, entry: Entry, kwargs: dict[str, Any]) -> None:
        unmodified.require_unmodified(env, type(env))
        seed = env._np_random_seed
        recipe, was_reset = (type(env), kwargs), seed is not None
        if was_reset not in self._twins or not same(self._twins[was_reset][0], recipe):
            try:
                self._twins[was_reset] = recipe, type(env)(**kwargs)
            except (OSError, TypeError, ValueError) as error:
                raise UnsupportedError(f"{entry.id} cannot be made again: {error}") from error
        twin = self._twins[was_reset][1]
        if seed is not None:
            twin.reset(seed=max(seed, 0))  # -1 stands for a generator of the user's
        unmodified.require_unchanged(env, twin)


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


def _nest(env: Env) -> list[Env]:
    """The unwrapped env, and then each wrapper outwards."""
    nest = [env]
    while isinstance(nest[-1], gymnasium.Wrapper):
        if len(nest) > MAX_WRAPPERS:
            raise UnsupportedError(f"at most {MAX_WRAPPERS} wrappers run in C")
        nest.append(nest[-1].env)
    return nest[::-1]


def _only_checks(wrapper: Env) -> bool:
    """The pool checks the order of calls itself."""
    for cls in (OrderEnforcing, PassiveEnvChecker):
        if isinstance(wrapper, cls):
            unmodified.require_unmodified(wrapper, cls)
            return True
    return False


def _arguments(env: Any) -> dict[str, Any]:
    """What the env was made with, as far as it says. Its twin shows whether that is right."""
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

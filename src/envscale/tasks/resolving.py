"""From what a user names to a task of the registry, by way of what Gymnasium resolves."""

import dataclasses
import functools
import importlib
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envscale.errors import UnsupportedError, unknown_name
from envscale.pool.task import Task
from envscale.tasks import registry, unmodified
from envscale.tasks.registry import Entry

Builder = Callable[..., Any]

# Tasks of EnvPool whose names are near those of quite different tasks here.
_ONLY_IN_ENVPOOL = re.compile(
    r"(Chaser|Leaper)(Easy|Hard)-v0|Tetris-v0|Mjlab-.*"
    r"|(Backgammon|Go1Handstand|Othello|PacMan|TicTacToe)-v1"
)


@dataclass(frozen=True)
class Choice:
    """A task of the registry, with its arguments."""

    entry: Entry
    kwargs: Mapping[str, Any]
    alias: EnvSpec | None = None  # the spec that it was asked for by, unless the entry's own

    def create(self, engine: str) -> Task:
        if engine not in self.entry.engines:
            raise UnsupportedError(
                f"the {engine} engine does not have {self.entry.id!r}", engines=["native"]
            )
        if self.entry.entry_point is not None and self.entry.family != "atari":
            unmodified.require_unmodified_class(
                cast(type, load_env_creator(self.entry.entry_point))
            )
            if self.entry.family == "mujoco":
                self._refuse_other_defaults()
        task: Task = family_module(self.entry, engine).create(self.entry.id, **self.kwargs)
        if self.alias is not None and task.spec is not None:
            task.spec = dataclasses.replace(
                self.alias, kwargs=task.spec.kwargs, max_episode_steps=task.spec.max_episode_steps
            )
        return task

    def _refuse_other_defaults(self) -> None:
        """These tasks start from the spec that is registered under the entry's id."""
        registered = getattr(gymnasium.registry.get(self.entry.id), "kwargs", {})
        if extra := registered.keys() - self.kwargs.keys():
            raise UnsupportedError(f"{self.entry.id} has been registered again, with {min(extra)}")


def family_module(entry: Entry, engine: str = "native") -> ModuleType:
    return importlib.import_module(f"envscale.{entry.engines[engine]}")


def resolve(name: str) -> Entry | EnvSpec | Builder:
    """Gymnasium's spec of an id; the entry of one that it lacks; or `module:callable`."""
    module_name, colon, env_id = name.rpartition(":")
    callables: list[str] = []
    if colon:
        module = _import_users_module(module_name, env_id)
        try:
            found: Builder = operator.attrgetter(env_id)(module)
        except AttributeError:
            callables = [key for key, value in vars(module).items() if callable(value)]
        else:
            if not callable(found):
                raise TypeError(f"{name} must be a class or function, not a {type(found).__name__}")
            return found
    entry = registry.entries().get(env_id)
    # Shimmy registers dm_control's ids too, but envscale has always given its own under them.
    if entry is not None and entry.family == "dm_control" and not colon:
        return entry
    if spec := _registered(env_id) or (None if colon else entry):
        return spec
    importlib.import_module("ale_py")  # registers the Atari ids
    if spec := _registered(env_id):
        return spec
    if _ONLY_IN_ENVPOOL.fullmatch(env_id):
        raise ValueError(f"{env_id[:200]!r} is a task of EnvPool that envscale and Gymnasium lack")
    known = [*callables, *gymnasium.registry, *registry.entries()]
    raise ValueError(unknown_name("env", env_id, known))


def choose(named: Entry | EnvSpec, kwargs: Mapping[str, Any]) -> Choice | None:
    """The task that `gymnasium.make_vec` would step. None unless that is a bare stock task."""
    if isinstance(named, Entry):
        return Choice(named, kwargs)
    entry = entry_for(named.entry_point, named.id)
    if entry is None or named.additional_wrappers:
        return None
    if translate := getattr(family_module(entry), "translate", None):
        env_id, registered = translate(named, kwargs)
        entry = registry.entries()[env_id]
    else:
        registered = {**named.kwargs, "max_episode_steps": named.max_episode_steps or -1}
    if kwargs.get("max_episode_steps", 0) is None:  # which means the registered one
        kwargs = {name: value for name, value in kwargs.items() if name != "max_episode_steps"}
    is_own = named is gymnasium.registry.get(entry.id)
    return Choice(entry, {**registered, **kwargs}, None if is_own else named)


def entry_for(entry_point: Any, env_id: str | None) -> Entry | None:
    """The entry whose Python env is that class, or the one that the text names."""
    if isinstance(entry_point, str) and entry_point not in _by_entry_point():
        if entry_point.partition(":")[0].partition(".")[0] not in ("gymnasium", "ale_py"):
            return None
        try:
            entry_point = load_env_creator(entry_point)  # it may name a re-export
        except (ImportError, AttributeError, ValueError, gymnasium.error.Error):
            return None
    if isinstance(entry_point, type):
        entry_point = f"{entry_point.__module__}:{entry_point.__qualname__}"
    if not isinstance(entry_point, str):
        return None
    same_id = registry.entries().get(env_id or "")
    if same_id is not None and same_id.entry_point == entry_point:
        return same_id
    return _by_entry_point().get(entry_point)


def entry_of_env(env: object) -> Entry | None:
    """By the unwrapped env's class. A subclass has none."""
    if not isinstance(env, gymnasium.Env):
        return None
    core = env.unwrapped
    return entry_for(type(core), getattr(core.spec, "id", None))


@functools.cache
def _by_entry_point() -> Mapping[str | None, Entry]:
    return {entry.entry_point: entry for entry in registry.entries().values()}


def _registered(env_id: str) -> EnvSpec | None:
    """An id without a version means the latest."""
    if env_id in gymnasium.registry:
        return gymnasium.registry[env_id]
    versions = [
        spec
        for spec in gymnasium.registry.values()
        if spec.version is not None and spec.id.rpartition("-v")[0] == env_id
    ]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def _import_users_module(module_name: str, name: str) -> ModuleType:
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise ValueError(
            f"{module_name[:200]!r} is not a module's name: for my_envs/maze.py, write "
            f"my_envs.maze:{name[:200]}"
        )
    return importlib.import_module(module_name)

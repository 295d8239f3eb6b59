"""From what a user names to a task of the registry, by way of what Gymnasium resolves."""

import functools
import importlib
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envscale.errors import unknown_name
from envscale.tasks import registry
from envscale.tasks.registry import WRITTEN, Entry, WrittenTask

Builder = Callable[..., Any]
Named = Entry | EnvSpec | Builder

_PACKAGES_WITH_ENTRIES = ("gymnasium", "ale_py", "envscale")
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


def resolve_all(given: list[Any]) -> list[Named]:
    if not given:
        raise ValueError("the list of envs is empty")
    for index, env in enumerate(given):
        if not (isinstance(env, str | EnvSpec | WrittenTask) or callable(env)):
            raise TypeError(
                f"env{f' {index}' if len(given) > 1 else ''} must be an id, a Task, or a callable "
                f"that builds an env such as `lambda: MyEnv()`, not {env!r:.200}"
            )
    ids = {env: resolve(env) for env in {env for env in given if isinstance(env, str)}}
    named = [ids[env] if isinstance(env, str) else env for env in given]
    specs = {id(each): _spec_of_task(each) for each in named}
    return [specs[id(each)] or each for each in named]


def _spec_of_task(named: Any) -> EnvSpec | None:
    """Of an `envscale.Task`, of its class, or of a `partial` of that."""
    kwargs = {}
    if isinstance(named, functools.partial) and not named.args:
        named, kwargs = named.func, named.keywords
    kind = named if isinstance(named, type) else type(named)
    if not issubclass(kind, WrittenTask):
        return None
    return EnvSpec(kind.__name__, WRITTEN.entry_point, kwargs={"task": named, **kwargs})


def resolve(name: str) -> Named:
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
            if not callable(found) and not isinstance(found, WrittenTask):
                raise TypeError(f"{name} must be a class or function, not a {type(found).__name__}")
            return found
    entry = registry.entries().get(env_id)
    # dm_control's ids mean the same whether or not Shimmy has registered them.
    if entry is not None and entry.family == "dm_control" and not colon:
        return entry
    if spec := _registered(env_id) or (None if colon else entry):
        return spec
    register_atari_ids()
    if spec := _registered(env_id):
        return spec
    if _ONLY_IN_ENVPOOL.fullmatch(env_id):
        raise ValueError(f"{env_id[:200]!r} is a task of EnvPool that envscale and Gymnasium lack")
    known = [*callables, *gymnasium.registry, *registry.entries()]
    raise ValueError(unknown_name("env", env_id, known))


def register_atari_ids() -> None:
    import ale_py

    gymnasium.register_envs(ale_py)


def is_bare_task(named: Named) -> bool:
    """Whether it names a task of the registry, so that no Python env need be built to know."""
    is_wrapped = isinstance(named, EnvSpec) and bool(named.additional_wrappers)
    return _entry_named(named) is not None and not is_wrapped


def may_run_in_c(named: Named) -> bool:
    """False where it names a class or an entry point that is no task of the registry."""
    if isinstance(named, Entry):
        return True
    creator = named.entry_point if isinstance(named, EnvSpec) else named
    while isinstance(creator, functools.partial):
        creator = creator.func
    is_function = callable(creator) and not isinstance(creator, type)
    return is_function or entry_for(creator, None) is not None


def is_atari(named: Named) -> bool:
    entry = _entry_named(named)
    return entry is not None and entry.family == "atari"


def is_written(named: Named) -> bool:
    """Whether it names an `envscale.Task`, with no wrappers."""
    entry = _entry_named(named)
    return entry is not None and entry.family in ("written", "playground") and is_bare_task(named)


def lacks_python_env(named: Named, kwargs: Mapping[str, Any]) -> bool:
    """Whether it is a preprocessed Atari game: a worker would step the game's raw frames."""
    if not is_atari(named):
        return False
    is_vector = isinstance(named, EnvSpec) and named.vector_entry_point is not None
    return isinstance(named, Entry) or is_vector or bool(kwargs.get("preset"))


def choose(named: Named, kwargs: Mapping[str, Any]) -> Choice:
    """The bare task that `gymnasium.make_vec` would step."""
    entry = _entry_named(named)
    assert entry is not None
    if not isinstance(named, EnvSpec):
        return Choice(entry, kwargs)
    if entry.family == "atari":
        from envscale.tasks import atari

        env_id, registered = atari.translate(named, kwargs)
        entry = registry.entry_of(env_id)
    elif entry is WRITTEN:  # which has a time limit of its own
        registered = {**named.kwargs}
        if named.max_episode_steps and kwargs.get("max_episode_steps") is None:
            registered["registered_limit"] = named.max_episode_steps
        named = replace(named, kwargs={})  # or a pickled pool would hold the model twice
    else:
        registered = {**named.kwargs, "max_episode_steps": named.max_episode_steps or -1}
    if kwargs.get("max_episode_steps", 0) is None:  # which means the registered one
        kwargs = {name: value for name, value in kwargs.items() if name != "max_episode_steps"}
    is_own = named is gymnasium.registry.get(entry.id)
    return Choice(entry, {**registered, **kwargs}, None if is_own else named)


def entry_for(entry_point: Any, env_id: str | None) -> Entry | None:
    """The entry whose Python env is that class, or the one that the text names."""
    if isinstance(entry_point, str) and entry_point not in _by_entry_point():
        if entry_point.partition(":")[0].partition(".")[0] not in _PACKAGES_WITH_ENTRIES:
            return None
        try:
            entry_point = load_env_creator(entry_point)  # it may name a re-export
        except (ImportError, AttributeError, ValueError, gymnasium.error.Error):
            return None
    if isinstance(entry_point, type):
        if isinstance(vars(entry_point).get("entry"), Entry):
            return WRITTEN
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


def _entry_named(named: Named) -> Entry | None:
    if isinstance(named, EnvSpec):
        return entry_for(named.entry_point, named.id)
    return named if isinstance(named, Entry) else None


@functools.cache
def _by_entry_point() -> Mapping[str | None, Entry]:
    return {entry.entry_point: entry for entry in (*registry.entries().values(), WRITTEN)}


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

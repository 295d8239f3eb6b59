"""`envscale.make`: choose an engine and build its pool."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from envscale.errors import UnsupportedError, unknown_name
from envscale.pool.base import Pool
from envscale.pool.copying import remembering_arguments
from envscale.pool.native import open_pool
from envscale.pool.settings import Settings, check_settings
from envscale.tasks import builders, hints
from envscale.tasks.builders.tasks import task_for
from envscale.tasks.c_env import CEnv, SharedLibraryTask
from envscale.tasks.registry import Entry
from envscale.tasks.resolving import Builder, Choice, choose, entry_for, resolve

Named = Entry | EnvSpec | Builder

_ENGINES = ("auto", "native", "process", "lanes")


@remembering_arguments
def make(
    env: str | EnvSpec | Builder | CEnv | Sequence[str | EnvSpec | Builder],
    num_envs: int | None = None,
    *,
    batch_size: int | None = None,
    num_threads: int | None = None,
    cpus: Iterable[int] | str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    engine: str = "auto",
    copy: bool = True,
    **kwargs: Any,
) -> Pool:
    """Make a Gymnasium vector env of `num_envs` copies of `env`.

    Args:
        env: A Gymnasium id or `EnvSpec`, a callable that builds an env or a PettingZoo
            `ParallelEnv`, or a `CEnv`. Or a list of all but the last, which the envs take in turn.
        num_envs: How many envs there are; by default one for each of the list, or one.
        batch_size: How many results `recv` returns; all by default.
        num_threads: How many threads or processes step envs; by default as many as the CPU mask
            and the cgroup quota allow.
        cpus: One CPU per thread, to pin workers to, or "auto" to spread them over the allowed
            machine. The calling thread is never pinned.
        autoreset_mode: One of Gymnasium's three.
        engine: "native" (C, equal to the reference), "process" (Python envs in workers), "auto"
            (the first of these two that can), or "lanes" (SIMD physics, within a tolerance).
            "native" and "lanes" also take a callable that puts stock wrappers on a stock task.
        copy: False allows a later call to overwrite the returned arrays.
        **kwargs: The env's own, as for `gymnasium.make`.
    """
    if engine not in _ENGINES:
        raise ValueError(unknown_name("engine", str(engine), _ENGINES))
    given = list(env) if isinstance(env, list | tuple) else [env]
    named = _resolve_all(given)
    if _is_atari(named[0]):
        # AtariVectorEnv spells both defaults as 0.
        batch_size, num_threads = batch_size or None, num_threads or None
    count = len(given) if num_envs is None else num_envs
    settings = check_settings(count, batch_size, num_threads, cpus, autoreset_mode, copy)
    if settings.num_envs % len(given):
        raise ValueError(
            f"num_envs={num_envs} is no multiple of the {len(given)} envs in the list: leave it out"
        )
    if isinstance(env, CEnv):
        if engine not in ("auto", "native"):
            raise ValueError(f"a CEnv runs on engine='native', not {engine!r}")
        return open_pool(SharedLibraryTask(env, **kwargs), settings, "native")

    refusal = None
    if engine != "process":
        try:
            with hints.advice_on_foreign_arguments(kwargs):
                if pool := _make_in_c(given, named, kwargs, settings, engine):
                    return pool
        except UnsupportedError as error:
            if engine != "auto":
                error.advise(native="pass engine='native'", process="pass engine='process'")
                raise
            refusal = error.reason
    return _make_in_processes(env, named, kwargs, settings, engine, refusal)


def _resolve_all(given: list[Any]) -> list[Named]:
    if not given:
        raise ValueError("the list of envs is empty")
    ids = {env: resolve(env) for env in {env for env in given if isinstance(env, str)}}
    for index, env in enumerate(given):
        is_whole = isinstance(env, CEnv) and len(given) == 1
        if not (isinstance(env, str | EnvSpec) or callable(env) or is_whole):
            raise TypeError(
                f"env{f' {index}' if len(given) > 1 else ''} must be an id, or a callable that "
                f"builds an env such as `lambda: MyEnv()`, not {env!r:.200}"
            )
    return [ids[env] if isinstance(env, str) else env for env in given]


def _is_atari(named: object) -> bool:
    entry = entry_for(named.entry_point, named.id) if isinstance(named, EnvSpec) else named
    return isinstance(entry, Entry) and entry.family == "atari"


def _make_in_c(
    given: list[Any], named: list[Named], kwargs: dict[str, Any], settings: Settings, engine: str
) -> Pool | None:
    """None where `auto` leaves the envs to the process engine."""
    rounds = settings.num_envs // len(named)
    c_engine = "native" if engine == "auto" else engine
    choices = [choice for each in named if not callable(each) and (choice := choose(each, kwargs))]
    if len(choices) == len(named):
        if engine == "auto" and not all(map(_auto_takes, given, named, choices)):
            return None
        task = task_for(choices * rounds if len(choices) > 1 else choices, c_engine)
        return open_pool(task, settings, c_engine)
    if engine == "auto":
        return None
    return builders.create(
        [_builder(each, kwargs) for each in named] * rounds, kwargs, settings, engine
    )


def _auto_takes(env: object, named: object, choice: Choice) -> bool:
    """Whether no program can count on the process engine's Python attributes and saved states."""
    if isinstance(env, EnvSpec) or isinstance(named, Entry) or "preset" in choice.kwargs:
        return True
    # The process engine would step Atari's raw frames, which is not what make_vec gives.
    return choice.entry.auto and (env == choice.entry.id or choice.entry.family == "atari")


def _builder(named: Named, kwargs: dict[str, Any]) -> Builder:
    if isinstance(named, Entry) and named.family == "dm_control":
        from envscale.mujoco import control_env

        return control_env.builder(named.id, kwargs)
    if isinstance(named, Entry):
        return functools.partial(gymnasium.make, f"ale_py:{named.id}")
    return functools.partial(gymnasium.make, named) if isinstance(named, EnvSpec) else named


def _make_in_processes(
    env: Any,
    named: list[Named],
    kwargs: dict[str, Any],
    settings: Settings,
    engine: str,
    refusal: str | None,
) -> Pool:
    from envscale.pool import process

    if isinstance(env, list | tuple):
        env = [_builder(each, kwargs) for each in named] * (settings.num_envs // len(named))
    elif not isinstance(env, str) or (_is_dm_control(named[0]) and env not in gymnasium.registry):
        env = _builder(named[0], kwargs)
    if isinstance(named[0], EnvSpec):
        hints.refuse_arguments_that_fail_a_step(named[0], kwargs)
    with hints.advice_on_foreign_arguments(kwargs):
        pool = process.create(env, settings, kwargs)
    try:
        hints.review(pool._inspect, engine == "auto", refusal)
    except BaseException:  # a warning may be an error
        pool.close()
        raise
    return pool


def _is_dm_control(named: object) -> bool:
    return isinstance(named, Entry) and named.family == "dm_control"

"""`envscale.make`: resolve what the user named, plan an engine for it, and open that plan."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from envscale import hints
from envscale.errors import UnsupportedError, unknown_name
from envscale.plans import CEnvPlan, CPlan, ProcessPlan
from envscale.pool.base import Pool
from envscale.pool.copying import Plan
from envscale.pool.settings import MAX_THREADS, Settings, check_settings
from envscale.tasks import resolving
from envscale.tasks.c_env import CEnv
from envscale.tasks.registry import Entry, WrittenTask
from envscale.tasks.resolving import Builder, Named

Env = str | EnvSpec | WrittenTask | Builder

ENGINES = ("auto", "native", "process", "lanes")


def make(
    env: Env | CEnv | Sequence[Env],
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
        env: A Gymnasium id or `EnvSpec`, a `Task` or its class, a callable that builds an env or
            a PettingZoo `ParallelEnv`, or a `CEnv`. Or a list of all but the last, which the envs
            take in turn.
        num_envs: How many envs there are; by default one for each of the list, or one.
        batch_size: How many results `recv` returns; all by default.
        num_threads: How many threads or processes step envs; by default as many as the CPU mask
            and the cgroup quota allow.
        cpus: One CPU per thread, to pin workers to, or "auto" to spread them over the allowed
            machine. The calling thread is never pinned.
        autoreset_mode: One of Gymnasium's three.
        engine: "native" (C, equal to the reference), "process" (Python envs in workers), "auto"
            (the first of these two that can), or "lanes" (SIMD physics, within a tolerance).
            The C engines also take a callable that puts Gymnasium's wrappers on one of their tasks.
        copy: False allows a later call to overwrite the returned arrays.
        **kwargs: The env's own, as for `gymnasium.make`.
    """
    if engine not in ENGINES:
        raise ValueError(unknown_name("engine", str(engine), ENGINES))
    given = list(env) if isinstance(env, list | tuple) else [env]
    named = [] if isinstance(env, CEnv) else resolving.resolve_all(given)
    if named and resolving.is_atari(named[0]):
        # AtariVectorEnv spells both defaults as 0.
        batch_size, num_threads = batch_size or None, num_threads or None
    if isinstance(cpus, Iterator):
        cpus = list(itertools.islice(cpus, MAX_THREADS + 1))
    count = len(given) if num_envs is None else num_envs
    options = count, batch_size, num_threads, cpus, autoreset_mode, copy
    settings = check_settings(*options)
    if settings.num_envs % len(given):
        raise ValueError(
            f"num_envs={num_envs} is no multiple of the {len(given)} envs in the list: leave it out"
        )

    plan: Plan
    with hints.advice_on_foreign_arguments(kwargs):
        if isinstance(env, CEnv):
            if engine not in ("auto", "native"):
                raise ValueError(f"a CEnv runs on engine='native', not {engine!r}")
            plan = CEnvPlan(env, kwargs)
            pool = plan.open(settings)
        else:
            each = named if len(named) == 1 else named * (settings.num_envs // len(named))
            plan, pool = _open(each, kwargs, settings, engine)
    pool._remember(plan, options)
    # As in SyncVectorEnv, a batched space starts from the seed that the builder gave.
    for name in ("observation_space", "action_space"):
        if getattr(getattr(pool, f"single_{name}"), "_np_random", None) is not None:
            getattr(pool, name)
    return pool


def _open(
    named: list[Named], kwargs: dict[str, Any], settings: Settings, engine: str
) -> tuple[Plan, Pool]:
    """`named` has one for all envs, or one for each."""
    is_auto = engine == "auto"
    if engine == "process" or (is_auto and not all(map(resolving.may_run_in_c, named))):
        plan = _process_plan(named, kwargs)
        return plan, plan.open(settings)
    if is_auto and not all(map(resolving.is_bare_task, named)):
        return _open_builders_in_c_if_exact(named, kwargs, settings)
    try:
        c_plan = _c_plan(named, kwargs, settings, engine)
        return c_plan, c_plan.open(settings)
    except UnsupportedError as error:
        if any(resolving.lacks_python_env(each, kwargs) for each in named):
            error.engines = tuple(name for name in error.engines if name != "process")
        if not is_auto or "process" not in error.engines:
            error.advise(native="pass engine='native'", process="pass engine='process'")
            raise
        obstacle = error.reason
    plan = _process_plan(named, kwargs)
    return plan, plan.open(settings, obstacle=obstacle)


def _open_builders_in_c_if_exact(
    named: list[Named], kwargs: dict[str, Any], settings: Settings
) -> tuple[Plan, Pool]:
    """Only a call shows what a builder builds. If that is not for C, the call leaves no trace."""
    from envscale.pool.process.generators import restorer_of_generators
    from envscale.tasks.builders.reading import UnknownTaskError

    process_plan, recipe = _process_plan(named, kwargs), None
    with contextlib.suppress(TypeError):  # C also takes a builder that does not pickle
        recipe = process_plan.recipe()
    restore_generators = restorer_of_generators()
    obstacle = None
    try:
        plan = _c_plan(named, kwargs, settings, "auto")
        return plan, plan.open(settings)
    except MemoryError:
        raise
    except Exception as error:  # if the env is at fault, a worker will say so
        if isinstance(error, ValueError) and not isinstance(error, UnknownTaskError):
            obstacle = error.reason if isinstance(error, UnsupportedError) else str(error)
    restore_generators()
    return process_plan, process_plan.open(settings, recipe, obstacle)


def _c_plan(named: list[Named], kwargs: dict[str, Any], settings: Settings, engine: str) -> CPlan:
    built = None
    if all(map(resolving.is_bare_task, named)):
        choices = [resolving.choose(each, kwargs) for each in named]
        own = {}
    else:
        from envscale.pool.process.recipe import builder_of
        from envscale.tasks.builders.building import read_builders

        kwargs = dict(kwargs)
        has_own = engine == "lanes" and "converge" in kwargs  # the engine's, not the builder's
        own = {"converge": kwargs.pop("converge")} if has_own else {}
        envs = [builder_of(python_env(each, kwargs)) for each in named]
        envs *= settings.num_envs // len(envs)
        built = read_builders(envs, kwargs, must_be_exact=engine == "auto")
        choices = [build.choice for build in built.builds]
    # A copy of the pool is made from these, after the user may have changed a list among them.
    copied = deepcopy([{**each.kwargs, **own} for each in choices])
    choices = [replace(each, kwargs=kept) for each, kept in zip(choices, copied, strict=True)]
    return CPlan("native" if engine == "auto" else engine, choices, built)


def _process_plan(named: list[Named], kwargs: dict[str, Any]) -> ProcessPlan:
    distinct = {id(each): each for each in named}
    if all(map(resolving.is_written, distinct.values())):
        from envscale.mujoco.numpy_env import builder_and_spec

        made = {key: builder_and_spec(resolving.choose(n, kwargs)) for key, n in distinct.items()}
        return ProcessPlan([made[id(each)][0] for each in named], {}, made[id(named[0])][1])
    envs = {key: python_env(each, kwargs) for key, each in distinct.items()}
    first = named[0]
    if resolving.is_atari(first) and kwargs.get("preset"):
        raise ValueError("a preset runs only in C: leave out engine, or wrap the env in a builder")
    if isinstance(first, EnvSpec):
        hints.refuse_arguments_that_fail_a_step(first, kwargs)
    targets = [envs[id(each)] for each in named]
    if len(distinct) > 1 or callable(first):
        return ProcessPlan(targets, kwargs)
    if isinstance(first, Entry) and first.family == "dm_control":
        return ProcessPlan(targets, kwargs, asks_for_spec=True)
    spec = first if isinstance(first, EnvSpec) else gymnasium.registry[first.id]
    return ProcessPlan(targets, kwargs, _applied_spec(spec, kwargs))


def python_env(named: Named, kwargs: Mapping[str, Any]) -> str | Builder:
    """The registered id, or the builder, of the Python env that `named` stands for."""
    if isinstance(named, EnvSpec):
        is_registered = named is gymnasium.registry.get(named.id)
        return named.id if is_registered else functools.partial(gymnasium.make, named)
    if not isinstance(named, Entry):
        return named
    if named.family == "dm_control":
        from envscale.mujoco import control_env

        return control_env.builder(named.id, kwargs)
    if named.family == "playground":
        from envscale.mujoco import numpy_env

        return functools.partial(numpy_env.made, named.id)
    resolving.register_atari_ids()
    if named.id not in gymnasium.registry:
        raise ValueError(f"Gymnasium has no {named.id!r}, which runs with engine='native'")
    return named.id


def _applied_spec(spec: EnvSpec, kwargs: Mapping[str, Any]) -> EnvSpec:
    """The spec that `gymnasium.make` gives its env."""
    own = dict(kwargs)
    own.pop("disable_env_checker", None)
    limit = own.pop("max_episode_steps", None) or spec.max_episode_steps
    return replace(
        spec, kwargs={**spec.kwargs, **own}, max_episode_steps=None if limit == -1 else limit
    )

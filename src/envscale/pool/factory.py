"""`envscale.make`: choose an engine and build its pool."""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from envscale.errors import unknown_name
from envscale.pool.base import Pool
from envscale.pool.native import NativePool
from envscale.pool.settings import Settings, check_settings
from envscale.pool.task import Task, UnsupportedError
from envscale.pool.tasks.mujoco.catalog import CHEETAH_RUN_IDS
from envscale.pool.tasks.shared_library import CEnv, SharedLibraryTask

_ENGINES = ("auto", "native", "process", "lanes")
_FAMILIES = {"native": ("classic", "mujoco", "atari"), "lanes": ("lanes",)}
_INSTEAD_OF_ENVPOOLS = {
    "env_type": "leave it out, as every pool is a Gymnasium vector env",
    "seed": "call reset(seed=...)",
    "thread_affinity_offset": "pass cpus=[...]",
}


def make(
    env: str | Callable[..., Any] | CEnv,
    num_envs: int = 1,
    *,
    batch_size: int | None = None,
    num_threads: int | None = None,
    cpus: Iterable[int] | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    engine: str = "auto",
    copy: bool = True,
    **kwargs: Any,
) -> Pool:
    """Make a Gymnasium vector env of `num_envs` copies of `env`.

    Args:
        env: A Gymnasium id, a callable that builds an env or a PettingZoo `ParallelEnv`, or a
            `CEnv`.
        num_envs: How many envs there are.
        batch_size: How many results `recv` returns; all by default.
        num_threads: How many threads or processes step envs; by default as many as the CPU mask
            and the cgroup quota allow.
        cpus: One CPU per thread, to pin workers to. The calling thread is never pinned.
        autoreset_mode: One of Gymnasium's three.
        engine: "native" (C, equal to the reference), "process" (Python envs in workers), "auto"
            (the first of these two that can), or "lanes" (SIMD physics, within a tolerance).
        copy: False allows a later call to overwrite the returned arrays.
        **kwargs: The env's own, as for `gymnasium.make`.
    """
    if engine not in _ENGINES:
        raise ValueError(unknown_name("engine", str(engine), _ENGINES))
    if isinstance(env, str) and env.startswith("ALE/"):
        # AtariVectorEnv spells both defaults as 0.
        batch_size, num_threads = batch_size or None, num_threads or None
    settings = check_settings(num_envs, batch_size, num_threads, cpus, autoreset_mode, copy)
    if isinstance(env, CEnv):
        if engine not in ("auto", "native"):
            raise ValueError(f"a CEnv runs on engine='native', not {engine!r}")
        return NativePool(SharedLibraryTask(env, **kwargs), settings, "native")
    if not isinstance(env, str) and not callable(env):
        raise TypeError(f"env must be an id, or a callable that builds an env, not {env!r}")
    if engine != "process":
        c_engine = "native" if engine == "auto" else engine
        try:
            return NativePool(_create_task(env, c_engine, kwargs), settings, c_engine)
        except UnsupportedError:
            if engine != "auto":
                raise
        except TypeError as error:
            for name, advice in _INSTEAD_OF_ENVPOOLS.items():
                if name in kwargs and repr(name) in str(error):
                    raise TypeError(f"make() has no argument {name!r}: {advice}") from error
            raise
    return _make_process_pool(env, settings, kwargs)


def _families(engine: str) -> Iterator[ModuleType]:
    for name in _FAMILIES[engine]:
        yield importlib.import_module(f"envscale.pool.tasks.{name}")


def _create_task(env: str | Callable[..., Any], engine: str, kwargs: dict[str, Any]) -> Task:
    if isinstance(env, str):
        for family in _families(engine):
            if env in family.ids():
                task: Task = family.create(env, **kwargs)
                return task
        _refuse_unknown_id(env)
    other = "native" if engine == "lanes" and env in _native_ids() else "process"
    raise UnsupportedError(f"the {engine} engine does not have {env!r}: use engine={other!r}")


def _native_ids() -> list[str]:
    return [env_id for family in _families("native") for env_id in family.ids()]


def _refuse_unknown_id(env_id: str) -> None:
    if ":" in env_id or env_id in gymnasium.registry or env_id in _native_ids():
        return
    # ale-py registers its ids, the older ones too, when it is imported.
    importlib.import_module("ale_py")
    unversioned = (known.rpartition("-v")[0] for known in gymnasium.registry)
    if env_id not in gymnasium.registry and env_id not in unversioned:
        raise ValueError(unknown_name("env", env_id, [*gymnasium.registry, *_native_ids()]))


def _make_process_pool(
    env: str | Callable[..., Any], settings: Settings, kwargs: dict[str, Any]
) -> Pool:
    from envscale.pool import process

    if isinstance(env, str) and env in CHEETAH_RUN_IDS and env not in gymnasium.registry:
        from envscale.pool.tasks.mujoco import cheetah_run_env

        env = functools.partial(gymnasium.make, cheetah_run_env.spec(env))
    elif isinstance(env, str):
        _refuse_unknown_id(env)
    return process.create(env, settings, kwargs)

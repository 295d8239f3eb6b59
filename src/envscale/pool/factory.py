"""`envscale.make`: choose an engine and build its pool."""

import functools
from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from envscale.errors import unknown_name
from envscale.pool import hints
from envscale.pool.base import Pool
from envscale.pool.copying import remembering_arguments
from envscale.pool.native import open_pool
from envscale.pool.registry import Entry
from envscale.pool.resolving import Builder, Choice, choose, entry_for, resolve
from envscale.pool.settings import Settings, check_settings
from envscale.pool.task import UnsupportedError
from envscale.pool.tasks.shared_library import CEnv, SharedLibraryTask

_ENGINES = ("auto", "native", "process", "lanes")


@remembering_arguments
def make(
    env: str | EnvSpec | Builder | CEnv,
    num_envs: int = 1,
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
            `ParallelEnv`, or a `CEnv`.
        num_envs: How many envs there are.
        batch_size: How many results `recv` returns; all by default.
        num_threads: How many threads or processes step envs; by default as many as the CPU mask
            and the cgroup quota allow.
        cpus: One CPU per thread, to pin workers to, or "auto" to spread them over the allowed
            machine. The calling thread is never pinned.
        autoreset_mode: One of Gymnasium's three.
        engine: "native" (C, equal to the reference), "process" (Python envs in workers), "auto"
            (the first of these two that can), or "lanes" (SIMD physics, within a tolerance).
        copy: False allows a later call to overwrite the returned arrays.
        **kwargs: The env's own, as for `gymnasium.make`.
    """
    if engine not in _ENGINES:
        raise ValueError(unknown_name("engine", str(engine), _ENGINES))
    named = resolve(env) if isinstance(env, str) else env
    if _is_atari(named):
        # AtariVectorEnv spells both defaults as 0.
        batch_size, num_threads = batch_size or None, num_threads or None
    settings = check_settings(num_envs, batch_size, num_threads, cpus, autoreset_mode, copy)
    if isinstance(named, CEnv):
        if engine not in ("auto", "native"):
            raise ValueError(f"a CEnv runs on engine='native', not {engine!r}")
        return open_pool(SharedLibraryTask(named, **kwargs), settings, "native")
    if not isinstance(named, Entry | EnvSpec) and not callable(named):
        raise TypeError(f"env must be an id, or a callable that builds an env, not {env!r}")

    if engine != "process":
        c_engine = "native" if engine == "auto" else engine
        try:
            choice = choose(named, kwargs) if isinstance(named, Entry | EnvSpec) else None
            if choice is None:
                if engine != "auto":
                    raise UnsupportedError(
                        f"the {engine} engine does not have {env!r}: use engine='process'"
                    )
            elif engine != "auto" or _auto_takes(env, named, choice):
                with hints.advice_on_foreign_arguments(kwargs):
                    return open_pool(choice.create(c_engine), settings, c_engine)
            else:
                hints.warn_of_slow_path(choice.entry.id, "pass engine='native'")
        except UnsupportedError as error:
            if engine != "auto":
                raise
            hints.warn_of_slow_path(str(getattr(named, "id", env)), f"mend this: {error}")
    hints.warn_of_mujoco_callbacks()
    return _make_process_pool(env, named, settings, kwargs)


def _is_atari(named: object) -> bool:
    entry = entry_for(named.entry_point, named.id) if isinstance(named, EnvSpec) else named
    return isinstance(entry, Entry) and entry.family == "atari"


def _auto_takes(env: object, named: object, choice: Choice) -> bool:
    """Whether no program can count on the process engine's Python attributes and saved states."""
    if isinstance(env, EnvSpec) or isinstance(named, Entry) or "preset" in choice.kwargs:
        return True
    # The process engine would step Atari's raw frames, which is not what make_vec gives.
    return choice.entry.auto and (env == choice.entry.id or choice.entry.family == "atari")


def _make_process_pool(env: Any, named: object, settings: Settings, kwargs: dict[str, Any]) -> Pool:
    from envscale.pool import process

    if isinstance(env, EnvSpec):
        env = functools.partial(gymnasium.make, env)
    elif (
        isinstance(named, Entry) and named.family == "dm_control" and env not in gymnasium.registry
    ):
        from envscale.pool.tasks.mujoco import control_env

        env = control_env.builder(named.id, kwargs)
    return process.create(env, settings, kwargs)

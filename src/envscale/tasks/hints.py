"""What `make` says of a call that is slow, would be wrong, or is meant for another library."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envscale.errors import SlowPathWarning, UnsupportedError, warn_user
from envscale.tasks.registry import Entry
from envscale.tasks.resolving import entry_for, entry_of_env

_INSTEAD_OF = {
    "env_type": "leave it out, as every pool is a Gymnasium vector env",
    "seed": "call reset(seed=...)",
    "thread_affinity_offset": "pass cpus=[...]",
    "dtype": "wrap the pool in envscale.wrappers.DtypeObservation(envs, dtype)",
    "wrappers": "pass a function that builds one env and wraps it, with engine='native'",
    "vectorization_mode": "leave it out, or choose with engine=",
    "vector_kwargs": "pass autoreset_mode= and copy= themselves",
    "n_envs": "pass num_envs=",
    "num_workers": "pass num_threads=",
    "workers": "pass num_threads=",
}
_CHECKED_BY_GYMNASIUM = ("max_episode_steps", "render_mode", "disable_env_checker")
_said: set[str] = set()


@contextmanager
def advice_on_foreign_arguments(names: Iterable[str]) -> Iterator[None]:
    """Where a task refuses an argument that other libraries have, say what does its job here."""
    try:
        yield
    except (TypeError, ValueError) as error:
        for name in names:
            if name in _INSTEAD_OF and repr(name) in str(error):
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"make() has no argument {name!r}: {_INSTEAD_OF[name]}") from None
        raise


def refuse_arguments_that_fail_a_step(spec: EnvSpec, kwargs: Mapping[str, Any]) -> None:
    """Gymnasium's tasks store most arguments unseen. A stock task is safe to try here."""
    entry = entry_for(spec.entry_point, spec.id)
    own = {name: value for name, value in kwargs.items() if name not in _CHECKED_BY_GYMNASIUM}
    if entry is None or entry.family == "atari" or not own or spec.additional_wrappers:
        return
    with warnings.catch_warnings(action="ignore"), _silenced(entry):
        try:
            env = gymnasium.make(spec, **own, render_mode=None, disable_env_checker=True)
        except Exception:
            return  # a worker will say why
        with env:
            try:
                env.reset(seed=0)
                env.step(env.action_space.sample())
            except (TypeError, ValueError, AttributeError, IndexError, KeyError) as error:
                raise ValueError(f"{spec.id} cannot step with {own!r:.300}: {error}") from error


@dataclass(frozen=True)
class _Findings:
    """Of a worker's env."""

    task: str | None  # its id, if it is a stock task
    obstacle: str | None  # why C cannot run it
    lacks_callbacks: bool  # it uses MuJoCo, and that process has none


def review(ask_worker: Callable[[Any], _Findings], is_auto: bool, refusal: str | None) -> None:
    """Warn where the process engine is needlessly slow, or lacks what this process has."""
    found = ask_worker(functools.partial(_examine, seeks_obstacle=is_auto and refusal is None))
    if found.lacks_callbacks and (callback := _callback()):
        warn_user(
            f"{callback} in this process, but not in the workers that step the envs: set it in a "
            "function that builds the env, and pass that",
            UserWarning,
        )
    elif is_auto and found.task is not None:
        obstacle = refusal or found.obstacle
        _warn_once(
            f"{found.task} is stepped in Python worker processes. engine='native' "
            + (
                f"would step it several times faster, but {obstacle}. "
                if obstacle
                else "gives the same results several times faster, in C. "
            )
            + "engine='process' keeps it as it is, without this warning."
        )


def _examine(env: Any, seeks_obstacle: bool) -> _Findings:
    """Runs in the worker, so that no builder is called an extra time or in another process."""
    entry = entry_of_env(env)
    lacks_callbacks = "mujoco" in sys.modules and _callback() is None
    if entry is None:
        return _Findings(None, None, lacks_callbacks)
    obstacle = _obstacle(env) if seeks_obstacle else None
    task = getattr(env.unwrapped.spec, "id", entry.id)
    return _Findings(task, obstacle, lacks_callbacks)


def _obstacle(env: Any) -> str | None:
    from envscale.tasks.builders.reading import Reader

    try:
        with closing(Reader()) as reader:
            reader.read(env, is_first=False)[0].choice.create("native").close()
    except Exception as error:  # a hint must not stop an env that works
        return str(error)
    return None


def _callback() -> str | None:
    if "mujoco" in sys.modules:
        from envscale.mujoco import library

        try:
            library.refuse_callbacks()
        except UnsupportedError as error:
            return str(error)
    return None


def _silenced(entry: Entry) -> AbstractContextManager[None]:
    if entry.family != "mujoco":
        return nullcontext()
    from envscale.mujoco import library

    return library.silenced_warnings()


def _warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        warn_user(message, SlowPathWarning)

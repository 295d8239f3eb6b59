"""What `make` says of a call that is slow, would be wrong, or is meant for another library."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envscale.errors import SlowPathWarning, UnsupportedError, warn_user
from envscale.tasks.resolving import entry_for

_INSTEAD_OF = {
    "env_type": "leave it out, as every pool is a Gymnasium vector env",
    "seed": "call reset(seed=...)",
    "thread_affinity_offset": "pass cpus=[...]",
    "dtype": "wrap the pool in envscale.wrappers.DtypeObservation(envs, dtype)",
    "wrappers": "pass a function that builds one env and wraps it",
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
    """Gymnasium's tasks store most arguments unseen. One of them is safe to try here."""
    entry = entry_for(spec.entry_point, spec.id)
    own = {name: value for name, value in kwargs.items() if name not in _CHECKED_BY_GYMNASIUM}
    if entry is None or entry.family == "atari" or not own or spec.additional_wrappers:
        return
    silenced: Any = warnings.catch_warnings(action="ignore")
    if entry.family == "mujoco":
        from envscale.mujoco import library

        silenced = library.silenced_warnings()
    with silenced:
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


def warn_of_slow_path(obstacle: str) -> None:
    """Once for each obstacle."""
    if obstacle not in _said:
        _said.add(obstacle)
        warn_user(
            "these envs are stepped in Python worker processes, each on a copy of its builder. In "
            f"C they would be several times faster, but {obstacle}. engine='process' keeps them "
            "as they are, without this warning.",
            SlowPathWarning,
        )


def warn_of_missing_callbacks(ask_worker: Callable[[Callable[[Any], bool]], bool]) -> None:
    if (callback := _callback()) and ask_worker(_lacks_callbacks):
        warn_user(
            f"{callback} in this process, but not in the workers that step the envs: set it in a "
            "function that builds the env, and pass that"
        )


def _lacks_callbacks(env: Any) -> bool:
    """In a worker."""
    return "mujoco" in sys.modules and _callback() is None


def _callback() -> str | None:
    if "mujoco" in sys.modules:
        from envscale.mujoco import library

        try:
            library.refuse_callbacks()
        except UnsupportedError as error:
            return error.reason
    return None

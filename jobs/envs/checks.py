"""Mistakes in an env's settings, found before any work starts."""

import functools
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envscale.errors import UsageError, unknown_name
from envscale.jobs.envs.families import ATARI_DEFAULTS, family_of, is_playground, task_name
from envscale.study.spec import EnvSpec

_MAKE_KEYWORDS = ("max_episode_steps", "disable_env_checker", "render_mode")
_MAY_BE_ZERO = ("noop_max", "repeat_action_probability")


def check_env(env: EnvSpec, own_interpreter: bool) -> None:
    """Imports none of the user's code: a login node may be unable to run it."""
    if not 0 <= env.action_scale <= 1:
        raise UsageError(f"env.action_scale must be from 0 to 1, not {env.action_scale}")
    if ":" in env.id:
        _check_module(env.id, own_interpreter)
        return
    family = family_of(env.id)
    if family == "dm_control":
        _check_dm_control(env.id)
        return
    if is_playground(env.id):  # its settings are known only with MuJoCo loaded
        return
    if env.id not in ("CartPole-v1", "Ant-v5", "ALE/Pong-v5"):  # the registry takes time to load
        _check_registered(env.id)
    if family == "atari":
        _check_atari(env.kwargs)
        return
    known = _keywords_of(env.id) if env.kwargs else ()
    for key in env.kwargs:
        if known and key not in known:
            raise UsageError(unknown_name(f"{env.id} setting", key, known))


def check_like(name: str, value: Any, default: Any) -> None:
    kinds = (float, int) if type(default) is float else (type(default),)
    if type(value) not in kinds:
        raise UsageError(f"{name} must be a value like {default!r}, not {value!r:.200}")
    if type(value) in (int, float) and not value >= 0:
        raise UsageError(f"{name} cannot be {value}")


def _check_atari(kwargs: Mapping[str, Any]) -> None:
    for key, value in kwargs.items():
        if key not in ATARI_DEFAULTS:
            raise UsageError(unknown_name("Atari setting", key, ATARI_DEFAULTS))
        check_like(f"env.kwargs.{key}", value, ATARI_DEFAULTS[key])
        if value is not False and value == 0 and key not in _MAY_BE_ZERO:
            raise UsageError(f"env.kwargs.{key} must be at least 1")
    if kwargs.get("repeat_action_probability", 0) > 1:
        raise UsageError("env.kwargs.repeat_action_probability must be from 0 to 1")


@functools.cache
def _check_module(env_id: str, own_interpreter: bool) -> None:
    module, _, name = env_id.partition(":")
    parts = module.split(".")
    if not name or module.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise UsageError(
            f"env.id={env_id[:200]} is not module:name; for make_env in my_env.py write "
            "my_env:make_env"
        )
    in_this_folder = importlib.machinery.PathFinder.find_spec(parts[0], [str(Path.cwd())])
    found = parts[0] in sys.modules or in_this_folder or importlib.util.find_spec(parts[0])
    if own_interpreter and not found:
        raise UsageError(
            f"env.id={env_id[:200]}: no module {parts[0]!r} is installed or in this folder"
        )


@functools.cache
def _check_dm_control(env_id: str) -> None:
    spec = importlib.util.find_spec("dm_control")
    if spec is None or spec.origin is None:
        return  # the cell will show as unavailable
    domains = [model.stem for model in Path(spec.origin).parent.glob("suite/*.xml")]
    domain = task_name(env_id).partition("-")[0]
    if domain not in domains:
        raise UsageError(unknown_name("dm_control domain", domain, domains))


@functools.cache
def _check_registered(env_id: str) -> None:
    import gymnasium

    if env_id in gymnasium.registry:
        return
    importlib.import_module("ale_py")
    if env_id in gymnasium.registry:
        return
    if f"ALE/{env_id}" in gymnasium.registry:
        raise UsageError(f"unknown env id {env_id!r}; did you mean 'ALE/{env_id}'?")
    raise UsageError(
        unknown_name("env id", env_id, [*gymnasium.registry, "dm_control/cheetah-run-v0"])
    )


@functools.cache
def _keywords_of(env_id: str) -> tuple[str, ...]:
    """Empty where they cannot be told."""
    from gymnasium.envs.registration import load_env_creator, spec

    if family_of(env_id) == "python":
        return ()
    entry_point = spec(env_id).entry_point
    try:
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        parameters = inspect.signature(creator).parameters  # type: ignore[arg-type]
    except Exception:  # the rank will report it, with a traceback
        return ()
    return (*(name for name in parameters if name != "kwargs"), *_MAKE_KEYWORDS)

"""Step reinforcement-learning environments fast, and measure how they scale."""

import importlib
from typing import TYPE_CHECKING, Any

from envscale.errors import EnvError, SlowPathWarning, TaskError, UnsupportedError
from envscale.version import __version__ as __version__

if TYPE_CHECKING:
    from gymnasium.error import (
        AlreadyPendingCallError,
        ClosedEnvironmentError,
        NoAsyncCallError,
        ResetNeeded,
    )

    from envscale import analysis as analysis
    from envscale.factory import make
    from envscale.mujoco.batch import Batch
    from envscale.mujoco.language.task import Task
    from envscale.mujoco.numpy_env import TaskEnv
    from envscale.tasks.c_env import CEnv, get_include

__all__ = [
    "AlreadyPendingCallError",
    "Batch",
    "CEnv",
    "ClosedEnvironmentError",
    "EnvError",
    "NoAsyncCallError",
    "ResetNeeded",
    "SlowPathWarning",
    "Task",
    "TaskEnv",
    "TaskError",
    "UnsupportedError",
    "get_include",
    "make",
]

# Loaded on first use: the command line needs no Gymnasium, and the pool needs no pandas.
_HOMES = {
    "Batch": "envscale.mujoco.batch",
    "CEnv": "envscale.tasks.c_env",
    "Task": "envscale.mujoco.language.task",
    "TaskEnv": "envscale.mujoco.numpy_env",
    "get_include": "envscale.tasks.c_env",
    "make": "envscale.factory",
    "AlreadyPendingCallError": "gymnasium.error",
    "ClosedEnvironmentError": "gymnasium.error",
    "NoAsyncCallError": "gymnasium.error",
    "ResetNeeded": "gymnasium.error",
}
_SUBMODULES = ("analysis", "diagnose", "quaternions", "rsl_rl", "sb3", "train", "wrappers")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]

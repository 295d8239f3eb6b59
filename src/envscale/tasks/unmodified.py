"""Whether an object is as its package ships it: no subclass, patched method or changed value."""

import functools
import inspect
import site
import sys
import sysconfig
from pathlib import Path
from types import FunctionType
from typing import Any

import gymnasium

from envscale.errors import UnsupportedError
from envscale.tasks.comparing import same

# They do not decide what a step returns, or are checked elsewhere.
_OF_NO_EFFECT = (
    "spec",
    "observation_space",
    "mujoco_renderer",
    "_ezpickle_args",
    "_ezpickle_kwargs",
)
# Where the functions that a package's module imports may come from.
_INSTALLED = (
    "<frozen",
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def require_unmodified(instance: object, cls: type) -> None:
    """Refuse a subclass of `cls`, and methods that were replaced on the instance or the class."""
    if type(instance) is not cls:
        raise UnsupportedError(f"{type(instance).__name__} is a subclass of {cls.__name__}")
    for name in vars(instance):
        if inspect.isfunction(getattr(cls, name, None)):
            raise UnsupportedError(f"{cls.__name__}.{name} has been replaced")
    require_unmodified_class(cls)


def require_unmodified_class(cls: type) -> None:
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] in ("builtins", "typing", "abc"):
            continue
        for name, value in vars(base).items():
            method = value.fget if isinstance(value, property) else value
            is_method = callable(method) and not isinstance(method, type)
            if is_method and not _is_written_in(method, base):
                raise UnsupportedError(f"{base.__name__}.{name} has been replaced")
        module = sys.modules[base.__module__]
        for name, value in vars(module).items():
            if inspect.isfunction(value) and not value.__code__.co_filename.startswith(
                (*_INSTALLED, _installation_of(base.__module__))
            ):
                raise UnsupportedError(f"{module.__name__}.{name} has been replaced")


def is_gymnasiums_function(function: Any, *owners: str) -> bool:
    """Whether Gymnasium made it, inside one of these classes or functions."""
    if not inspect.isfunction(function):
        return False
    code = function.__code__
    is_gymnasiums = code.co_filename.startswith(str(Path(gymnasium.__file__).parent))
    return is_gymnasiums and code.co_qualname.partition(".")[0] in owners


def is_users_function(function: FunctionType) -> bool:
    """Whether it is of the user's program, and not of Python or of an installed package."""
    if str(function.__module__).partition(".")[0] in ("envscale", "gymnasium", "cloudpickle"):
        return False
    path = function.__code__.co_filename
    return not path.startswith(_INSTALLED) and "site-packages" not in Path(path).parts


def require_unchanged(env: gymnasium.Env[Any, Any], fresh: gymnasium.Env[Any, Any]) -> None:
    """Refuse an env that differs from one made afresh with its arguments."""
    ours, theirs = vars(env), vars(fresh)
    for name in {**theirs, **ours}:
        if name in _OF_NO_EFFECT or not hasattr(fresh, name):  # a label of the user's
            continue
        if not same(getattr(env, name, None), getattr(fresh, name)):
            raise UnsupportedError(
                f"{type(env).__name__}.{name} was changed after the env was made: give the change "
                "as an argument of gymnasium.make, such as xml_file for a model"
            )


@functools.cache
def _installation_of(module: str) -> str:
    return str(Path(str(sys.modules[module.partition(".")[0]].__file__)).parent)


def _is_written_in(method: Any, cls: type) -> bool:
    """The code says where it is from, even if `functools.wraps` has renamed the function."""
    method = getattr(method, "__func__", method)
    if hasattr(method, "cache_info"):  # functools.cache has no code of its own
        method = method.__wrapped__
    code = getattr(method, "__code__", None)
    return (
        code is not None
        and code.co_filename == getattr(sys.modules.get(cls.__module__), "__file__", None)
        and code.co_qualname.startswith(f"{cls.__qualname__}.")
    )

"""The installed wheel's libmujoco, reached by symbol name so that any release will do."""

import ctypes
import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco

from envscale._native import ffi
from envscale.errors import UnsupportedError

_LOG_HANDLER = {"swap_log_handler": "_mjPRIVATE_setTlsLogHandler"}
_OLDER_HANDLERS = {
    f"{verb}_{level}_handler": f"_mjPRIVATE__{verb}_tls_{level}_fn"
    for verb in ("get", "set")
    for level in ("error", "warning")
}
_CALLBACKS = ("control", "passive", "sensor", "contactfilter", "act_dyn", "act_gain", "act_bias")


@functools.cache
def _shared_object() -> ctypes.CDLL:
    # A symbol is also sought in what an extension links to, wherever that is installed.
    return ctypes.CDLL(mujoco._functions.__file__, mode=os.RTLD_NOLOAD)


def function_address(library: ctypes.CDLL, name: str) -> Any:
    """A `void *` to the function, which converts to any function pointer."""
    if not hasattr(library, name):
        raise UnsupportedError(f"{library._name} does not provide {name}")
    return ffi.cast("void *", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


def stage(name: str) -> Any:
    """A function of an mjModel and an mjData."""
    return function_address(_shared_object(), name)


@functools.cache
def functions() -> Any:
    """The `es_mujoco_library *`."""
    library = _shared_object()
    fields = [name for name, _ in ffi.typeof("es_mujoco_library").fields]
    symbols = {name: name for name in fields if name.startswith("mj")}
    has_log_handler = hasattr(library, _LOG_HANDLER["swap_log_handler"])
    symbols |= _LOG_HANDLER if has_log_handler else _OLDER_HANDLERS
    addresses = {field: function_address(library, symbol) for field, symbol in symbols.items()}
    return ffi.new("es_mujoco_library *", addresses)


def refuse_callbacks() -> None:
    """MuJoCo's callbacks are process-wide, and may keep state for an mjData that envs share."""
    for name in _CALLBACKS:
        if ctypes.c_void_p.in_dll(_shared_object(), f"mjcb_{name}").value:
            raise UnsupportedError(f"MuJoCo's callback mjcb_{name} is set")


def stop_profiling() -> None:
    """Remove the clock that the bindings make MuJoCo read around every stage of a step."""
    ctypes.c_void_p.in_dll(_shared_object(), "mjcb_time").value = None


@contextmanager
def silenced_warnings() -> Iterator[None]:
    """Keep MuJoCo's warnings out of the terminal and of MUJOCO_LOG.TXT."""
    users_handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        mujoco.set_mju_user_warning(users_handler)

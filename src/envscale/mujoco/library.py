"""The installed wheel's libmujoco, reached by symbol name so that any release will do."""

import ctypes
import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import places

# MuJoCo's public handlers are process-wide. Only these are for one thread.
_LOG_HANDLER = {"swap_log_handler": "_mjPRIVATE_setTlsLogHandler", "log": "mju_message"}
_OLDER_HANDLERS = {
    f"{verb}_{level}_handler": f"_mjPRIVATE__{verb}_tls_{level}_fn"
    for verb in ("get", "set")
    for level in ("error", "warning")
}
_CALLBACKS = ("control", "passive", "sensor", "contactfilter", "act_dyn", "act_gain", "act_bias")


def major_version() -> int:
    return int(mujoco.__version__.partition(".")[0])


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


def collision_functions() -> Any:
    """A `void *` to the table by two geoms' types."""
    return function_address(_shared_object(), "mjCOLLISIONFUNC")


@functools.cache
def functions() -> Any:
    """The `es_mujoco_library *`."""
    library = _shared_object()
    fields = [name for name, _ in ffi.typeof("es_mujoco_library").fields]
    symbols = {name: name for name in fields if name.startswith("mj")}
    has_log_handler = hasattr(library, _LOG_HANDLER["swap_log_handler"])
    symbols |= _LOG_HANDLER if has_log_handler else _OLDER_HANDLERS
    addresses = {field: function_address(library, symbol) for field, symbol in symbols.items()}
    if has_log_handler:
        addresses["level_offset"] = places.offset_of("mjLogMessage", "level")
        addresses["subject_offset"] = places.offset_of("mjLogMessage", "subject")
        addresses["error_level"] = int(mujoco.mjtLogLevel.mjLOG_ERROR)
    return ffi.new("es_mujoco_library *", addresses)


@functools.cache
def _callback(name: str) -> ctypes.c_void_p:
    return ctypes.c_void_p.in_dll(_shared_object(), f"mjcb_{name}")


def refuse_callbacks() -> None:
    """MuJoCo's callbacks are process-wide, and may keep state for an mjData that envs share."""
    for name in _CALLBACKS:
        if _callback(name).value:
            raise UnsupportedError(f"MuJoCo's callback mjcb_{name} is set")


def remove_default_timer() -> None:
    """The bindings make MuJoCo read a clock around every stage of a step, unasked. That costs
    15 to 35%. A clock that the user has set, from Python or from C, stays."""
    timer = _callback("time")
    if not timer.value or mujoco.get_mjcb_time() is not None:
        return
    origin = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's name
    _shared_object().dladdr(timer, origin)
    bindings = (mujoco._callbacks, mujoco._structs)  # it is in one or the other, by release
    if origin[0] in [os.fsencode(module.__file__) for module in bindings]:
        timer.value = None


@contextmanager
def silenced_warnings() -> Iterator[None]:
    """Keep this thread's MuJoCo warnings out of the terminal and of MUJOCO_LOG.TXT."""
    handlers = lib.es_mujoco_silence(functions())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        lib.es_mujoco_restore_handlers(functions(), handlers)

"""Finds the line of a task's hooks that is at fault."""

import bdb
import contextlib
import copy
import linecache
import random
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from envscale.errors import TaskError, UnsupportedError
from envscale.mujoco.language.env import INPUTS
from envscale.mujoco.language.task import ResultError, Task
from envscale.tasks.comparing import contents, first_difference

Result = TypeVar("Result")
Line = tuple[str, int, str]  # the file, the number and the function

_LIBRARIES = {"envscale", "numpy", "mujoco", "gymnasium", *sys.stdlib_module_names}
_GLOBAL_GENERATORS = "the global generators"
_WHAT_IS_WRITABLE = (
    "Every hook may write env.memory. reset, before_step and after_step may also write "
    f"{', '.join(INPUTS)}, and the model's fields that expand() takes, such as body_mass. "
    "To write several named parts, assign to the attribute: env.joint('a', 'b').qpos = ..."
)


def tried(task: Task, run: Callable[[Task], Result]) -> Result:
    """`run` calls the hooks of a copy of the task. They must not fail, nor keep anything there."""
    trial = copy.deepcopy(task)
    before = _kept(trial)
    try:
        result = run(trial)
    except (UnsupportedError, MemoryError, bdb.BdbQuit):
        raise
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [_line(frame, number) for frame, number in frames if _is_users(frame)]
        line = lines[-1] if lines else None
        if isinstance(error, ResultError):
            line = _last_line(task, run, lambda _: False)
        _refuse_what_is_kept(task, run, first_difference(before, _kept(trial)))
        cause = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
        if "read-only" in cause:
            cause = f"this is read-only here. {_WHAT_IS_WRITABLE}"
        raise TaskError(_at(task, line, cause or repr(error))) from error
    _refuse_what_is_kept(task, run, first_difference(before, _kept(trial)))
    return result


def _refuse_what_is_kept(task: Task, run: Callable[[Task], Any], name: str | None) -> None:
    if name is None:
        return
    before: list[Any] = []

    def has_changed(trial: Task) -> bool:
        before.append(_kept(trial).get(name))
        return bool(before[-1] != before[0])

    line = _last_line(task, run, has_changed)
    if name != _GLOBAL_GENERATORS:
        cause = (
            f"this changes self.{name}, which all envs share. Keep what changes in "
            f"env.memory({name.lstrip('_')!r}, shape), and compute what does not in __init__"
        )
        if name == "model":
            cause = "this changes the model that all envs share: write env.body_mass "
            cause += "and the like, which each env has for itself"
    elif before and before[-1] != before[0]:
        cause = "this would be drawn once, for all envs: use env.uniform, normal or integers"
    else:
        return  # another thread drew
    raise TaskError(_at(task, line, cause))


def _kept(task: Task) -> dict[str, Any]:
    of_classes = {
        name: value
        for base in reversed(type(task).__mro__)
        for name, value in vars(base).items()
        if not name.startswith("__") and not callable(value)
    }
    values = {**of_classes, **vars(task)}
    values[_GLOBAL_GENERATORS] = np.random.get_state(), hash(random.getstate())
    return {name: contents(value) for name, value in values.items()}


def _last_line(
    task: Task, run: Callable[[Task], Any], is_done: Callable[[Task], bool]
) -> Line | None:
    """Runs the hooks again, line by line, until they fail or `is_done`."""
    trial, last = copy.deepcopy(task), None

    def on_event(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal last
        if not _is_users(frame):
            return None
        if is_done(trial):
            raise bdb.BdbQuit
        if event != "call":
            last = _line(frame, frame.f_lineno)
        return on_event

    previous = sys.gettrace()
    sys.settrace(on_event)
    try:
        with contextlib.suppress(Exception):
            run(trial)
    finally:
        sys.settrace(previous)
    return last


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def _line(frame: FrameType, number: int) -> Line:
    return frame.f_code.co_filename, number, frame.f_code.co_name


def _at(task: Task, line: Line | None, cause: str) -> str:
    if line is None:
        return f"{type(task).__name__}: {cause}"
    path, number, function = line
    source = linecache.getline(path, number).strip()
    return f"{path}:{number}, in {function}: {cause}" + (f"\n    {source}" if source else "")

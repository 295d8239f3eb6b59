"""Finds the line of a task's hooks that is at fault."""

import bdb
import contextlib
import copy
import datetime
import dis
import functools
import linecache
import os
import random
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from envscale.errors import TaskError, UnsupportedError
from envscale.mujoco.language.env import INPUTS
from envscale.mujoco.language.task import ResultError, Task
from envscale.mujoco.language.tracing import proxy
from envscale.tasks.comparing import contents, first_difference

Result = TypeVar("Result")
Line = tuple[str, int, str]  # the file, the number and the function

_LIBRARIES = {"envscale", "numpy", "mujoco", "gymnasium", *sys.stdlib_module_names}
_GLOBAL_GENERATORS = "the global generators"
_FREE_LINES, _LOOP_SECONDS = 10_000, 1.0  # the first, so that a slow import or JIT is no loop
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NEW_GENERATORS = (*_GENERATORS, np.random.default_rng, os.urandom)
_CLOCKS = (
    *(time.time, time.monotonic, time.perf_counter, time.process_time),
    *(time.time_ns, time.monotonic_ns, time.perf_counter_ns, datetime.datetime.now),
)
_DRAWN_ONCE = "this would be drawn once, for all envs: use env.uniform, normal or integers"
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
        lines = [_line(frame, number) for frame, number in frames if _is_users(frame, task)]
        line = lines[-1] if lines else None
        if isinstance(error, ResultError):
            line = _last_line(task, run, lambda _: False)
        _refuse_what_is_kept(task, run, first_difference(before, _kept(trial)))
        cause = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
        if "read-only" in cause:
            cause = f"this is read-only here. {_WHAT_IS_WRITABLE}"
        elif "incompatible function arguments" in cause and "<traced" in cause:
            cause = "a compiled task cannot call MuJoCo: use NumPy and envscale.quaternions"
        raise TaskError(_at(task, line, cause or repr(error))) from error
    _refuse_what_is_kept(task, run, first_difference(before, _kept(trial)))
    return result


@contextlib.contextmanager
def loops_limited(task: Task) -> Iterator[None]:
    """Ends hooks that loop for ever, unless a debugger is following them."""
    lines, deadline = 0, 0.0

    def count(_: FrameType) -> None:
        nonlocal lines, deadline
        lines += 1
        if lines <= _FREE_LINES:
            deadline = time.thread_time() + _LOOP_SECONDS
        elif time.thread_time() > deadline:
            raise _Stop

    try:
        with contextlib.nullcontext() if sys.gettrace() else _following(task, count):
            yield
    except _Stop as stop:
        raise TimeoutError(
            "this loop does not end. Give it a fixed number of turns, and choose with np.where"
        ).with_traceback(stop.__traceback__) from None


def refuse_outside_values(task: Task, run: Callable[[], Any]) -> None:
    """Refuses what compiling would make a constant: a clock, or a global or closure that changes.

    A comparison of a few steps would miss `if rng.random() < 0.001`. The hooks must have run
    before, so that their caches are full.
    """
    seen: dict[tuple[int, str], tuple[Line, Callable[[], Any], str]] = {}

    def watch(owner: object, name: str, line: Line, read: Callable[[], Any]) -> None:
        if (id(owner), name) not in seen:
            seen[id(owner), name] = line, read, contents(read())

    def watch_globals(frame: FrameType) -> None:
        for names in _globals_by_line(frame.f_code)[frame.f_lineno]:
            name, _ = _resolved(scope := frame.f_globals, names)
            line = _line(frame, frame.f_lineno)
            watch(scope, name, line, lambda names=names: _resolved(scope, names)[1])  # type: ignore[misc]

    for base in type(task).__mro__:
        for name, method in vars(base).items():
            if isinstance(method, FunctionType):
                line = method.__code__.co_filename, method.__code__.co_firstlineno, name
                watch(base, f"a closure or default of {name}", line, lambda kept=method: kept)  # type: ignore[misc]
    with proxy.swapping:  # or another thread's `make` could change `np`
        with _following(task, watch_globals):
            run()
        for (_, name), (line, read, before) in seen.items():
            if cause := _why_not_constant(name, read(), before):
                raise TaskError(_at(task, line, cause))


def _why_not_constant(name: str, value: Any, before: str) -> str | None:
    if callable(value) and value in _CLOCKS:
        return f"{name} would be read once: use env.time, or env.parameter for a curriculum"
    if isinstance(value, _GENERATORS) or (callable(value) and value in _NEW_GENERATORS):
        return _DRAWN_ONCE
    if contents(value) != before:
        return (
            f"the hooks change {name}, but run only once when they are compiled: keep what "
            "changes in env.memory(name, shape), and draw with env.uniform, normal or integers"
        )
    return None


@functools.lru_cache(1024)
def _globals_by_line(code: CodeType) -> dict[int | None, list[list[str]]]:
    """Each with the attributes that follow it, as in ["np", "random", "default_rng"]."""
    found = defaultdict(list)
    names: list[str] = []
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            found[each.positions and each.positions.lineno].append(names := [each.argval])
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names.append(each.argval)
        elif each.opname not in ("COPY", "EXTENDED_ARG"):
            names = []
    return found


def _resolved(scope: dict[str, Any], names: list[str]) -> tuple[str, Any]:
    """The first of the dotted names that is no module or class, or else the last."""
    value, count = scope.get(names[0]), 1
    while count < len(names) and isinstance(value, ModuleType | type):
        value, count = getattr(value, names[count], None), count + 1
    return ".".join(names[:count]), value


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
        if isinstance(getattr(task, name, None), _GENERATORS):
            cause = _DRAWN_ONCE
        elif name == "model":
            cause = "this changes the model that all envs share: write env.body_mass "
            cause += "and the like, which each env has for itself"
    elif before and before[-1] != before[0]:
        cause = _DRAWN_ONCE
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

    def note(frame: FrameType) -> None:
        nonlocal last
        if is_done(trial):
            raise _Stop
        last = _line(frame, frame.f_lineno)

    with contextlib.suppress(Exception, _Stop), _following(task, note):
        run(trial)
    return last


class _Stop(BaseException):
    """It passes a hook's `except Exception`."""


@contextlib.contextmanager
def _following(task: Task, on_line: Callable[[FrameType], None]) -> Iterator[None]:
    """Calls that before each line of the user's, and as one of their functions ends."""

    def on_event(frame: FrameType, event: str, _: Any) -> Any:
        if event != "call":
            on_line(frame)
        return on_event if event != "call" or _is_users(frame, task) else None

    previous = sys.gettrace()
    sys.settrace(on_event)
    try:
        yield
    finally:
        if sys.gettrace() in (on_event, None):  # a breakpoint() has not taken over
            sys.settrace(previous)


def _is_users(frame: FrameType, task: Task) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if package in _LIBRARIES:
        return False
    own = (base.__module__.partition(".")[0] for base in type(task).__mro__)
    return "-packages" not in frame.f_code.co_filename or package in own


def _line(frame: FrameType, number: int) -> Line:
    return frame.f_code.co_filename, number, frame.f_code.co_name


def _at(task: Task, line: Line | None, cause: str) -> str:
    if line is None:
        return f"{type(task).__name__}: {cause}"
    path, number, function = line
    source = linecache.getline(path, number).strip()
    return f"{path}:{number}, in {function}: {cause}" + (f"\n    {source}" if source else "")

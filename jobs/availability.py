"""Whether a cell can run, told before any rank starts."""

import functools
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from envscale.errors import UsageError, unknown_name
from envscale.jobs.envs.checks import check_env, check_like
from envscale.jobs.envs.kinds import kind_of
from envscale.jobs.methods import METHODS
from envscale.jobs.methods.base import Method
from envscale.jobs.program.command import COMMAND_METHODS, check_command
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

_PROBE = "import importlib.util as u, sys; print(*(m for m in sys.argv[1:] if not u.find_spec(m)))"
_PROBE_SECONDS = 60


def method_named(name: str) -> Method:
    if name in COMMAND_METHODS:
        return COMMAND_METHODS[name]
    if name not in METHODS:
        raise UsageError(unknown_name("method", name, METHODS))
    return METHODS[name]


def check_cell(cell: CellSpec, same_software: bool = True) -> None:
    """Raise UsageError for a mistake in the cell's env, command, method options or shape.

    Without `same_software`, the cell may run where there are other modules and programs.
    """
    method = method_named(cell.method.name)
    _check_options(method, cell.method.options)
    if cell.command:
        check_command(cell, same_software)
    else:
        check_env(cell.env, same_software and not (cell.method.python or method.peer))
    if not 1 <= cell.batch_size <= cell.num_envs:
        raise UsageError(f"batch_size={cell.batch_size} must be from 1 to num_envs={cell.num_envs}")


def _check_options(method: Method, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if not method.options:
            raise UsageError(f"method {method.name} has no options, but got {name!r:.200}")
        if name not in method.options:
            raise UsageError(unknown_name(f"{method.name} option", name, method.options))
        check_like(f"method.options.{name}", value, method.options[name])
        if name in method.choices and value not in method.choices[name]:
            raise UsageError(unknown_name(f"method.options.{name}", value, method.choices[name]))


def can_run(name: str, env: EnvSpec) -> bool:
    """Whether the method is of any use for this env; True where that cannot be told yet."""
    method = method_named(name)
    if method.refusal(CellSpec(env, MethodSpec(name), 1, 1, 1)):
        return False
    return ":" not in env.id or kind_of(env.id, str(Path.cwd())) in (None, *method.kinds)


def why_unavailable(cell: CellSpec) -> str | None:
    """Why the cell cannot run here and what to do about it, or None if it can."""
    method = method_named(cell.method.name)
    if reason := method.refusal(cell):
        return reason
    if cell.pause and method.whole_windows:
        return f"{method.name} cannot pause between steps: {method.whole_windows}"
    packages = method.packages(cell.env)
    python = method.interpreter(cell.method)
    if python is None:
        absent = [module for module in packages if not _is_installed(module)]
    else:
        try:
            absent = _absent_from(python, packages)
        except OSError as error:
            return f"{error}; {_how_to_get_an_interpreter(method, cell.method)}"
    return method.missing(absent[0], cell.method) if absent else None


def _how_to_get_an_interpreter(method: Method, spec: MethodSpec) -> str:
    if method.peer is None:
        return "set method.python= to the python of a virtual environment"
    make = f"make one with `python -m envscale.jobs.peers {method.peer}` or `make peers`"
    return f"{make}, and leave out method.python=" if spec.python else make


@functools.cache
def _is_installed(module: str) -> bool:
    """A folder of that name without an __init__, such as a peer's checkout, does not count."""
    spec = importlib.util.find_spec(module)
    return spec is not None and spec.origin is not None


def _absent_from(python: str, modules: tuple[str, ...]) -> list[str]:
    if shutil.which(python) is None:
        raise OSError(f"there is no interpreter at {python}")
    probe = _probe(python, modules)
    if isinstance(probe, str):
        raise OSError(f"{python} is not a working Python 3.11 or later ({probe})")
    return probe


@functools.cache
def _probe(python: str, modules: tuple[str, ...]) -> list[str] | str:
    """The modules that it lacks, or why it could not say. -P is new in Python 3.11."""
    try:
        done = subprocess.run(
            [python, "-P", "-c", _PROBE + "; print('probed')", *modules],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    words = os.fsdecode(done.stdout).split()
    if words[-1:] != ["probed"]:
        return f"exit status {done.returncode}"
    return [module for module in modules if module in words]

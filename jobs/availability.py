"""Whether a cell can run, told before any rank starts."""

import functools
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from envscale.errors import UsageError, unknown_name
from envscale.jobs.envs.checks import check_env, check_like
from envscale.jobs.methods import COMMAND_METHODS, METHODS
from envscale.jobs.methods.base import Method
from envscale.jobs.program.command import check_command
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

_ABSENT = "import importlib.util as u; answer = [m for m in sys.argv[1:] if not u.find_spec(m)]"
_KIND = """from envscale.jobs.envs.reference import kind_of
sys.path.append(sys.argv[2]); answer = [kind_of(sys.argv[1])]"""
_ANSWER_SECONDS = 60


def method_named(name: str) -> Method:
    if method := METHODS.get(name) or COMMAND_METHODS.get(name):
        return method
    raise UsageError(unknown_name("method", name, METHODS))


def check_cell(cell: CellSpec, same_software: bool = True) -> None:
    """Raise UsageError for a mistake in the cell's env, command or method options.

    Without `same_software`, the cell may run where there are other modules and programs.
    """
    method = method_named(cell.method.name)
    _check_options(method, cell.method.options)
    if cell.command:
        check_command(cell, same_software)
    else:
        check_env(cell.env, same_software and not (cell.method.python or method.peer))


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
    return users_kind(env) in (None, *method.kinds)


def users_kind(env: EnvSpec) -> str | None:
    """The user's module stays out of this process, and a login node may be unable to import it."""
    kind = _ask(sys.executable, _KIND, env.id, str(Path.cwd())) if ":" in env.id else None
    return kind[0] if kind else None


def why_unavailable(cell: CellSpec) -> str | None:
    """Why the cell cannot run here and what to do about it, or None if it can."""
    method = method_named(cell.method.name)
    if reason := method.refusal(cell):
        return reason
    if cell.pause and method.whole_windows:
        return f"{method.name} cannot pause between steps: {method.whole_windows}"
    packages, python = method.packages(cell.env), method.interpreter(cell.method)
    if python is None:
        absent = [module for module in packages if not _is_installed(module)]
    elif shutil.which(python) is None:
        return f"there is no interpreter at {python}; {_how_to_get_one(method, cell.method)}"
    elif (absent := _ask(python, _ABSENT, *packages)) is None:
        advice = _how_to_get_one(method, cell.method)
        return f"{python} is not a working Python 3.11 or later; {advice}"
    return method.missing(absent[0], cell.method) if absent else None


def _how_to_get_one(method: Method, spec: MethodSpec) -> str:
    if not method.peer:
        return "set method.python= to the python of a virtual environment"
    make = f"make one with `python -m envscale.jobs.peers {method.peer}` or `make peers`"
    return f"{make}, and leave out method.python=" if spec.python else make


@functools.cache
def _is_installed(module: str) -> bool:
    """A folder of that name without an __init__, such as a peer's checkout, does not count."""
    spec = importlib.util.find_spec(module)
    return spec is not None and spec.origin is not None


@functools.cache
def _ask(python: str, code: str, *arguments: str) -> Any:
    """The words that `code` puts in `answer`, in another process; None if that fails."""
    program = f"import sys\n{code}\nprint('\\nanswer:', *answer)"
    command = [python, "-P", "-c", program, *arguments]  # -P is new in Python 3.11
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    return next((line.split()[1:] for line in lines if line.startswith("answer:")), None)

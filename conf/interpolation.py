"""Interpolations, which OmegaConf resolves once every override is in."""

import contextlib
import datetime
import functools
import re
import signal
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from envscale.conf.schema import DEFAULTS, KEYS, typed
from envscale.conf.tree import Tree, map_text, merged, value_at, with_value, without
from envscale.errors import UsageError

MAX_SECONDS = 3  # of CPU time for one tree; each level of `${a}${a}` doubles the work
# Its backslashes, and then what is inside `${...}`, with one more level of braces.
_OPENING = re.compile(r"(\\*)\$\{(?:(?=((?:[^{}]|\{[^{}]*\})*)\}))?")


def is_unresolved(value: Any) -> bool:
    """Whether it holds an interpolation or `???`."""
    if isinstance(value, str):
        return "${" in value or value == "???"
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list | tuple) and any(map(is_unresolved, items))


def escaped(value: Any) -> Any:
    """What resolves to `value`."""
    return map_text(lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text), value)


def varying(key: str) -> str:
    """Stands for a swept key where a study's key is resolved. To name it there is refused."""
    return f"${{envscale.varying:{key!r}}}"


def shell_line(line: str) -> str:
    """A line in which `${HOME}` stays the shell's, and an interpolation gives only a plain word."""
    parts, done = [], 0
    while found := _OPENING.search(line, done):
        slashes, inside = found[1], found[2] or ""
        parts.append(line[done : found.start()])
        done = found.end()
        if len(slashes) % 2:
            parts.append(found[0])
        elif inside not in KEYS and not re.match(r"\w*\.|(now|hydra|python_version):", inside):
            parts.append(escaped(found[0]))
        elif line.strip() == f"${{{inside}}}":
            raise UsageError(f"{line[:80]} would make a value the command; write the command out")
        else:
            parts.append(f"{slashes}${{envscale.word:${{{inside}}}}}")
            done += len(inside) + 1
    return "".join([*parts, line[done:]])


def resolved(tree: Tree, keys: Iterable[str], beside: Tree | None = None) -> Tree:
    """With final, typed values at `keys`. They may name the keys of `beside` too."""
    unresolved = [key for key in keys if is_unresolved(value_at(tree, key))]
    if not unresolved:
        return tree
    _register_resolvers()
    key = unresolved[0]
    try:
        with _time_limit():
            config = OmegaConf.create(merged(merged(DEFAULTS, beside or {}), tree))
            for key in unresolved:
                value = OmegaConf.select(config, key, throw_on_missing=True)
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_object(value)
                tree = with_value(without(tree, key), key, typed(key, escaped(value)))
    except MissingMandatoryValue as error:
        raise UsageError(f"{error.full_key} is ???, so give it a value") from None
    except OmegaConfBaseException as error:
        problem = str(error).partition("\n")[0].rpartition("resolving interpolation: ")[2]
        advice = "" if "UsageError" in str(error) else r"; write \${ for the text ${"
        where = error.full_key or key
        raise UsageError(f"cannot resolve {where}: {problem[:300]}{advice}") from None
    except (_TooSlow, RecursionError):
        raise UsageError(f"cannot resolve {key}: its interpolations nest too deeply") from None
    return tree


class _TooSlow(BaseException):
    """Not an Exception, which OmegaConf would catch and go on from."""


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """The timer repeats, because Python drops an exception that is raised within a finalizer."""

    def give_up(_number: int, frame: FrameType | None) -> None:
        # Not from just any frame, which could be the one that stops the timer.
        if frame and frame.f_globals.get("__name__", "").startswith("omegaconf."):
            raise _TooSlow

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGVTALRM, give_up)
            restore.callback(signal.signal, signal.SIGVTALRM, earlier)
            restore.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS, 0.02)
        yield


def _register_resolvers() -> None:
    """Each time, since every composition puts back Hydra's own `now` and `hydra`."""
    setup_globals()
    OmegaConf.register_new_resolver("now", _now, replace=True)
    OmegaConf.register_new_resolver("hydra", _of_hydra, replace=True)
    OmegaConf.register_new_resolver("envscale.word", _word, replace=True)
    OmegaConf.register_new_resolver("envscale.varying", _refuse_varying, replace=True)


@functools.cache
def _now(pattern: str) -> str:
    """The same in every cell."""
    return datetime.datetime.now().strftime(pattern)


def _of_hydra(path: str, *, _root_: Any) -> Any:
    if path == "runtime.output_dir":
        return _root_.out
    if path.startswith("runtime.choices."):
        return _root_.choices[path.rpartition(".")[2]]
    if path in (fixed := {"runtime.cwd": str(Path.cwd()), "job.name": "envscale"}):
        return fixed[path]
    known = "runtime.cwd, runtime.output_dir, runtime.choices.GROUP and job.name"
    raise UsageError(f"there is no hydra:{path}; of Hydra's own config there are {known}")


def _word(value: Any) -> str:
    if value is None or not re.fullmatch(r"[\w./:@+,=%-]*", str(value)):
        raise UsageError(
            f"{value!r:.80} would be shell code there; an interpolation may give only letters, "
            'digits and ./:@+,=%-_ (for a variable, write "$NAME")'
        )
    return str(value)


def _refuse_varying(key: str) -> None:
    raise UsageError(f"{key} differs from cell to cell, and this key has one value for them all")

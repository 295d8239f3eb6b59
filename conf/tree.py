"""A config as nested plain values: change it by dotted key, and have OmegaConf resolve it.

A link is a value that is not final until every override is in: an interpolation, or `???`.
"""

import contextlib
import re
import signal
import threading
from collections.abc import Callable, Container, Iterator
from typing import Any

from envscale.errors import UsageError

Tree = dict[str, Any]

_MAX_SECONDS = 3  # of CPU time for one tree; links that name each other twice double the work
_BALANCED = "[^{}]*"
for _ in range(4):
    _BALANCED = rf"(?:[^{{}}]|\{{{_BALANCED}\}})*"
_OPENING = re.compile(rf"(\\*)\$\{{(?:(?=({_BALANCED})\}}))?")
_INERT = re.compile(r"[\w./:@+,=%-]*")


def has_link(value: Any) -> bool:
    if isinstance(value, str):
        return "${" in value or value == "???"
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list | tuple) and any(map(has_link, items))


def map_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: map_text(change, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def literal(value: Any) -> Any:
    """What resolves to `value`."""
    return map_text(lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text), value)


def shell_line(line: str, keys: Container[str]) -> str:
    """A line in which `${HOME}` stays the shell's, and our own links may give only plain words."""
    parts, at = [], 0
    while found := _OPENING.search(line, at):
        slashes, inside = found[1], found[2] or ""
        is_ours = inside in keys or re.match(r"\w*\.|(now|hydra|python_version):", inside)
        parts.append(line[at : found.start()])
        at = found.end()
        if len(slashes) % 2:
            parts.append(found[0])
        elif not is_ours:
            parts.append(literal(found[0]))
        elif line.strip() == f"${{{inside}}}":
            raise UsageError(f"{line[:80]} would make a value the command; write the command out")
        else:
            parts.append(f"{slashes}${{envscale.word:${{{inside}}}}}")
            at += len(inside) + 1
    return "".join([*parts, line[at:]])


def varying(key: str) -> str:
    """Stands for a key that has no one value yet. A link to it is refused."""
    return f"${{envscale.varying:{key!r}}}"


def value_at(tree: Any, key: str) -> Any:
    for name in key.split("."):
        if isinstance(tree, list) and name.isdigit() and int(name) < len(tree):
            tree = tree[int(name)]
        else:
            tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def merged(lower: Any, upper: Any) -> Any:
    """As OmegaConf merges: mappings are joined, and anything else is replaced."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {name: merged(lower.get(name), item) for name, item in upper.items()}


def with_value(tree: Any, key: str, value: Any) -> Any:
    """A copy. OmegaConf's `update` does the same, but at a millisecond for each cell."""
    name, _, rest = key.partition(".")
    if isinstance(tree, str) and has_link(tree):
        raise UsageError(f"cannot set {key} inside the interpolation {tree[:80]}")
    if isinstance(tree, list):
        if not (name.isdigit() and int(name) < len(tree)):
            raise UsageError(f"cannot set {key} in a list of {len(tree)} items")
        return list(with_value({str(n): item for n, item in enumerate(tree)}, key, value).values())
    tree = tree if isinstance(tree, dict) else {}
    old = tree.get(name)
    return tree | {name: with_value(old, rest, value) if rest else merged(old, value)}


def without(tree: Tree, key: str) -> Tree:
    name, _, rest = key.partition(".")
    if not isinstance(tree, dict) or name not in tree:
        return tree
    if rest:
        return tree | {name: without(tree[name], rest)}
    return {other: item for other, item in tree.items() if other != name}


class Resolver:
    """Resolves the trees of one study, in all of which `${now:...}` is the same."""

    def __init__(self) -> None:
        self._cache: Any = None

    def resolve(self, tree: Tree, keys: list[str]) -> list[Any]:
        from omegaconf import OmegaConf
        from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

        _register_resolvers()
        values, key = [], ""
        try:
            with _bounded_time():
                config = OmegaConf.create(tree)
                if self._cache is not None:
                    OmegaConf.set_cache(config, self._cache)
                for key in keys:
                    value = OmegaConf.select(config, key, throw_on_missing=True)
                    if OmegaConf.is_config(value):
                        value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
                    values.append(value)
        except MissingMandatoryValue as error:
            raise UsageError(f"{error.full_key} is ???, so give it a value") from None
        except OmegaConfBaseException as error:
            problem = str(error).partition("\n")[0].rpartition("resolving interpolation: ")[2]
            advice = "" if "UsageError" in str(error) else r"; write \${ for the text ${"
            where = error.full_key or key
            raise UsageError(f"cannot resolve {where}: {problem[:300]}{advice}") from None
        except (_TooSlow, RecursionError):
            raise UsageError(f"cannot resolve {key}: its interpolations nest too deeply") from None
        self._cache = OmegaConf.get_cache(config)
        return values


class _TooSlow(BaseException):
    """Not an Exception, which OmegaConf would catch and go on from."""


@contextlib.contextmanager
def _bounded_time() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise _TooSlow

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGVTALRM, give_up)
            restore.callback(signal.signal, signal.SIGVTALRM, earlier)
            restore.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_SECONDS)
        yield


def _register_resolvers() -> None:
    from hydra.core.utils import setup_globals
    from omegaconf import OmegaConf

    if not OmegaConf.has_resolver("envscale.word"):
        setup_globals()
        OmegaConf.register_new_resolver("envscale.word", _word)
        OmegaConf.register_new_resolver("envscale.varying", _refuse_varying)
    OmegaConf.register_new_resolver("hydra", _of_hydra, replace=True)  # each composition resets it


def _of_hydra(path: str, *, _root_: Any) -> Any:
    from omegaconf import OmegaConf

    if (value := OmegaConf.select(_root_, f"hydra.{path}")) is None:
        known = "runtime.cwd, runtime.output_dir, runtime.choices.GROUP and job.name"
        raise UsageError(f"there is no hydra:{path}; of Hydra's own config there are {known}")
    return value


def _word(value: Any) -> str:
    if value is None or not _INERT.fullmatch(str(value)):
        raise UsageError(
            f"{value!r:.80} would be shell code there; an interpolation may give only letters, "
            'digits and ./:@+,=%-_ (for a variable, write "$NAME")'
        )
    return str(value)


def _refuse_varying(key: str) -> None:
    raise UsageError(f"{key} differs from cell to cell, and this key has one value for them all")

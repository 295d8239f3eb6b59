"""Variables of the env's modules and classes, where they would quietly change a result.

A worker imports those modules afresh, so it lacks what the user's process has changed in them. And
its envs share them, so what one env changes there depends on the number of workers.
"""

import argparse
import dataclasses
import enum
import itertools
import random
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Variables = dict[tuple[str, str], str]  # by module and name, a text that is the same everywhere

_MAX_ITEMS, _MAX_DEPTH, _MAX_ARRAY_BYTES = 256, 3, 1 << 20
_GENERATOR = "a random generator"
_BLANKS = frozenset(["None", "False", "0", "[]", "{}", "''"])
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))


@dataclasses.dataclass
class Survey:
    """One worker's variables as it builds its envs."""

    imported: Variables  # of the modules that were there before its first env
    after_first: Variables
    after_last: Variables | None  # None with one env

    def warnings(self) -> Iterator[str]:
        """In the user's process."""
        lacking = [
            f"{'.'.join(name)} is {value[:60]} here and {self._in_worker(name)[:60]} there"
            for name, value in variables({module for module, _ in self.after_first}).items()
            if self._is_lacking(name, value)
        ]
        if lacking:
            yield (
                f"the workers import the env's modules afresh, so {'; '.join(lacking[:3])}. If the "
                "env depends on that, set it in the function that builds the env, or pass it as an "
                "argument"
            )
        shared = [
            ".".join(name)
            for name, value in (self.after_last or {}).items()
            if value == _GENERATOR or value != self.after_first.get(name)
        ]
        if shared:
            yield _sharing(shared)

    def _in_worker(self, name: tuple[str, str]) -> str:
        return self.after_first.get(name, "missing")

    def _is_lacking(self, name: tuple[str, str], value: str) -> bool:
        if value in (self.imported.get(name), self.after_first.get(name)):
            return False
        is_code = value.startswith("the function")
        if name not in self.after_first:
            return is_code and "." in name[1]  # it hides an inherited method
        is_private = name[1].rpartition(".")[2].startswith("_")
        # A blank may be what an env fills in when it is first built.
        return is_code or not (is_private or (value in _BLANKS and name not in self.imported))


class SharedVariables:
    """Watches, in a worker with several envs, for those that they change as they run."""

    def __init__(self, as_built: Variables) -> None:
        self._as_built = {
            name: value
            for name, value in as_built.items()
            if _is_users(sys.modules[name[0]])  # an installed package's are caches and flags
        }

    def warning(self) -> str:
        """Empty after the first."""
        now = variables({module for module, _ in self._as_built})
        changed = [".".join(name) for name, was in self._as_built.items() if now.get(name) != was]
        if not changed:
            return ""
        self._as_built = {}
        return _sharing(changed)


def _sharing(names: list[str]) -> str:
    return (
        f"the envs of a worker share {', '.join(names[:3])}, so results may depend on "
        "num_threads: keep such state in the env itself"
    )


def modules_that_matter(layers: Iterable[Any]) -> set[str]:
    """Those of the user's own that are loaded, and those that define the env and its wrappers."""
    own = {name for name, module in [*sys.modules.items()] if _is_users(module)}
    defining = {kind.__module__ for layer in layers for kind in type(layer).__mro__}
    # Importing multiprocessing gives __main__ a second name.
    others = ("__main__", "__mp_main__", "envscale", *sys.stdlib_module_names)
    return {name for name in own | defining if name.partition(".")[0] not in others}


def variables(modules: Iterable[str]) -> Variables:
    found: Variables = {}
    for module in sorted(modules):
        namespace = dict(getattr(sys.modules.get(module), "__dict__", {}))
        for outer, kind in [*namespace.items()]:
            if issubclass(type(kind), type) and kind.__module__ == module:
                namespace |= {f"{outer}.{name}": value for name, value in vars(kind).items()}
        for name, value in namespace.items():
            if (text := _text_of_variable(name.rpartition(".")[2], value)) is not None:
                found[module, name] = text
    return found


def _is_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not isinstance(file, str) or file.startswith(_STANDARD_LIBRARY):
        return False
    # By the folder's name, since a cluster's modules put theirs on PYTHONPATH.
    return "/site-packages/" not in file and "/dist-packages/" not in file


def _text_of_variable(name: str, value: Any) -> str | None:
    if type(value) is FunctionType:
        return f"the function {value.__code__.co_qualname} of {value.__globals__.get('__name__')}"
    if issubclass(type(value), np.random.Generator | np.random.RandomState | random.Random):
        return _GENERATOR
    # Gymnasium's vector envs write into `metadata`, and private collections are mostly caches.
    is_counter = type(value) in (int, itertools.count)
    if name == "metadata" or name.startswith("__") or (name.startswith("_") and not is_counter):
        return None
    return _text(value, _MAX_DEPTH)


def _text(value: Any, depth: int) -> str | None:
    """None for what cannot be compared across processes."""
    kind = type(value)  # `isinstance` would wake a lazy proxy
    if kind is int:
        return repr(value) if value.bit_length() < 1024 else None
    if kind in (type(None), bool, float, str, itertools.count):
        return repr(value)
    if issubclass(kind, np.number | PurePath | enum.Enum):
        return str(value)
    if kind is np.ndarray and not value.dtype.hasobject and value.nbytes <= _MAX_ARRAY_BYTES:
        return f"an array with checksum {zlib.crc32(value.tobytes()):08x}"
    if kind in (argparse.Namespace, SimpleNamespace) or dataclasses.is_dataclass(kind):
        kind, value = dict, getattr(value, "__dict__", {})
    if kind not in (list, tuple, dict) or not depth or len(value) > _MAX_ITEMS:
        return None
    if kind is dict:
        pairs = [f"{_text(key, 1)}: {_text(item, depth - 1)}" for key, item in value.items()]
        return f"{{{', '.join(sorted(pairs))}}}"
    return f"[{', '.join(str(_text(item, depth - 1)) for item in value)}]"

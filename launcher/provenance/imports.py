"""The user's Python files that a program imports. They are found by reading, not by running."""

import ast
import contextlib
import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from envscale.launcher.provenance.worktree import Version, version_of

_INSTALLED = {"site-packages", "dist-packages"}
_ENTRY_POINT = re.compile(r"^([A-Za-z_][\w.]*):[A-Za-z_][\w.]*$")
_MAX_FILES, _MAX_BYTES = 5000, 2**24


class ModuleSearch:
    """Finds modules as Python would. Of installed packages, only those of `modules` are entered."""

    def __init__(self, files: Sequence[Path], modules: Sequence[str]) -> None:
        programs = [path for path in files if path.suffix in (".py", "")]
        self._first = [path.parent for path in programs]
        self._named = {module.partition(".")[0] for module in modules}
        self._folder_of = functools.cache(self._folder_with)
        self.installed: set[str] = set()
        self.module_files = [path for name in modules for path in self._files(f"{name}.__main__")]
        waiting = [path for path in programs if _is_python(path)] + self.module_files
        found: dict[Path, None] = {}
        while waiting and len(found) < _MAX_FILES:
            if (path := waiting.pop().absolute()) not in found:
                found[path] = None
                for name in _modules_in(path, version_of(path)):
                    waiting += self._files(name, path)
        self.files = list(found)

    def _files(self, module: str, importer: Path = Path()) -> list[Path]:
        """Its own file, and those of the packages around it."""
        parts = module.lstrip(".").split(".")
        if not all(part.isidentifier() for part in parts):
            return []
        if dots := len(module) - len(module.lstrip(".")):
            folder = importer.parents[dots - 1] if len(importer.parents) > dots else None
        else:
            folder = self._folder_of(parts[0])
        if folder is None:
            return []
        stems = (folder.joinpath(*parts[:count]) for count in range(1, len(parts) + 1))
        return [path for stem in stems for path in _module_files(stem)]

    def _folder_with(self, top: str) -> Path | None:
        if top in sys.stdlib_module_names or top == "envscale":
            return None
        for folder in self._first:
            if _module_files(folder / top):
                return folder
        with contextlib.suppress(ImportError, ValueError, StopIteration):
            if spec := importlib.util.find_spec(top):
                place = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
                if top in self._named or _INSTALLED.isdisjoint(place.parts):
                    return place.parent
                self.installed.add(top)
                return None
        for folder in (*self._first, Path.cwd()):
            if _module_files(folder / top) or (folder / top).is_dir():
                return folder
        self.installed.add(top)  # perhaps for the command's own interpreter
        return None


def _module_files(stem: Path) -> list[Path]:
    names = (f"{stem}{ending}" for ending in (".py", "/__init__.py", *EXTENSION_SUFFIXES))
    return [Path(name) for name in names if os.path.isfile(name)]  # noqa: PTH113 (it never raises)


def _is_python(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return path.suffix == ".py" or bool(re.match(rb"#!.*python", file.read(200)))
    return False


@functools.lru_cache(maxsize=_MAX_FILES)
def _modules_in(path: Path, _version: Version) -> tuple[str, ...]:
    """The modules that a file may import. It is read again when its version changes."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return tuple(dict.fromkeys(_modules_named(ast.parse(file.read(_MAX_BYTES)))))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ()


def _modules_named(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (base + alias.name.replace("*", "__init__") for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _ENTRY_POINT.findall(node.value)  # as `gymnasium.register` takes

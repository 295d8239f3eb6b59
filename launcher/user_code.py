"""The user's code behind a cell: its files are found by reading, and nothing is imported."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from envscale.study.spec import CellSpec

# A file that a command or an env's keyword names may be an output, unless it has such an ending.
_SOURCES = {".py", ".sh", ".jl", ".lua", ".r", ".c", ".so", ".xml", ".urdf", ".mjcf"}
_SOURCES |= {".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini"}
_INSTALLED = {"site-packages", "dist-packages"}
_ENTRY_POINT = re.compile(r"^([A-Za-z_][\w.]*):[A-Za-z_][\w.]*$")
_MAX_FILES, _MAX_BYTES = 5000, 2**28


@dataclass(frozen=True)
class UserCode:
    digest: str = ""  # empty where there is none, as for a stock env
    imports: frozenset[str] = frozenset()  # the installed packages that it uses


def user_code(cell: CellSpec) -> UserCode:
    """The files that the cell names, and those of the user's that they import."""
    words = [word for word in cell.command if "{" not in word]
    named = [*words, *(value for value in cell.env.kwargs.values() if isinstance(value, str))]
    files = [path for word in named for path in _files_in(word)]
    if words and "/" in words[0] and not Path(words[0]).name.startswith("python"):
        files += filter(_is_file, [Path(words[0])])
    modules = [words[at + 1] for at in range(len(words) - 1) if words[at] == "-m"]
    if not cell.command and ":" in cell.env.id:
        modules.append(cell.env.id.rpartition(":")[0])
    search = _Search([path.parent for path in files if path.suffix in (".py", "")], modules)
    for module in modules:
        files += [*search.files_of(module), *search.files_of(f"{module}.__main__")]

    digests: dict[Path, bytes] = {}
    while files and len(digests) < _MAX_FILES:
        if (path := files.pop().absolute()) not in digests:
            digests[path], imported = _read(path)
            files += [each for name in imported for each in search.files_of(name, path)]
    whole = hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:10]
    return UserCode(whole if digests else "", frozenset(search.installed))


def _files_in(word: str) -> list[Path]:
    """A path, `--option=path`, or the paths in a line for a shell."""
    paths = map(Path, dict.fromkeys([word, word.partition("=")[2], *word.split()[:100]]))
    return [path for path in paths if path.suffix.lower() in _SOURCES and _is_file(path)]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


class _Search:
    """Finds modules as Python would. Of installed packages, only the `named` ones are entered."""

    def __init__(self, script_folders: Sequence[Path], named: Sequence[str]) -> None:
        self._first = script_folders
        self._named = {module.partition(".")[0] for module in named}
        self._folders: dict[str, Path | None] = {}
        self.installed: set[str] = set()

    def files_of(self, module: str, importer: Path | None = None) -> list[Path]:
        """Its own file, and those of the packages around it."""
        parts = module.lstrip(".").split(".")
        if not all(part.isidentifier() for part in parts):
            return []
        if dots := len(module) - len(module.lstrip(".")):
            folder = importer.parents[dots - 1] if importer and importer.parents[dots:] else None
        else:
            if parts[0] not in self._folders:
                self._folders[parts[0]] = self._folder_with(parts[0])
            folder = self._folders[parts[0]]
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

    endings = (".py", "/__init__.py", *EXTENSION_SUFFIXES)
    return [path for ending in endings if _is_file(path := Path(f"{stem}{ending}"))]


def _read(path: Path) -> tuple[bytes, tuple[str, ...]]:
    try:
        status = path.stat()
        return _read_version(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    except OSError:
        return b"", ()


@functools.lru_cache(maxsize=_MAX_FILES)
def _read_version(path: Path, *_: int) -> tuple[bytes, tuple[str, ...]]:
    """The digest of a file, and the modules that it may import."""
    with path.open("rb") as stream:
        content = stream.read(_MAX_BYTES)
    imported: tuple[str, ...] = ()
    if path.suffix == ".py" or b"python" in content[:100].partition(b"\n")[0]:
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(content)
            imported = tuple(dict.fromkeys(_modules_named(tree)))
    return hashlib.sha256(content).digest(), imported


def _modules_named(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (base + alias.name.replace("*", "__init__") for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _ENTRY_POINT.findall(node.value)  # as `gymnasium.register` takes

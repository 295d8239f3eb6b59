"""The digest that identifies the user's code behind a cell.

    for                  it covers
    env.id=module:name   that module
    env.kwargs           the files that they name, such as xml_file
    a command            each file that it names, also in a line for a shell; a module after -m;
                         the program, unless it is Python or the system's; and all that git tracks
                         in the repositories of its scripts and of the working directory
    a Python file        what it imports or registers as an entry point, and so on

After a "+" follows the digest of the files that placeholders name, which may differ from cell to
cell. Installed packages count by their versions instead.

A program may read more than it names. So its code is known whole, and its studies are pooled, only
if git lists its scripts and folders, the run wrote none of these files, none depends on {repeat} or
{rank}, and the untracked files that git does not ignore are the same.
"""

import contextlib
import hashlib
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from envscale.jobs.program.command import words_for
from envscale.launcher.provenance.imports import ModuleSearch
from envscale.launcher.provenance.worktree import (
    Version,
    root_of,
    tracked_files,
    untracked_files,
    version_of,
)
from envscale.study.spec import CellSpec, PlannedPlacement, share_out

_SCRIPTS = {".py", ".sh", ".jl", ".lua", ".r"}
# Any other file is taken for an output if it is written while the program runs.
_SOURCES = _SCRIPTS | {".c", ".so", ".xml", ".urdf", ".mjcf"}
_SOURCES |= {".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini"}
_SYSTEM_FOLDERS = (Path("/bin"), Path("/usr/bin"))
_PYTHON = re.compile(r"python[0-9.]*")
_SHELL_PUNCTUATION = re.compile(r"""[\s=,:;&|<>()'"@]+""")
_MAX_TOKENS = 1000

Files = dict[str, Version]


class UserCode:
    """Make it just before a repeat, in the study's directory, and `finish` it just after."""

    def __init__(self, cell: CellSpec) -> None:
        self._cell = cell
        named = _named_files(cell)
        search = ModuleSearch(named, _modules_in(cell))
        self.imports = frozenset(search.installed)  # the installed packages that it uses
        self._imported = search.files
        scripts = [path for path in named if path.suffix.lower() in _SCRIPTS]
        self._scripts = [path.resolve() for path in scripts + search.module_files]
        homes = [Path.cwd(), *(path.parent for path in self._scripts)] if cell.command else []
        self._roots = list(dict.fromkeys(filter(None, map(root_of, homes))))
        self._before = self._shared_files(), self._own_files()
        # A digest of its untracked files; empty unless all that a program may read is known.
        self.untracked = self._untracked_digest() if self._roots else ""
        self.digest = _joined_digest(*self._before)
        # Of the files that no run is taken to write, so that one which is cut short changes none.
        self.sources = _joined_digest(*(_inputs(files, {}) for files in self._before))

    def mix_with(self, sources: Iterable[str]) -> None:
        """Where the attempts at a run had different `sources`, it ran a code of its own."""
        if len(versions := dict.fromkeys(filter(None, sources))) > 1:
            _, plus, own = self.digest.partition("+")
            shared = hashlib.sha256(" ".join(versions).encode()).hexdigest()[:10]
            self.digest = f"mixed-{shared}{plus}{own}"

    def finish(self) -> None:
        """Take the files that the run has written out of the digest."""
        shared, own = self._before
        after = self._shared_files(), self._own_files()
        if after != self._before:
            self.digest = _joined_digest(_inputs(shared, after[0]), _inputs(own, after[1]))
            self.untracked = ""  # It may have read them too.
        if self._own_paths(run=0) != self._own_paths(run=1):
            self.untracked = ""  # Each repeat or rank has files of its own.

    def _shared_files(self) -> Files:
        """Those of every cell with this command or env."""
        files = {f"named {path}": version_of(path) for path in _named_files(self._cell)}
        for index, path in enumerate(self._imported):
            files[f"imported {index}.py"] = version_of(path)
        for index, root in enumerate(self._roots):
            files |= {f"git{index} {name}": each for name, each in tracked_files(root).items()}
        return files

    def _own_files(self) -> Files:
        """Those that placeholders name, such as {params.config}, in every run of the cell."""
        paths = self._own_paths(run=0) & self._own_paths(run=1)
        search = ModuleSearch(sorted(_files(paths)), ())
        return {str(path): version_of(path) for path in [*_files(paths), *search.files]}

    def _own_paths(self, run: int) -> set[Path]:
        if not self._cell.command:
            return set()
        cell = replace(self._cell, first_repeat=0)
        [rank] = share_out(cell, [PlannedPlacement(cell.workers)], repeat=run)
        filled = words_for(rank, number=run, ranks=run + 1)
        return set(_paths_in(filled)) - set(_paths_in(cell.command))

    def _untracked_digest(self) -> str:
        known: set[Path] = set()
        untracked: Files = {}
        for index, root in enumerate(self._roots):
            files, prefix = untracked_files(root), f"git{index} "
            if files is None:
                return ""
            tracked = [n.removeprefix(prefix) for n in self._before[0] if n.startswith(prefix)]
            known |= {root / name for name in [*tracked, *files]}
            untracked |= {prefix + name: version for name, version in files.items()}
        named = [*_paths_in(self._cell.command), *self._own_paths(run=0)]
        for folder in (path.resolve() for path in named if path.is_dir()):
            if not any(path.is_relative_to(folder) for path in known):
                return ""
        return _digest(untracked) if known and known.issuperset(self._scripts) else ""


def _inputs(before: Files, after: Files) -> Files:
    return {
        name: version
        for name, version in before.items()
        if after.get(name) == version or Path(name).suffix.lower() in _SOURCES
    }


def _joined_digest(shared: Files, own: Files) -> str:
    """Empty where there is no code of the user's, as for a stock env."""
    digest = _digest(shared) if shared else ""
    return f"{digest}+{_digest(own)}" if own else digest


def _digest(files: Files) -> str:
    """A file's folder is left out where it is absolute, so that a copy elsewhere is the same."""
    entries = [(re.sub(r"(^| )/.*/", " ", name), each.digest) for name, each in files.items()]
    return hashlib.sha256(ascii(sorted(entries)).encode()).hexdigest()[:10]


def _named_files(cell: CellSpec) -> list[Path]:
    words = [*cell.command, *_texts_in(cell.env.kwargs)]
    return _files(_paths_in(words)) + _program_on_path(cell)


def _texts_in(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []


def _tokens(words: Iterable[str]) -> list[str]:
    """Each word, and its parts if it is `--option=value` or a line for a shell."""
    tokens = []
    for word in words:
        tokens += [word, word.partition("=")[2], *_SHELL_PUNCTUATION.split(word)[:_MAX_TOKENS]]
        with contextlib.suppress(ValueError):
            tokens += shlex.split(word)[:_MAX_TOKENS] if "'" in word or '"' in word else []
    return [token for token in tokens if token]


def _paths_in(words: Iterable[str]) -> list[Path]:
    """Those that exist. The interpreter is known by its packages, and is left out."""
    names = (token for token in dict.fromkeys(_tokens(words)) if "\0" not in token)
    names = (os.path.expanduser(os.path.expandvars(name)) for name in names)  # noqa: PTH111
    paths = (Path(name) for name in names if os.path.exists(name))  # noqa: PTH110
    return [path for path in paths if not _PYTHON.fullmatch(path.name)]


def _files(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.is_file()]


def _program_on_path(cell: CellSpec) -> list[Path]:
    """Not one of the system's, which differs from node to node."""
    found = shutil.which(cell.command[0]) if cell.command else None
    if not found or Path(found).parent in _SYSTEM_FOLDERS or _PYTHON.fullmatch(Path(found).name):
        return []
    return [Path(found)]


def _modules_in(cell: CellSpec) -> list[str]:
    if not cell.command:
        return [cell.env.id.rpartition(":")[0]] if ":" in cell.env.id else []
    words = " ".join(cell.command).split()
    return [module for flag, module in itertools.pairwise(words) if flag == "-m"]

"""The files of a git work tree, each with a digest of what it holds now."""

import functools
import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envscale.study.folder import FORMAT, MANIFEST

_GIT_SECONDS = 60
_MOST_BYTES_READ = 2**28
_MOST_UNTRACKED, _MOST_UNTRACKED_BYTES = 5000, 2**20
_SUBMODULE = "160000"
# Logs, reports and byte code: what a program is taken not to read.
_BYPRODUCTS = {"", ".log", ".out", ".err", ".pyc", ".md", ".tex", ".html", ".pdf", ".png", ".svg"}
# Other text may be a program's input, as a prompt is.
_DOCUMENTATION = re.compile(
    r"(.*/)?(README|CHANGELOG|CONTRIBUTING|LICEN[CS]E|CITATION)(\.(md|rst|txt|cff))?", re.I
)


class Version(NamedTuple):
    """Two that differ show that a file was written in between."""

    digest: str
    written_at: int = 0


def version_of(path: Path, most_bytes: int = _MOST_BYTES_READ) -> Version:
    """A larger file is not read: its size and time stand for its content."""
    try:
        status = path.stat()
        if status.st_size > most_bytes or not path.is_file():
            return Version(f"{status.st_size} {status.st_mtime_ns}", status.st_ctime_ns)
        return Version(_blob_id(path, status.st_size, status.st_ctime_ns), status.st_ctime_ns)
    except OSError:
        return Version("unreadable")


@functools.lru_cache(maxsize=2 * _MOST_UNTRACKED)
def _blob_id(path: Path, size: int, _written_at: int) -> str:
    """Git's own, so that committing a change does not alter it."""
    with path.open("rb") as file:
        blob = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: blob).hexdigest()


def git(folder: Path, *arguments: str) -> str | None:
    """What it printed. None outside a repository, or if git is absent or fails."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


def root_of(folder: Path) -> Path | None:
    for each in (folder, *folder.parents):
        if os.path.lexists(each / ".git"):
            return each
    return None


def tracked_files(root: Path) -> dict[str, Version]:
    """By their paths from the root, with uncommitted changes and submodules.

    Studies and documentation are left out.
    """
    listing = git(root, "ls-files", "-z", "-t", "--stage", "--modified") or ""
    files: dict[str, Version] = {}
    for entry in listing.split("\0")[:-1]:
        facts, _, name = entry.partition("\t")
        state, mode, blob, _ = facts.split()
        if mode == _SUBMODULE and (root / name / ".git").exists():
            files |= {f"{name}/{inner}": v for inner, v in tracked_files(root / name).items()}
        elif not _DOCUMENTATION.fullmatch(name):
            # A changed file is listed twice, and as changed the second time.
            files[name] = version_of(root / name) if state == "C" else Version(blob)
    plans = (name for name in files if name.endswith(f"/{MANIFEST}") and _is_plan(root / name))
    studies = tuple(name.removesuffix(MANIFEST) for name in plans)
    return {name: version for name, version in files.items() if not name.startswith(studies)}


def untracked_files(root: Path) -> dict[str, Version] | None:
    """Those that git does not ignore, without studies. None if they cannot all be listed."""
    listing = git(root, "ls-files", "-z", "--others", "--exclude-standard", "--directory")
    if listing is None:
        return None
    paths = []
    for count, path in enumerate(_files_among(root, listing.split("\0")[:-1])):
        if count == _MOST_UNTRACKED:
            return None
        if path.suffix.lower() not in _BYPRODUCTS:
            paths.append(path)
    return {str(path.relative_to(root)): version_of(path, _MOST_UNTRACKED_BYTES) for path in paths}


def _files_among(root: Path, names: list[str]) -> Iterator[Path]:
    """Git would walk every study's folder for each repeat, so folders are entered here."""
    for name in names:
        if not name.endswith("/"):
            yield root / name
            continue
        for folder, folders, files in os.walk(root / name):
            if "pyvenv.cfg" in files or _is_plan(Path(folder, MANIFEST)):
                folders.clear()
            else:
                yield from (Path(folder, file) for file in files)


def _is_plan(path: Path) -> bool:
    """A study's, and not a file of the user's with that name."""
    try:
        with path.open("rb") as file:
            return FORMAT.encode() in file.read(100)
    except OSError:
        return False

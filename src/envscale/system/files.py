"""Writing a file whole or not at all, and saying so when the disk is at fault."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from envscale.errors import UsageError

_DISK_FAULTS = {
    errno.ENOSPC: "the disk is full; free some space",
    errno.EDQUOT: "your quota on its disk is full; free some space",
    errno.EROFS: "the disk is read-only",
}


def why_unwritable(error: OSError) -> str:
    return _DISK_FAULTS.get(error.errno or 0, str(error.strerror))


class WriteError(OSError):
    """The message names the user's path, never a draft's."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {why_unwritable(self)}"


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blames `path` for any OSError of the block."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


def disk_fault(path: Path) -> str:
    """Why nothing can be written there, if the disk itself tells."""
    disk = os.statvfs(path)
    if disk.f_flag & os.ST_RDONLY:
        return str(WriteError(errno.EROFS, "", str(path)))
    is_full = (disk.f_blocks and not disk.f_bavail) or (disk.f_files and not disk.f_favail)
    return str(WriteError(errno.ENOSPC, "", str(path))) if is_full else ""


def draft_beside(path: Path) -> Path:
    """A new name that no reader matches."""
    return path.with_name(f".{uuid.uuid4().hex}.draft")


@contextlib.contextmanager
def _drafting(target: Path, durable: bool = True) -> Iterator[Path]:
    draft = draft_beside(target)
    try:
        yield draft
        if durable:
            with draft.open("rb") as stream:
                os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_whole(
    path: Path, content: str | bytes, durable: bool = True, private: bool = False
) -> None:
    """Readers see the old file or all of the new one, whenever this process is killed.

    Unless it is `durable`, a crash of the machine may still lose it. Only its owner can read a
    `private` one.
    """
    with writing(path), _drafting(path, durable) as draft:
        draft.touch(0o600 if private else 0o666)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """For a file that the user names: a draft, which takes its place if the block ends well."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give -o the name of a file")
    with writing(path):
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe: written to, not replaced
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with _drafting(target) as draft:
            yield draft

"""One study at a time on a machine, whoever starts it."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from envscale.errors import UsageError
from envscale.launcher.wording import say
from envscale.study.folder import MANIFEST, Study
from envscale.system.proc import PROC, read_kernel_file, user_name

_VARIABLE = "ENVSCALE_LOCK"
_POLL_SECONDS = 0.5


def _lock_path() -> Path:
    if chosen := os.environ.get(_VARIABLE):
        return Path(chosen)
    # Not $TMPDIR, which differs between users. Slurm's jobs have CPUs of their own.
    job = os.environ.get("SLURM_JOB_ID", "")
    return Path(f"/tmp/envscale-job-{job}.lock" if job.isdigit() else "/tmp/envscale.lock")


def _open(path: Path) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:  # in /tmp, O_CREAT is refused on another user's file
        return os.open(path, flags)
    os.fchmod(descriptor, 0o644)
    return descriptor


@contextlib.contextmanager
def machine_lock(study: Study) -> Iterator[None]:
    """The kernel frees the lock when its holder ends, however that is."""
    path = _lock_path()
    with contextlib.ExitStack() as stack:
        stack.enter_context((study.folder / MANIFEST).open("rb"))  # see _study_of
        try:
            descriptor = _open(path)
            stack.callback(os.close, descriptor)
            taken = _take(descriptor)
        except OSError as error:
            advice = f"set {_VARIABLE} to a file on a local disk"
            raise UsageError(f"cannot lock {path}: {error.strerror}; {advice}") from None
        named = ""
        while not taken:
            holder = _holder(descriptor) or named or "a process that cannot be seen from here"
            if holder != named:
                say(f"waiting for another study on this machine to end: {path} is held by {holder}")
                named = holder
            time.sleep(_POLL_SECONDS)
            taken = _take(descriptor)
        yield


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    """From the kernel's table: the file is not every user's to write, and a note would go stale."""
    file = os.fstat(descriptor)
    device = f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}"
    pattern = rf"^\d+: FLOCK +\w+ +\w+ +([1-9]\d*) (\w+:\w+):{file.st_ino} "
    locks = re.findall(pattern, read_kernel_file(PROC / "locks"), re.MULTILINE)
    if not locks:
        return ""
    # On btrfs and overlays the table has another number for the device.
    pid = next((pid for pid, where in locks if where == device), locks[0][0])
    try:
        user = user_name((PROC / pid).stat().st_uid)
    except OSError:  # /proc hides other users' processes
        return f"process {pid} of another user"
    folder = _study_of(pid)
    return f"process {pid} of {user}" + (f", which runs {folder}" if folder else "")


def _study_of(pid: str) -> Path | None:
    """A holder keeps its manifest open. Only its own user, who can cancel it, sees that."""
    with contextlib.suppress(OSError):
        for descriptor in (PROC / pid / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if (file := descriptor.readlink()).name == MANIFEST:
                    return file.parent
    return None

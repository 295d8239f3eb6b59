"""One study at a time on a machine, whoever starts it."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from envscale.errors import UsageError
from envscale.launcher.wording import say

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
def machine_lock(while_waiting: Callable[[], None]) -> Iterator[None]:
    """The kernel frees the lock when its holder ends, however that is."""
    path = _lock_path()
    with contextlib.ExitStack() as stack:
        try:
            descriptor = _open(path)
            stack.callback(os.close, descriptor)
            taken = _take(descriptor)
        except OSError as error:
            advice = f"set {_VARIABLE} to a file on a local disk"
            raise UsageError(f"cannot lock {path}: {error.strerror}; {advice}") from None
        if not taken:
            say(f"waiting for another study on this machine to end (it holds {path})")
        while not taken:
            while_waiting()
            time.sleep(_POLL_SECONDS)
            taken = _take(descriptor)
        yield


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

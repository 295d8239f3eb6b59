"""One study at a time on a machine, whoever starts it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from envscale.errors import UsageError
from envscale.launcher.wording import say

_VARIABLE = "ENVSCALE_LOCK"


@contextlib.contextmanager
def machine_lock(job_id: str = "") -> Iterator[None]:
    """The kernel frees the lock when its holder ends, however that is.

    A scheduler's job has CPUs of its own, and so a lock of its own.
    """
    name = f"envscale-job-{job_id}" if job_id.isdigit() else "envscale"
    path = os.environ.get(_VARIABLE) or f"/tmp/{name}.lock"  # $TMPDIR differs between users
    with contextlib.ExitStack() as stack:
        try:
            descriptor = _open(path)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for another study on this machine; `lslocks` shows who holds {path}")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            advice = f"set {_VARIABLE} to a file on a local disk"
            raise UsageError(f"cannot lock {path}: {error.strerror}; {advice}") from None
        yield


def _open(path: str) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:  # in /tmp, O_CREAT is refused on another user's file
        return os.open(path, flags)
    os.fchmod(descriptor, 0o644)
    return descriptor

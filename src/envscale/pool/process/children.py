"""The worker processes of one pool, and the files that they share with it."""

import contextlib
import ctypes
import functools
import os
import resource
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from multiprocessing import spawn

from envscale.pool.process.atomic import at_once, keep, keep_pipe
from envscale.system.math_threads import MATH_THREAD_VARIABLES

# Not multiprocessing: fork is unsafe beside PyTorch's and JAX's threads, and spawn runs the main
# script again. Not subprocess: an interrupt can make it lose a child.
_BOOT = """import sys  # envscale worker
numbers, sys.path[:] = sys.argv[1], sys.argv[2:]
from envscale.pool.process.worker import main
main(*map(int, numbers.split()))"""
_CHANNEL_FILE_SIZE = 1 << 50  # only the pages that are written take memory
_SECONDS_TO_DIE = 5.0
_LIBC = ctypes.CDLL(None, use_errno=True)  # conda's Pythons are built without os.memfd_create
_MFD_CLOEXEC = 1

Masks = Sequence[Sequence[int]] | None  # each worker's CPUs


class Children:
    """Everything is held from the moment it exists, so `end` finds it whenever it is called."""

    def __init__(self) -> None:
        self.pids: list[int] = []
        self.owner_pid = os.getpid()
        self._files: list[int] = []
        self._lifeline: list[int] = []
        _all_children.add(self)

    def open_files(self) -> tuple[int, int]:
        """One for the messages and one for the results. Nameless: they go with their last user."""
        for _ in range(2):
            keep(self._files, _LIBC.memfd_create, b"envscale", _MFD_CLOEXEC)
            if self._files[-1] < 0:
                self._files.pop()
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        os.ftruncate(
            self._files[0], limit if 0 <= limit < _CHANNEL_FILE_SIZE else _CHANNEL_FILE_SIZE
        )
        return self._files[0], self._files[1]

    def start(self, count: int, masks: Masks, inherited: Sequence[int], cap_threads: bool) -> None:
        keep_pipe(self._lifeline)
        listening, spare = self._lifeline
        fds = [*self._files, listening, *inherited]
        actions: list[tuple[int | str, ...]] = []
        for fd in fds:  # a copy stays open through exec
            actions += [(os.POSIX_SPAWN_DUP2, fd, spare), (os.POSIX_SPAWN_DUP2, spare, fd)]
        actions.append((os.POSIX_SPAWN_CLOSE, spare))
        if 0 not in fds:
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
        # In a group of its own: a terminal's Ctrl-C is for the user's process alone.
        start = functools.partial(os.posix_spawnp, file_actions=actions, setpgroup=0)
        environment = os.environ | dict.fromkeys(MATH_THREAD_VARIABLES if cap_threads else (), "1")
        python = os.fsdecode(spawn.get_executable())
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        for place in range(count):
            numbers = " ".join(map(str, [place, count, *fds]))
            command = [python, *flags, "-u", "-c", _BOOT, numbers, *map(str, sys.path)]
            keep(self.pids, start, python, command, environment)
            if masks is not None:
                os.sched_setaffinity(self.pids[place], masks[place])

    def end(self) -> None:
        self.drop_lifeline()  # this kills each worker's process group
        _close_all(self._files)
        for pid in self.pids:
            if cause_of_death(pid) is None:  # it may not have come as far as the lifeline
                os.kill(pid, signal.SIGKILL)
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while self.pids:
            if cause_of_death(self.pids[-1]) is None and time.monotonic() < deadline:
                time.sleep(0.001)
                continue
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pids[-1], os.WNOHANG)
            self.pids.pop()

    def drop_lifeline(self) -> None:
        _close_all(self._lifeline)


def cause_of_death(pid: int) -> str | None:
    """None while it runs. The child is not reaped, so its id stays its own."""
    try:
        ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the user's program has reaped it
        return "has ended"
    if ending is None:
        return None
    if ending.si_code == os.CLD_EXITED:
        return f"exited with status {ending.si_status}"
    name = next((known.name for known in signal.Signals if known == ending.si_status), None)
    hint = " (as the kernel does when memory runs out)" if name == "SIGKILL" else ""
    return f"was killed by signal {name or ending.si_status}{hint}"


def _close_all(fds: list[int]) -> None:
    while fds:
        at_once((os.close, fds[-1]), (fds.pop,))


def _drop_lifelines() -> None:
    """A forked child must not keep its parent's workers alive."""
    for children in _all_children:
        children.drop_lifeline()


_all_children: "weakref.WeakSet[Children]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_drop_lifelines)

"""What a worker takes over from the user's process, as under `multiprocessing`'s spawn."""

import contextlib
import multiprocessing
import multiprocessing.context
import os
import sys
from collections.abc import Iterator
from multiprocessing import resource_tracker, spawn
from typing import Any


class Context:
    """The module path, the interpreter's flags and the environment go with the command line."""

    def __init__(self) -> None:
        self.inherited_fds: list[int] = []
        self._main_file = getattr(sys.modules["__main__"], "__file__", None)
        # `spawn.get_preparation_data` would fix the start method of the user's process.
        self._preparation = {
            "sys_argv": list(sys.argv),
            "authkey": bytes(multiprocessing.current_process().authkey),
            "start_method": multiprocessing.get_start_method(allow_none=True),
        }
        self._tracker_fd: int | None = None

    @contextlib.contextmanager
    def passing_files(self) -> Iterator[None]:
        """Let the queues, pipes and shared values that are pickled meanwhile reach the workers."""
        try:
            multiprocessing.context.set_spawning_popen(self)  # type: ignore[arg-type]
            yield
        finally:
            multiprocessing.context.set_spawning_popen(None)
        # With a tracker of its own, a worker would unlink the user's SharedMemory as it ends.
        self._tracker_fd = getattr(resource_tracker._resource_tracker, "_fd", None)
        if self._tracker_fd is not None:
            self.inherited_fds.append(self._tracker_fd)

    def enter(self) -> None:
        """In a worker, before it imports any of the user's modules."""
        spawn.prepare(self._preparation)
        if self._main_file is not None:
            sys.modules["__main__"].__file__ = self._main_file
        if self._tracker_fd is not None:
            resource_tracker._resource_tracker._fd = self._tracker_fd  # type: ignore[attr-defined]

    # These two are what `multiprocessing` asks of whatever is starting a process.
    def duplicate_for_child(self, fd: int) -> int:
        self.inherited_fds.append(fd)
        return fd

    def DupFd(self, fd: int) -> Any:
        return _InheritedFile(fd)


class _InheritedFile:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def detach(self) -> int:
        return os.dup(self._fd)  # each env closes its own

"""One call at a time on a pool, in the process that made it.

A call claims the pool for its thread. An interrupt can skip any line of Python, so C makes the
claim and gives it back: see csrc/python/api.h.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from gymnasium.error import ClosedEnvironmentError

from envscale._native import ffi, lib

_Guarded = TypeVar("_Guarded", bound="Guarded")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_OTHER_THREAD = "another thread is using this pool: give each thread its own"
_CLOSED = "closed"  # a claim that is never given back
_process = [os.getpid()]  # cheaper to read than the system call
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))

_functions: list[Callable[..., Any]] = []
lib.es_add_python_functions(ffi.cast("void *", id(_functions)))
_call_claimed, step_array = _functions


class Guarded:
    """What `guarded` needs of a pool."""

    closed: bool
    # The methods that a signal handler may call while the pool's own thread is in another.
    _safe_when_nested: tuple[str, ...] = ()

    def _start_guard(self) -> None:
        self._owner_pid = os.getpid()
        self._claim: list[int | str | None] = [None]  # the thread that is in a call
        # Waits for the calls that XLA has been given and has not yet made.
        self._wait_for_xla: Callable[[], None] | None = None
        self._closes_after_call = False
        self._is_shut_down = False

    def close(self, **kwargs: Any) -> None:
        """End the workers. From a signal handler, this happens as the interrupted call ends."""
        # A forked child has none of the workers, and must not end its parent's.
        if self._is_shut_down or self._owner_pid != os.getpid():
            return
        if self._claim[0] == threading.get_ident():
            self._closes_after_call = True
            return
        if self._wait_for_xla is not None:
            self._wait_for_xla()
        if self._claim[0] not in (None, _CLOSED):
            raise RuntimeError(_OTHER_THREAD)
        self._claim[0] = _CLOSED
        self.closed = True
        self._shut_down()
        self._is_shut_down = True

    def _shut_down(self) -> None:
        """If this is interrupted, the next `close` calls it again."""
        raise NotImplementedError


def guarded(
    method: Callable[Concatenate[_Guarded, _Arguments], _Result],
) -> Callable[Concatenate[_Guarded, _Arguments], _Result]:
    """Refuse the call after `close`, in a forked child, and beside another call."""

    name = method.__name__.lstrip("_")

    @functools.wraps(method)
    def guarded_call(*args: Any, **kwargs: Any) -> Any:
        pool: Guarded = args[0]
        if pool._owner_pid != _process[0]:
            raise RuntimeError("a pool does not survive fork: make a new one in the child process")
        if pool._wait_for_xla is not None and pool._claim[0] is None:
            pool._wait_for_xla()
        try:
            result = _call_claimed(pool._claim, method, args, kwargs)
        finally:
            if pool._closes_after_call:
                pool.close()
        if result is not NotImplemented:
            return result
        if pool._claim[0] == _CLOSED:
            raise ClosedEnvironmentError(f"{name}: the pool is closed")
        if pool._claim[0] != threading.get_ident():
            raise RuntimeError(_OTHER_THREAD)
        if name in pool._safe_when_nested:
            return method(*args, **kwargs)
        raise RuntimeError(
            f"{name}: the pool is in the middle of another call; in a signal handler, set a flag "
            "and act on it between calls"
        )

    return cast("Callable[Concatenate[_Guarded, _Arguments], _Result]", guarded_call)

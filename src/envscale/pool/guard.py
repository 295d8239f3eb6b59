"""One call at a time on a pool, in the process that made it.

An interrupt can skip the line that ends a call. So a pool's claim only names a call, which counts
as running for as long as it is on some thread's stack.
"""

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from gymnasium.error import ClosedEnvironmentError

_Guarded = TypeVar("_Guarded", bound="Guarded")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_CLAIMING = ("guarded_call", "step")  # NativePool.step makes its claim itself
_process = [os.getpid()]  # cheaper to read than the system call
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


class Guarded:
    """What `guarded` needs of a pool."""

    closed: bool
    # The methods that a signal handler may call while the pool's own thread is in another.
    _safe_when_nested: tuple[str, ...] = ()
    # Waits for the calls that XLA has been given and has not yet made.
    _catch_up: Callable[[], None] | None

    def _start_guard(self) -> None:
        self._owner_pid = os.getpid()
        self._claims: dict[None, object] = {}
        self._catch_up = None
        self._closes_after_call = False
        self._is_shut_down = False

    def close(self, **kwargs: Any) -> None:
        """End the workers. From a signal handler, this happens as the interrupted call ends."""
        # A forked child has none of the workers, and must not end its parent's.
        if self._is_shut_down or self._owner_pid != os.getpid():
            return
        if _is_nested(self._claims.get(None)):
            self._closes_after_call = True
            return
        if self._catch_up is not None:
            self._catch_up()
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
    def guarded_call(
        pool: _Guarded, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        if pool._owner_pid != _process[0]:
            raise RuntimeError("a pool does not survive fork: make a new one in the child process")
        claim = kwargs  # a new object in every call
        while (earlier := pool._claims.setdefault(None, claim)) is not claim:
            if _is_nested(earlier):
                if name in pool._safe_when_nested:
                    return method(pool, *args, **kwargs)
                raise RuntimeError(
                    f"{name}: the pool is in the middle of another call; in a signal "
                    "handler, set a flag and act on it between calls"
                )
            if pool._claims.get(None) is earlier:
                pool._claims.clear()
        try:
            if pool.closed:
                raise ClosedEnvironmentError(f"{name}: the pool is closed")
            if pool._catch_up is not None:
                pool._catch_up()
            return method(pool, *args, **kwargs)
        finally:
            pool._claims.clear()
            if pool._closes_after_call:
                pool.close()

    return cast("Callable[Concatenate[_Guarded, _Arguments], _Result]", guarded_call)


def _is_nested(claim: object) -> bool:
    """Whether this thread is inside the call with this claim. Raises if another thread is."""
    if claim is None:
        return False
    if _holds(sys._getframe(), claim):
        return True
    if any(_holds(frame, claim) for frame in sys._current_frames().values()):
        raise RuntimeError("another thread is using this pool: give each thread its own")
    return False


def _holds(frame: FrameType | None, claim: object) -> bool:
    while frame is not None:
        if frame.f_code.co_name in _CLAIMING and frame.f_locals.get("claim") is claim:
            return True
        frame = frame.f_back
    return False

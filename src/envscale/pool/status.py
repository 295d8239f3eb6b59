"""The C pool's statuses as exceptions."""

from collections.abc import Callable

from gymnasium.error import (
    AlreadyPendingCallError,
    ClosedEnvironmentError,
    NoAsyncCallError,
    ResetNeeded,
)

from envscale._native import ffi, lib

_EXCEPTIONS: dict[int, Callable[[str], Exception]] = {
    lib.ES_BAD_ARGUMENT: ValueError,
    lib.ES_BAD_ACTION: ValueError,
    lib.ES_COMMIT_REFUSED: ValueError,
    lib.ES_NEEDS_RESET: ResetNeeded,
    lib.ES_STILL_PENDING: lambda message: AlreadyPendingCallError(message, "recv"),
    lib.ES_TOO_FEW_PENDING: lambda message: NoAsyncCallError(message, "send"),
    lib.ES_CLOSED: ClosedEnvironmentError,
    lib.ES_NO_MEMORY: MemoryError,
    lib.ES_NO_THREADS: lambda message: OSError(ffi.errno, message),
}


def last_error() -> str:
    message: bytes = ffi.string(lib.es_pool_error())
    return message.decode(errors="replace")


def check(status: int) -> None:
    """Raise unless the call happened."""
    if status > lib.ES_ENV_FAILED:
        raise _EXCEPTIONS.get(status, RuntimeError)(last_error())

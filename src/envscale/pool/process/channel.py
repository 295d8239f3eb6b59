"""The kinds of message that the caller and its workers exchange. csrc/ipc carries them."""

from typing import Any

from envscale._native import ffi, lib

# A request is the pickled name of a `Shard` method and its arguments. The usual step needs no
# pickle: its kind is the code of the actions' dtype letter, and its body is their bytes.
REQUEST, ANSWER, RAISED, RESULTS = range(4)
NO_ROOM = "there is no room for a message to or from a worker: raise `ulimit -v` and `ulimit -f`"


def open_channel(fd: int, workers: int) -> Any:
    """An `es_channel *`, which is unmapped with its last reference."""
    channel = ffi.gc(ffi.new("es_channel *"), lib.es_channel_close)
    if not lib.es_channel_open(channel, fd, workers):
        raise MemoryError(NO_ROOM)
    return channel


def body_of(message: Any) -> bytearray:
    if message.kind == lib.ES_NO_ROOM:
        raise MemoryError(NO_ROOM)
    return bytearray(ffi.buffer(message.body, message.size))

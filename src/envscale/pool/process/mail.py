"""The kinds of letter that the caller and its workers exchange. csrc/mail carries them."""

from typing import Any

from envscale._native import ffi, lib

# A request is the pickled name of a `Shard` method and its arguments. The usual step needs no
# pickle: its kind is the code of the actions' dtype letter, and its body is their bytes.
REQUEST, ANSWER, RAISED, RESULTS = range(4)
NO_ROOM = "there is no room for a message to or from a worker: raise `ulimit -v` and `ulimit -f`"


def open_mail(fd: int, workers: int) -> Any:
    """An `es_mail *`, which is unmapped with its last reference."""
    mail = ffi.gc(ffi.new("es_mail *"), lib.es_mail_close)
    if not lib.es_mail_open(mail, fd, workers):
        raise MemoryError(NO_ROOM)
    return mail


def body_of(letter: Any) -> bytearray:
    if letter.kind == lib.ES_NO_ROOM:
        raise MemoryError(NO_ROOM)
    return bytearray(ffi.buffer(letter.body, letter.size))

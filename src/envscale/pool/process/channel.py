"""Messages of any size over a packet socket.

A packet is sent whole or not at all, so a Ctrl-C can lose a message but never garble the next.
"""

import socket
import struct
from collections.abc import Iterator
from enum import IntEnum

_PACKET_SIZE = 1 << 16
_HEADER = struct.Struct("<qBB")  # ticket, kind, and the flags below
_ROOM = _PACKET_SIZE - _HEADER.size
_FIRST, _LAST = 1, 2


class Kind(IntEnum):
    REQUEST = 0
    ANSWER = 1
    RAISED = 2
    RESULTS = 3  # of an asynchronous request, which may have several


# A reply's ticket is that of the last request which the worker has finished.
Message = tuple[int, int, bytes]


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def packets(ticket: int, kind: Kind, body: bytes) -> Iterator[bytes]:
    for start in range(0, len(body), _ROOM):
        flags = (_FIRST if start == 0 else 0) | (_LAST if start + _ROOM >= len(body) else 0)
        yield _HEADER.pack(ticket, kind, flags) + body[start : start + _ROOM]


class Reader:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._parts: list[bytes] = []

    def read(self) -> Message | None:
        """Take one packet, and return the message if that completes it."""
        packet = self._connection.recv(_PACKET_SIZE)
        if not packet:
            raise ConnectionResetError
        ticket, kind, flags = _HEADER.unpack_from(packet)
        if flags & _FIRST:
            self._parts = []
        self._parts.append(packet[_HEADER.size :])
        if not flags & _LAST:
            return None
        parts, self._parts = self._parts, []
        return ticket, kind, b"".join(parts)

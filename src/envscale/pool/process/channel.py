"""Messages of any size over a packet socket.

A packet is sent whole or not at all, so a Ctrl-C can lose a message but never garble the next.
"""

import socket
import struct

_PACKET_SIZE = 1 << 16
_HEADER = struct.Struct("<qBB")  # ticket, kind, and the flags below
_ROOM = _PACKET_SIZE - _HEADER.size
_FIRST, _LAST, _WHOLE = 1, 2, 3

# Kinds of message. An asynchronous request may have several RESULTS. A PLAIN_STEP is the usual
# request without its pickle: the letter of the actions' dtype, then their bytes.
REQUEST, PLAIN_STEP, ANSWER, RAISED, RESULTS = range(5)

# A reply's ticket is that of the last request which the worker has finished.
Message = tuple[int, int, bytes]


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def packets(ticket: int, kind: int, body: bytes) -> list[bytes]:
    if len(body) <= _ROOM:
        return [_HEADER.pack(ticket, kind, _WHOLE) + body]
    starts = range(0, len(body), _ROOM)
    flags = [_FIRST, *[0] * (len(starts) - 2), _LAST]
    return [
        _HEADER.pack(ticket, kind, flag) + body[start : start + _ROOM]
        for start, flag in zip(starts, flags, strict=True)
    ]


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
        if flags == _WHOLE:
            return ticket, kind, packet[_HEADER.size :]
        if flags == _FIRST:
            self._parts = []
        self._parts.append(packet[_HEADER.size :])
        if flags != _LAST:
            return None
        parts, self._parts = self._parts, []
        return ticket, kind, b"".join(parts)

"""A worker process: it answers requests in order, until told to close."""

import contextlib
import faulthandler
import fcntl
import os
import pickle
import select
import signal
import socket
import sys
import time
import traceback
from typing import Any

from envscale.pool.process.channel import Kind, Reader, packets
from envscale.pool.process.pickling import dump_for_parent
from envscale.pool.process.results import Results
from envscale.pool.process.shard import Shard, explain

# The next request usually follows within this time, and waking a sleeper costs the sender dearly.
_SPIN_SECONDS = float(os.environ.get("SPIN", 200e-6))


def main(connection_fd: int, memory_fd: int, lifeline_fd: int) -> None:
    for fd in (connection_fd, memory_fd, lifeline_fd):
        os.set_inheritable(fd, False)
    _die_with_parent(lifeline_fd)
    if sys.stderr is not None:
        faulthandler.enable()
    shard = Shard(memory_fd)
    with socket.socket(fileno=connection_fd) as connection, contextlib.suppress(ConnectionError):
        _Server(connection, shard).run()
    shard.close()


def _die_with_parent(lifeline_fd: int) -> None:
    """Have the kernel kill this process group when the pipe's other end closes.

    That reaches an env stuck in C and the programs that it started. PR_SET_PDEATHSIG would not do:
    it fires as soon as the thread that made the pool ends.
    """
    own = os.open(f"/proc/self/fd/{lifeline_fd}", os.O_RDONLY | os.O_NONBLOCK)
    os.close(lifeline_fd)
    fcntl.fcntl(own, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(own, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(own, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    with contextlib.suppress(BlockingIOError):
        os.read(own, 1)
        sys.exit()  # the parent had died already


class _Server:
    def __init__(self, connection: socket.socket, shard: Shard) -> None:
        connection.setblocking(True)
        self._connection = connection
        self._shard = shard
        self._reader = Reader(connection)
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    def run(self) -> None:
        while True:
            ticket, name, arguments = self._next_request()
            if name == "close":
                return
            try:
                self._answer(ticket, name, arguments)
            except Exception as error:
                self._send(ticket, Kind.RAISED, _dump_error(error))

    def _next_request(self) -> tuple[int, str, tuple[Any, ...]]:
        give_up = time.monotonic() + _SPIN_SECONDS
        while not self._poller.poll(0) and time.monotonic() < give_up:
            os.sched_yield()  # the user's process may need this very CPU
        while (message := self._reader.read()) is None:
            pass
        name, arguments = pickle.loads(message[2])
        return message[0], name, arguments

    def _answer(self, ticket: int, name: str, arguments: tuple[Any, ...]) -> None:
        if name.startswith("async_"):
            self._answer_in_parts(ticket, name, arguments)
            return
        answer = getattr(self._shard, name)(*arguments)
        dump = _dump_results if isinstance(answer, Results) else dump_for_parent
        self._send(ticket, Kind.ANSWER, dump(answer))

    def _answer_in_parts(self, ticket: int, name: str, arguments: tuple[Any, ...]) -> None:
        try:
            parts = getattr(self._shard, name)(*arguments)
        except Exception as error:  # nobody waits for an answer, so it must reach `recv`
            ids = arguments[0]
            parts = [(Results(ids, [], [], dict.fromkeys(ids, explain(error))), True)]
        for results, is_last in parts:
            self._send(ticket if is_last else ticket - 1, Kind.RESULTS, _dump_results(results))

    def _send(self, ticket: int, kind: Kind, body: bytes) -> None:
        for packet in packets(ticket, kind, body):
            self._connection.send(packet)


def _dump_results(results: Results) -> bytes:
    try:
        return dump_for_parent(tuple(results))
    except Exception as error:
        failure = f"an info or observation cannot be pickled: {explain(error)}"
        failures = dict.fromkeys(results.ids, failure) | results.failures
        return dump_for_parent((results.ids, [], [], failures))


def _dump_error(error: Exception) -> bytes:
    """The error itself where it survives pickling, and its text in any case."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        itself = dump_for_parent(error)
    except Exception:
        itself = b""
    return dump_for_parent((itself, f"{type(error).__name__}: {error}", trace))

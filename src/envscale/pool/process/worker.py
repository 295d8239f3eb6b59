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

from envscale.pool.process.channel import ANSWER, PLAIN_STEP, RAISED, RESULTS, Reader, packets
from envscale.pool.process.pickling import dump_for_parent
from envscale.pool.process.results import Results
from envscale.pool.process.shard import Shard, explain

_SPIN_SECONDS = 0.0005
_SLEEPS_AFTER_LOST_SPIN = 16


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
        self._sleeps_due = 0

    def run(self) -> None:
        while True:
            self._spin()
            if (message := self._reader.read()) is None:
                continue
            ticket, kind, body = message
            name, arguments = ("step", (body,)) if kind == PLAIN_STEP else pickle.loads(body)
            if name == "close":
                return
            try:
                if name.startswith("async_"):
                    self._answer_in_parts(ticket, name, arguments)
                else:
                    self._send(ticket, ANSWER, _dump_answer(getattr(self._shard, name)(*arguments)))
            except Exception as error:
                self._send(ticket, RAISED, _dump_error(error))

    def _spin(self) -> None:
        """Stay awake while requests follow each other closely: an idle CPU is slow to wake.

        It yields, as the user's process may need this CPU. Where that gives the CPU away for
        long, or the request is late, it is better to sleep for the next few.
        """
        if self._sleeps_due:
            self._sleeps_due -= 1
            return
        end = time.monotonic() + _SPIN_SECONDS
        while not self._poller.poll(0):
            os.sched_yield()
            if time.monotonic() > end:
                self._sleeps_due = _SLEEPS_AFTER_LOST_SPIN
                return

    def _answer_in_parts(self, ticket: int, name: str, arguments: tuple[Any, ...]) -> None:
        try:
            parts = getattr(self._shard, name)(*arguments)
        except Exception as error:  # nobody waits for an answer, so it must reach `recv`
            ids = arguments[0]
            parts = [(Results(ids, [], [], dict.fromkeys(ids, explain(error))), True)]
        for results, is_last in parts:
            self._send(ticket if is_last else ticket - 1, RESULTS, _dump_results(results))

    def _send(self, ticket: int, kind: int, body: bytes) -> None:
        for packet in packets(ticket, kind, body):
            self._connection.send(packet)


def _dump_answer(answer: Any) -> bytes:
    if answer is None:
        return b""
    return _dump_results(answer) if isinstance(answer, Results) else dump_for_parent(answer)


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

"""The worker processes of one pool: starting them, talking to them, and ending them."""

import contextlib
import ctypes
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from numpy.typing import NDArray

from envscale.errors import EnvError
from envscale.pool.ledger import name_envs
from envscale.pool.process.channel import (
    PLAIN_STEP,
    RAISED,
    REQUEST,
    RESULTS,
    Message,
    Reader,
    packets,
    socket_pair,
)
from envscale.pool.process.results import Results
from envscale.system.math_threads import MATH_THREAD_VARIABLES

# Not multiprocessing: fork is unsafe beside PyTorch's and JAX's threads, and spawn runs the main
# script again.
_BOOT = """import sys  # envscale worker
fds, sys.path[:], sys.argv[1:] = sys.argv[1:4], sys.argv[4:], []
from envscale.pool.process.worker import main
main(*map(int, fds))"""
_NO_REPLY = (0, REQUEST, b"")
_NO_SIGPIPE = int(socket.MSG_NOSIGNAL)
_current_cpu = ctypes.CDLL(None).sched_getcpu
_CHECK_ALIVE_MS = 250
_SECONDS_TO_FINISH_STEP = 1.0
_SECONDS_TO_CLOSE_ENVS = 10.0


class Worker:
    def __init__(
        self, ids: range, memory_fd: int, lifeline_fd: int, environment: Mapping[str, str]
    ) -> None:
        self.ids = ids
        self.rows = slice(ids.start, ids.stop)
        self.sent = 0
        self.answered = 0
        self.reply: Message = _NO_REPLY
        self.connection, theirs = socket_pair()
        self.connection.setblocking(False)
        self.reader = Reader(self.connection)
        self.poller = select.poll()
        self.poller.register(self.connection, select.POLLIN)
        with theirs:
            fds = (theirs.fileno(), memory_fd, lifeline_fd)
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, *map(str, fds), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=fds,
                env=environment,
                process_group=0,  # a terminal's Ctrl-C is for the user's process alone
            )

    def cause_of_death(self) -> str:
        try:
            status = self.process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            return "closed its connection to the pool"
        if status >= 0:
            return f"exited with status {status}"
        name = next((known.name for known in signal.Signals if known == -status), -status)
        hint = " (as the kernel does when memory runs out)" if name == "SIGKILL" else ""
        return f"was killed by signal {name}{hint}"


Request = tuple[Worker, tuple[Any, ...]]


class Crew:
    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.finished: deque[Results] = deque()  # of asynchronous requests, oldest first
        # Nameless, so the kernel frees it with its last user however that ends.
        self.memory_fd = os.memfd_create("envscale")
        self._lifeline: list[int] = list(os.pipe())
        self._owner_pid = os.getpid()
        self._by_fd: dict[int, Worker] = {}
        self._order_on_cpu: dict[int, list[Worker]] = {}
        self._poller = select.poll()
        self._death: tuple[str, range] | None = None
        self._interrupted = False
        _crews.add(self)

    def start(self, shares: Iterable[range], cpus: Sequence[int] | None, cap_threads: bool) -> None:
        environment = os.environ | dict.fromkeys(MATH_THREAD_VARIABLES if cap_threads else (), "1")
        for place, ids in enumerate(shares):
            worker = Worker(ids, self.memory_fd, self._lifeline[0], environment)
            self.workers.append(worker)
            self._by_fd[worker.connection.fileno()] = worker
            self._poller.register(worker.connection, select.POLLIN)
            if cpus is not None:
                os.sched_setaffinity(worker.process.pid, [cpus[place]])
        # A worker on the caller's own CPU comes last: once woken it may take the CPU over.
        for cpu, neighbour in zip(cpus or (), self.workers, strict=False):
            self._order_on_cpu[cpu] = sorted(self.workers, key=lambda other: other is neighbour)

    def post_all(self, name: str, requests: Sequence[Request]) -> None:
        """Have each worker run the `Shard` method `name` with its arguments."""
        self.check_alive()
        arguments_of = dict(requests)
        for worker in self._posting_order():
            if worker in arguments_of:
                body = pickle.dumps((name, arguments_of[worker]), pickle.HIGHEST_PROTOCOL)
                self._post(worker, REQUEST, body)

    def ask(self, name: str, requests: Sequence[Request]) -> list[Any]:
        """Post each request, and return the answers in the same order."""
        self.post_all(name, requests)
        return [self._await_answer(worker) for worker, _ in requests]

    def step_plainly(self, actions: NDArray[Any]) -> list[Any]:
        """Step every env with one array of numbers, and return the answers that are not empty.

        Every worker waits while this runs, so it does the least that it can.
        """
        letter = actions.dtype.char.encode()
        for worker in self._posting_order():
            self._post(worker, PLAIN_STEP, letter + actions[worker.rows].tobytes())
        # The last to start tends to end last. Waking for each of the others would only delay it.
        if worker.answered != worker.sent:
            worker.poller.poll(_CHECK_ALIVE_MS)
        answers = []
        for worker in self.workers:
            while worker.answered != worker.sent:
                self._listen()
            if worker.reply[2]:
                answers.append(self._await_answer(worker))
        return answers

    def wait_for_more(self) -> bool:
        """Wait for a worker to say something; False if none has anything left to say."""
        if self._interrupted:  # a request or a reply may have been lost
            self.post_all("ping", [(worker, ()) for worker in self.workers])
            self._interrupted = False
        if all(worker.answered == worker.sent for worker in self.workers):
            return False
        self._listen()
        return True

    def check_alive(self) -> None:
        if self._death is not None:
            raise EnvError(*self._death)

    def stop(self) -> None:
        """Let the workers close their envs, within limits, then kill whatever is left."""
        if os.getpid() != self._owner_pid or not self._lifeline:
            return
        try:
            self._close_envs()
        finally:
            self.drop_lifeline()  # this kills each worker's process group
            os.close(self.memory_fd)
            for worker in self.workers:
                worker.process.kill()
                worker.connection.close()
            for worker in self.workers:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.process.wait(timeout=5)

    def drop_lifeline(self) -> None:
        while self._lifeline:
            os.close(self._lifeline.pop())

    def _close_envs(self) -> None:
        request = packets(0, REQUEST, pickle.dumps(("close", ())))[0]
        for worker in self.workers:
            with contextlib.suppress(OSError):
                worker.connection.send(request, _NO_SIGPIPE)
        start = time.monotonic()
        while running := [worker for worker in self.workers if worker.process.poll() is None]:
            closing = any(worker.answered == worker.sent for worker in running)
            limit = _SECONDS_TO_CLOSE_ENVS if closing else _SECONDS_TO_FINISH_STEP
            if time.monotonic() - start > limit:
                return
            for worker in running:
                with contextlib.suppress(OSError):
                    while True:
                        if message := worker.reader.read():
                            worker.answered = message[0]
            time.sleep(0.002)

    def _posting_order(self) -> list[Worker]:
        orders = self._order_on_cpu
        return orders.get(_current_cpu(), self.workers) if orders else self.workers

    def _post(self, worker: Worker, kind: int, body: bytes) -> None:
        try:
            worker.sent += 1
            for packet in packets(worker.sent, kind, body):
                try:
                    worker.connection.send(packet, _NO_SIGPIPE)
                except (BlockingIOError, ConnectionError):
                    self._insist(worker, packet)
        except BaseException:
            self._interrupted = True
            raise

    def _insist(self, worker: Worker, packet: bytes) -> None:
        while True:
            try:
                worker.connection.send(packet, _NO_SIGPIPE)
            except BlockingIOError:  # it may be stuck on sending to us in turn
                self._poller.modify(worker.connection, select.POLLIN | select.POLLOUT)
                try:
                    self._listen()
                finally:
                    self._poller.modify(worker.connection, select.POLLIN)
            except ConnectionError:
                self._mourn(worker)
            else:
                return

    def _await_answer(self, worker: Worker) -> Any:
        while worker.answered != worker.sent:
            self._listen()
        _, kind, body = worker.reply
        worker.reply = _NO_REPLY
        if kind == RAISED:
            raise _remote_error(worker, *pickle.loads(body))
        return pickle.loads(body) if body else None

    def _listen(self) -> None:
        events = self._poller.poll(_CHECK_ALIVE_MS)
        try:
            for fd, event in events:
                if event != select.POLLOUT:
                    self._read(self._by_fd[fd])
        except BaseException:
            self._interrupted = True
            raise
        if not events:  # a process forked by an env keeps a dead worker's socket open
            for worker in self.workers:
                if worker.process.poll() is not None:
                    self._mourn(worker)

    def _read(self, worker: Worker) -> None:
        try:
            message = worker.reader.read()
        except ConnectionError:
            self._mourn(worker)
        if message is None:
            return
        if message[1] == RESULTS:
            self.finished.append(Results(*pickle.loads(message[2])))
        else:
            worker.reply = message
        worker.answered = message[0]

    def _mourn(self, worker: Worker) -> NoReturn:
        self._death = (
            f"the worker process of {name_envs(list(worker.ids))} {worker.cause_of_death()}; "
            "close this pool and make a new one",
            worker.ids,
        )
        raise EnvError(*self._death) from None


def _remote_error(worker: Worker, pickled: bytes, summary: str, trace: str) -> Exception:
    error: Exception
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = EnvError(summary, worker.ids)
    error.add_note(f"In the worker process of {name_envs(list(worker.ids))}:\n{trace}")
    return error


def _drop_lifelines() -> None:
    """A forked child must not keep its parent's workers alive."""
    for crew in _crews:
        crew.drop_lifeline()


_crews: "weakref.WeakSet[Crew]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_drop_lifelines)

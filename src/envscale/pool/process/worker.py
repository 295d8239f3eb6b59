"""A worker process: it answers requests in order, until told to close."""

import contextlib
import faulthandler
import fcntl
import os
import pickle
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from envscale._native import lib
from envscale.pool.process.channel import (
    ANSWER,
    NO_ROOM,
    RAISED,
    REQUEST,
    RESULTS,
    body_of,
    open_channel,
)
from envscale.pool.process.pickling import dump_for_parent
from envscale.pool.process.results import Results
from envscale.pool.process.shard import Shard, explain


def main(
    place: int, workers: int, channel_fd: int, results_fd: int, lifeline_fd: int, *inherited: int
) -> None:
    _keep_only({channel_fd, results_fd, lifeline_fd, *inherited})
    _die_with_parent(lifeline_fd)
    # A scheduler may send SIGTERM to every process, and the user's may need its envs to save.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    if sys.stderr is not None:
        faulthandler.enable()
    shard = Shard(results_fd)
    _serve(open_channel(channel_fd, workers), place, shard)
    shard.close()


def _keep_only(wanted: set[int]) -> None:
    """Close the parent's other files, and keep these from programs that an env starts."""
    for fd in [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]:
        with contextlib.suppress(OSError):  # that of the listing itself
            if fd in wanted:
                os.set_inheritable(fd, False)
            elif fd > 2 and os.get_inheritable(fd):
                os.close(fd)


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


def _serve(channel: Any, place: int, shard: Shard) -> None:
    def send(queue: int, kind: int, body: bytes) -> None:
        if not lib.es_channel_reply(channel, place, queue, kind, body, len(body)):
            raise MemoryError(NO_ROOM)

    while True:
        message = lib.es_channel_await_request(channel, place)
        if (kind := message.kind) == lib.ES_NO_MESSAGE:
            continue
        body = body_of(message)
        lib.es_channel_take(channel, place, lib.ES_REQUESTS)
        name, arguments = pickle.loads(body) if kind == REQUEST else ("step", (body, chr(kind)))
        if name == "close":
            return
        if name.startswith("async_"):
            for results in _parts(shard, name, arguments):
                send(lib.ES_RESULTS, RESULTS, _dump_results(results))
            continue
        try:
            answer = getattr(shard, name)(*arguments)
            send(lib.ES_ANSWERS, ANSWER, b"" if answer is None else _dump_answer(answer))
        except Exception as error:
            send(lib.ES_ANSWERS, RAISED, _dump_error(error))


def _parts(shard: Shard, name: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(shard, name)(*arguments)
    except Exception as error:  # nobody waits for an answer, so it must reach `recv`
        ids = arguments[0]
        return [Results(ids, [], [], dict.fromkeys(ids, explain(error)))]


def _dump_answer(answer: Any) -> bytes:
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

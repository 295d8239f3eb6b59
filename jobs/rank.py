"""The measuring process: the rank's side of `protocol`."""

import contextlib
import faulthandler
import os
import select
import signal
import sys
import threading
import traceback
from typing import NoReturn

from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods import METHODS
from envscale.jobs.methods.frameworks import isolation
from envscale.jobs.protocol import Failure, Message, Prepare, Ready, Turn, decode, encode
from envscale.jobs.timing.measure import Measurement
from envscale.study.sample import RankSample
from envscale.study.spec import RankSpec
from envscale.system.proc import process_tree

_CLOSE_SECONDS = 10.0


class _Channel:
    """Takes stdin and stdout for itself, so that an env can neither read nor garble them."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._answered = False
        self._null = os.open(os.devnull, os.O_RDWR)
        os.dup2(self._null, 0)
        os.dup2(2, 1)
        # A forked worker that kept them open would hide this process's death from the launcher.
        os.register_at_fork(after_in_child=self._disown)

    def send(self, message: Message) -> None:
        self._answered = isinstance(message, RankSample)
        self._output.write(encode(message))
        self._output.flush()

    def receive(self) -> Message:
        return decode(self._input.readline() or _end(1))

    def end_when_closed(self) -> None:
        hang_up = select.poll()
        hang_up.register(self._input, select.POLLHUP)
        hang_up.poll()
        if not self._answered:
            _end(1)

    def _disown(self) -> None:
        for stream in (self._input, self._output):
            os.dup2(self._null, stream.fileno(), inheritable=False)


def main() -> NoReturn:
    faulthandler.enable()
    os.environ.setdefault("MUJOCO_GL", "disable")  # nothing renders, and nodes have no display
    channel, pid = _Channel(), os.getpid()
    try:
        _serve(channel)
    except BaseException as error:  # an env may call sys.exit
        if os.getpid() != pid:
            raise
        isolation.remove_private_homes()  # the launcher ends this process once it has the answer
        with contextlib.suppress(BrokenPipeError):
            channel.send(_failure(error))
        _end(1)
    _end(0)


def _serve(channel: _Channel) -> None:
    rank = channel.receive()
    assert isinstance(rank, RankSpec)
    method = METHODS[rank.cell.method.name]
    if reason := method.refusal(rank.cell):
        raise UnavailableError(reason)
    try:
        measurement = Measurement(rank)
    except ModuleNotFoundError as error:
        if error.name in method.packages(rank.cell.env):
            raise UnavailableError(method.missing(error.name, rank.cell.method)) from error
        raise
    channel.send(Ready(os.getpid()))
    threading.Thread(target=channel.end_when_closed, daemon=True).start()
    order = channel.receive()
    assert isinstance(order, Prepare)
    channel.send(measurement.prepare(order))
    while isinstance(order := channel.receive(), Turn):
        channel.send(measurement.take(order))
    if measurement.has_counted:
        channel.send(measurement.sample())
    # The sample stands whatever happens now, and some peers hang or raise in close().
    threading.Timer(_CLOSE_SECONDS, _end, [0]).start()
    with contextlib.suppress(Exception):
        measurement.stepper.close()


def _failure(error: BaseException) -> Failure:
    text = " ".join(str(error).split())[:500]
    if isinstance(error, UnavailableError):
        return Failure("unavailable", text)
    trace = "".join(traceback.format_exception(error))[-20_000:]
    return Failure("failed", f"{type(error).__name__}: {text}", trace)


def _end(status: int) -> NoReturn:
    """Wait for no library's exit handlers. The launcher kills the children that ignore this."""
    for pid in process_tree()[1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    isolation.remove_private_homes()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)

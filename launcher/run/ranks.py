"""Talk to a cell's ranks without ever blocking on one of them."""

import contextlib
import os
import selectors
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import TimeoutExpired
from typing import IO, TypeVar

from envscale.jobs import protocol
from envscale.launcher.run.processes import INTERRUPTIONS, Interrupted, Process, describe_exit
from envscale.study.folder import LOG_TAIL_BYTES, open_log

_Expected = TypeVar("_Expected", bound=protocol.Message)

_MAX_LOG_FILE_BYTES = 10 << 20  # an env may print at every step
_MAX_MESSAGE_BYTES = 64 << 20
_TICK_SECONDS = 1.0


class RankError(Exception):
    """A rank failed, crashed or hung."""

    def __init__(self, failure: protocol.Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


class Rank:
    """The launcher's end of one rank's pipes."""

    def __init__(self, process: Process, name: str, log_file: Path | None = None) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process, self.name = process, name
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._unsent, self._received, self._log = b"", bytearray(), b""
        self._log_file, self._logged = log_file, 0
        self._open = {self._stdout, self._stderr}
        for pipe in (self._stdin, *self._open):
            os.set_blocking(pipe.fileno(), False)

    @property
    def log(self) -> str:
        """The end of what it printed."""
        return self._log.decode(errors="replace")

    @property
    def ended(self) -> bool:
        # The pipes close with the keeper, a moment before its exit status is there.
        with contextlib.suppress(TimeoutExpired):
            self.process.wait(0 if self._open else _TICK_SECONDS)
        return self.process.returncode is not None

    def send(self, message: protocol.Message) -> None:
        self._unsent += protocol.encode(message)
        self.transfer()

    def watch(self, selector: selectors.BaseSelector) -> None:
        for pipe in self._open:
            selector.register(pipe, selectors.EVENT_READ)
        if self._unsent:
            selector.register(self._stdin, selectors.EVENT_WRITE)

    def transfer(self) -> None:
        """Move whatever can be moved now."""
        try:
            if self._unsent:
                self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = b""
        self._received += self._read(self._stdout)
        self._keep(self._read(self._stderr))

    def take(self, kind: type[_Expected], stage: str) -> _Expected | None:
        """Its next message, or None if that may still come."""
        ended = self.ended
        if ended:
            self.transfer()
        message = self._next_message()
        if message is None:
            if ended:
                raise self._death(stage)
            return None
        if isinstance(message, protocol.Failure):
            log = "\n".join(filter(None, (self.log, message.traceback)))
            raise RankError(protocol.Failure(message.status, message.reason, log))
        if not isinstance(message, kind):
            raise self.error(f"sent {type(message).__name__} where {kind.__name__} was due")
        return message

    def error(self, what: str) -> RankError:
        return RankError(protocol.Failure("failed", f"{self.name} {what}", self.log))

    def _next_message(self) -> protocol.Message | None:
        while b"\n" in self._received or len(self._received) > _MAX_MESSAGE_BYTES:
            line, _, self._received = self._received.partition(b"\n")
            try:
                return protocol.decode(bytes(line))
            except ValueError:  # a wrapper script or a site's start-up hook printed it
                self._keep(bytes(line) + b"\n")
        return None

    def _keep(self, output: bytes) -> None:
        self._log = (self._log + output)[-LOG_TAIL_BYTES:]
        if output and self._log_file and self._logged < _MAX_LOG_FILE_BYTES:
            append = self._logged > 0
            self._logged += len(output)
            cut = b"\n[envscale keeps no more]\n" if self._logged >= _MAX_LOG_FILE_BYTES else b""
            # The measurement matters more than its log.
            with contextlib.suppress(OSError), open_log(self._log_file, append) as file:
                file.write(output + cut)

    def _death(self, stage: str) -> BaseException:
        exit_code = self.process.returncode
        for number in INTERRUPTIONS:
            if exit_code in (-number, 128 + number):  # the second is a wrapper script's way
                return Interrupted(number)
        last_line = self.log.strip().rpartition("\n")[2][:200]
        last_words = f": {last_line}" if last_line and exit_code >= 0 else ""
        return self.error(f"{describe_exit(exit_code)} {stage}{last_words}")

    def _read(self, pipe: IO[bytes]) -> bytes:
        chunk: bytes | None = pipe.read(1 << 20) if pipe in self._open else None
        if chunk == b"":
            self._open.remove(pipe)
        return chunk or b""


def gather(
    ranks: Sequence[Rank], kind: type[_Expected], stage: str, timeout: float
) -> list[_Expected]:
    """One message from each rank. The first failure ends the wait."""
    messages: dict[Rank, _Expected] = {}

    def all_answered() -> bool:
        for rank in ranks:
            if rank not in messages and (message := rank.take(kind, stage)) is not None:
                messages[rank] = message
        return len(messages) == len(ranks)

    if not wait_until(all_answered, ranks, timeout):
        late = next(rank for rank in ranks if rank not in messages)
        raise late.error(f"hung {stage}: no answer in {timeout:.4g} s")
    return [messages[rank] for rank in ranks]


def wait_until(done: Callable[[], bool], ranks: Sequence[Rank], timeout: float) -> bool:
    """Keep the pipes flowing until `done()`; False if the time runs out first."""
    while not done():
        if timeout <= 0:
            return False
        began = time.monotonic()
        with selectors.DefaultSelector() as selector:
            for rank in ranks:
                rank.watch(selector)
            selector.select(min(timeout, _TICK_SECONDS))
        for rank in ranks:
            rank.transfer()
        # Time spent suspended, by Ctrl-Z or by Slurm, is not the ranks' doing.
        timeout -= min(time.monotonic() - began, 2 * _TICK_SECONDS)
    return True

"""One process of a cell, as the launcher sees it. No call here ever blocks on the process."""

import contextlib
import dataclasses
import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from envscale.jobs import protocol
from envscale.launcher.run.binding import Binding
from envscale.launcher.run.mismatches import find_mismatches
from envscale.launcher.run.processes import INTERRUPTIONS, Interrupted, ProcessSet, describe_exit
from envscale.study.folder import log_tail, open_log
from envscale.study.result import Status
from envscale.study.sample import RankSample
from envscale.study.spec import RankSpec
from envscale.system.files import writing

_Answer = TypeVar("_Answer", bound=protocol.Message)

_MAX_MESSAGE_BYTES = 64 << 20
_TICK_SECONDS = 1.0


@dataclass
class RankError(Exception):
    """A rank failed, crashed or hung."""

    reason: str
    log: Path | None = None
    traceback: str = ""
    status: Status = "failed"
    exit_status: int | None = None

    def __str__(self) -> str:
        return self.reason


class Rank:
    """It runs under its binding, and what it prints goes straight to its log."""

    def __init__(self, spec: RankSpec, binding: Binding, number: int, log: Path) -> None:
        """`number` counts across the cell's nodes."""
        self.spec, self.binding, self.number, self.log = spec, binding, number, log
        self.name = f"rank {number}"
        self._unsent, self._received = b"", bytearray()
        self._answer: protocol.Message | None = None

    def start(
        self,
        processes: ProcessSet,
        command: Sequence[str],
        environment: Mapping[str, str],
        speaks_protocol: bool,
    ) -> None:
        with writing(self.log):
            self.log.unlink(missing_ok=True)
            log = open_log(self.log)
        with log:
            stdin = subprocess.PIPE if speaks_protocol else subprocess.DEVNULL
            stdout = subprocess.PIPE if speaks_protocol else log.fileno()
            self.process = processes.start(
                command, self.binding, environment, stdin, stdout, errors=log.fileno()
            )
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            os.set_blocking(pipe.fileno(), False)

    def error(self, what: str, exit_status: int | None = None) -> RankError:
        return RankError(f"{self.name} {what}", self.log, exit_status=exit_status)

    def last_output(self) -> str:
        """To end a reason with; empty if it has printed nothing."""
        last_line = "".join(log_tail(self.log).strip().splitlines()[-1:])
        printable = "".join(filter(str.isprintable, last_line))
        return f"; its last output: {printable[-200:]}" if printable else ""

    def checked(self, sample: RankSample) -> RankSample:
        """With its plan, and each way in which the observed placement differs from that."""
        found = find_mismatches(self.spec.placement, sample.observed)
        mismatches = (*sample.observed.mismatches, *(f"rank {self.number}: {m}" for m in found))
        observed = dataclasses.replace(sample.observed, mismatches=mismatches)
        return dataclasses.replace(sample, planned=self.spec.placement, observed=observed)

    def send(self, message: protocol.Message) -> None:
        self._answer = None
        self._unsent += protocol.encode(message)
        self.transfer()

    def answer(self, kind: type[_Answer], stage: str) -> _Answer | None:
        """Its answer to the last message, or None while that may still come."""
        exit_code = self.process.poll()
        if exit_code is not None:
            self.transfer()
        self._answer = answer = self._answer or self._next_message()
        if isinstance(answer, kind):
            return answer
        if isinstance(answer, protocol.Failure):
            raise RankError(answer.reason, self.log, answer.traceback, answer.status)
        if answer is not None:
            raise self.error(f"sent {type(answer).__name__} where {kind.__name__} was due")
        if exit_code is None:
            return None
        for number in INTERRUPTIONS:
            if exit_code in (-number, 128 + number):  # the second is a wrapper script's way
                raise Interrupted(number)
        last_output = self.last_output() if exit_code >= 0 else ""  # after a signal, a stack dump
        raise self.error(f"{describe_exit(exit_code)} {stage}{last_output}")

    def register(self, poller: "select.poll") -> None:
        if self.process.stdout and not self.process.stdout.closed:
            poller.register(self.process.stdout, select.POLLIN)
        if self.process.stdin and self._unsent:
            poller.register(self.process.stdin, select.POLLOUT)

    def transfer(self) -> None:
        """Move what the pipes can take and give now."""
        stdin, stdout = self.process.stdin, self.process.stdout
        if stdin and self._unsent:
            try:
                self._unsent = self._unsent[stdin.write(self._unsent) or 0 :]
            except BrokenPipeError:
                self._unsent = b""
        if stdout and not stdout.closed:
            chunk = stdout.read(1 << 20)  # None if there is nothing yet
            self._received += chunk or b""
            if chunk == b"":
                stdout.close()
                # The pipe closes with the keeper, a moment before its exit status is there.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(_TICK_SECONDS)

    def _next_message(self) -> protocol.Message | None:
        while b"\n" in self._received or len(self._received) > _MAX_MESSAGE_BYTES:
            line, _, self._received = self._received.partition(b"\n")
            try:
                return protocol.decode(bytes(line))
            except ValueError:  # a wrapper script or a site's start-up hook printed it
                with contextlib.suppress(OSError), open_log(self.log) as log:
                    log.write(line + b"\n")
        return None


def wait_until(
    done: Callable[[], bool], ranks: Sequence[Rank], timeout: float, tick: float = _TICK_SECONDS
) -> bool:
    """Keep the pipes flowing until `done()`; False if the time runs out first."""
    began = time.monotonic()
    while not done():
        if timeout <= 0:
            return False
        poller = select.poll()
        for rank in ranks:
            rank.register(poller)
        poller.poll(1000 * min(timeout, tick))
        for rank in ranks:
            rank.transfer()
        # Time spent suspended, by Ctrl-Z or by a scheduler, is not the ranks' doing.
        now = time.monotonic()
        timeout -= min(now - began, 2 * _TICK_SECONDS)
        began = now
    return True

"""Run the probe, and end it and all that it started if it stops answering."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from envscale.diagnose.measurements import EnvMeasurements
from envscale.errors import UsageError
from envscale.jobs.watch.usage import tree_of
from envscale.launcher.run.binding import UNBOUND
from envscale.launcher.run.processes import Process, ProcessSet, describe_exit

REQUEST_FILE, STAGE_FILE, RESULT_FILE = "request", "stage", "result"
BAD_ENV = 2  # the probe's exit status
_START_SECONDS = 120.0  # for our own imports, which a cluster's file system can make slow
_POLL_SECONDS = 0.1
_DUMP_SECONDS = 1.0
_LOG_TAIL_BYTES = 6000


@dataclass(frozen=True)
class Request:
    env: str
    kwargs: dict[str, Any]
    workers: int | None
    seconds: float
    timeout: float


class ProbeError(Exception):
    """The env raised, crashed or hung. The message ends with what it printed."""

    def __init__(self, message: str, found: EnvMeasurements | None) -> None:
        super().__init__(message)
        self.found = found  # where it got as far as the trials


def measure_env(request: Request, notify: Callable[[str], None]) -> EnvMeasurements:
    with tempfile.TemporaryDirectory(prefix="envscale-") as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        (folder / REQUEST_FILE).write_bytes(pickle.dumps(request))
        command = [sys.executable, "-u", "-m", "envscale.diagnose.probe", name]
        with ProcessSet() as processes:
            # In this session, since the kernel shares out the CPUs by session.
            probe = processes.start(
                command, UNBOUND, os.environ, subprocess.DEVNULL, log.fileno(), own_session=False
            )
            stage, status = _follow(probe, folder / STAGE_FILE, request.timeout, notify)
            if status is None:
                _dump_stacks(probe.pid)
        output, result = _tail(log), folder / RESULT_FILE
        found: EnvMeasurements | None = None
        if result.exists():
            found = pickle.loads(result.read_bytes())
    if status == 0 and found:
        return found
    if status == BAD_ENV:
        raise UsageError(f"cannot load {request.env[:200]!r}: {output}")
    if status is None:
        what = f"timed out after {request.timeout:g} s (raise --timeout if it is only slow)"
    else:
        what = "failed" if status == 1 else describe_exit(status)
    raise ProbeError(f"{request.env[:200]} {what} while {stage}\n{output}".rstrip(), found)


def _follow(
    probe: Process, stage_file: Path, timeout: float, notify: Callable[[str], None]
) -> tuple[str, int | None]:
    """The last stage, and the exit status; None if the probe fell silent."""
    stage, beat, deadline = "starting", 0, time.monotonic() + max(timeout, _START_SECONDS)
    while True:
        status = probe.poll()
        with contextlib.suppress(FileNotFoundError):
            if (latest := stage_file.stat().st_mtime_ns) != beat:
                beat, deadline = latest, time.monotonic() + timeout
            if (announced := stage_file.read_text()) != stage:
                notify(stage := announced)
        if status is not None or time.monotonic() > deadline:
            return stage, status
        time.sleep(_POLL_SECONDS)


def _dump_stacks(keeper: int) -> None:
    """Have the workers print their stacks, in turn so that the lines do not mix; else the probe."""
    with contextlib.suppress(psutil.Error, IndexError):
        probe = tree_of(keeper)[1]
        workers = [p for p in probe.children() if "envscale worker" in " ".join(p.cmdline())]
        for process in workers or [probe]:
            process.send_signal(signal.SIGUSR1)
            time.sleep(_DUMP_SECONDS / max(2, len(workers)))


def _tail(log: IO[bytes]) -> str:
    start = log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    text = log.read().decode(errors="replace").strip()
    return "...\n" + text.partition("\n")[2] if start else text

"""The processes of `envscale diagnose`: the probe of an env, and a command that is watched."""

import contextlib
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from envscale.diagnose.command.timeline import Watched
from envscale.diagnose.command.watcher import Watcher
from envscale.diagnose.env.measurements import (
    BAD_ENV,
    REQUEST_FILE,
    RESULT_FILE,
    STAGE_FILE,
    EnvMeasurements,
    Request,
)
from envscale.diagnose.split import FOLDER_VARIABLE
from envscale.errors import UsageError
from envscale.launcher.run.binding import UNBOUND
from envscale.launcher.run.processes import (
    INTERRUPTIONS,
    Process,
    ProcessSet,
    describe_exit,
    handling,
)
from envscale.study.folder import log_tail, open_log
from envscale.system.proc import process_tree

_START_SECONDS = 120.0  # for our own imports, which a cluster's file system can make slow
_POLL_SECONDS = 0.1
_DUMP_SECONDS = 1.0
_SECONDS_TO_STOP = 10.0


class ProbeError(Exception):
    """The env raised, crashed or hung. The message ends with what it printed."""

    def __init__(self, message: str, found: EnvMeasurements | None) -> None:
        super().__init__(message)
        self.found = found  # where it got as far as the trials


def measure_env(request: Request, notify: Callable[[str], None]) -> EnvMeasurements:
    with tempfile.TemporaryDirectory(prefix="envscale-") as name:
        folder = Path(name)
        (folder / REQUEST_FILE).write_bytes(pickle.dumps(request))
        command = [sys.executable, "-u", "-m", "envscale.diagnose.env.probe", name]
        with ProcessSet() as processes, open_log(folder / "log") as log:
            # In this session, since the kernel shares out the CPUs by session.
            probe = processes.start(
                command, UNBOUND, os.environ, subprocess.DEVNULL, log.fileno(), own_session=False
            )
            stage, status = _follow(probe, folder / STAGE_FILE, request.timeout, notify)
            if status is None:
                _dump_stacks(probe.pid)
        output, result = log_tail(folder / "log").strip(), folder / RESULT_FILE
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
        probe = psutil.Process(process_tree(keeper)[1])
        workers = [p for p in probe.children() if "envscale worker" in " ".join(p.cmdline())]
        for process in workers or [probe]:
            process.send_signal(signal.SIGUSR1)
            time.sleep(_DUMP_SECONDS / max(2, len(workers)))


def watch(command: Sequence[str], seconds: float | None, keep_stdout: bool) -> Watched:
    """Until the command ends, `seconds` have passed or a signal comes; then it is stopped."""
    signals: list[int] = []
    with tempfile.TemporaryDirectory(prefix="envscale-") as folder:
        with ProcessSet() as processes, handling(INTERRUPTIONS, signals.append):
            environment = os.environ | {FOLDER_VARIABLE: folder}
            output = None if keep_stdout else sys.stderr.fileno()
            # A terminal lets a process of another session read it, and stops one of another group.
            keeper = processes.start(command, UNBOUND, environment, None, output, os.isatty(0))
            watcher = Watcher(keeper.pid)
            while keeper.poll() is None and not signals and watcher.seconds < (seconds or math.inf):
                time.sleep(watcher.sample())
            status = keeper.returncode
            if status is None:
                processes.send(signals[0] if signals else signal.SIGINT)
                _await_end(keeper, signals)
        return watcher.watched(Path(folder), status)


def _await_end(keeper: Process, signals: list[int]) -> None:
    """Leave time to save a checkpoint, unless another signal comes."""
    count, deadline = len(signals), time.monotonic() + _SECONDS_TO_STOP
    while keeper.returncode is None and len(signals) == count and time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            keeper.wait(0.1)

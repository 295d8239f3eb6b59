"""Run any command, and sample what its processes do with the CPUs."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from envscale.jobs.watch.split import FOLDER_VARIABLE
from envscale.jobs.watch.timeline import Watched
from envscale.jobs.watch.watcher import Watcher
from envscale.launcher.run.binding import UNBOUND
from envscale.launcher.run.processes import INTERRUPTIONS, Process, ProcessSet, handling

_SECONDS_TO_STOP = 10.0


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

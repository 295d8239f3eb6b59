"""Run any command, and sample what its processes do with the CPUs."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from envscale.diagnose.machine import this_machine
from envscale.diagnose.supervisor import UNBOUND
from envscale.diagnose.timeline import Timeline, Watched
from envscale.diagnose.timer import FOLDER_VARIABLE, published_split
from envscale.diagnose.usage import Snapshot
from envscale.launcher.processes import INTERRUPTIONS, Process, ProcessSet, handling

_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 0.1, 2.0
_SAMPLES_BEFORE_SLOWING = 3000
_SLEEP_TO_WORK = 20  # so that watching takes at most a twentieth of one CPU
_SECONDS_TO_STOP = 10.0


def watch(command: Sequence[str], seconds: float | None, keep_stdout: bool) -> Watched:
    """Until the command ends, `seconds` have passed or a signal comes; then it is stopped."""
    machine, timeline = this_machine(), Timeline()
    signals: list[int] = []
    with tempfile.TemporaryDirectory(prefix="envscale-") as folder:
        with ProcessSet() as processes, handling(INTERRUPTIONS, signals.append):
            environment = os.environ | {FOLDER_VARIABLE: folder}
            output = None if keep_stdout else sys.stderr.fileno()
            # A terminal lets a process of another session read it, and stops one of another group.
            keeper = processes.start(command, UNBOUND, environment, None, output, os.isatty(0))
            _sample(keeper, machine.granted, timeline, seconds, signals)
            status = keeper.returncode
            if status is None:
                processes.send(signals[0] if signals else signal.SIGINT)
                _await_end(keeper, signals)
        return timeline.finish(machine, published_split(Path(folder)), status)


def _sample(
    keeper: Process,
    cpus: Sequence[int],
    timeline: Timeline,
    seconds: float | None,
    signals: list[int],
) -> None:
    first = last = Snapshot(keeper.pid, cpus)
    pause = _SHORTEST_SAMPLE
    while not signals and (seconds is None or last.time - first.time < seconds):
        time.sleep(pause)
        cost = time.thread_time()
        now = Snapshot(keeper.pid, cpus)
        if keeper.poll() is not None:
            return
        uses = [use for use in now.uses_since(last) if use.pid != keeper.pid]
        load = now.load_since(last)
        cost = time.thread_time() - cost
        foreign = max(0.0, load.foreign - cost / (now.time - last.time))  # not the watcher's own
        timeline.add(now.time - last.time, uses, dataclasses.replace(load, foreign=foreign))
        by_age = min(_LONGEST_SAMPLE, (now.time - first.time) / _SAMPLES_BEFORE_SLOWING)
        pause, last = max(_SHORTEST_SAMPLE, by_age, _SLEEP_TO_WORK * cost), now


def _await_end(keeper: Process, signals: list[int]) -> None:
    """Leave time to save a checkpoint, unless another signal comes."""
    count, deadline = len(signals), time.monotonic() + _SECONDS_TO_STOP
    while keeper.returncode is None and len(signals) == count and time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            keeper.wait(0.1)

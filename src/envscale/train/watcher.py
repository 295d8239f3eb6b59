"""What mpiexec or srun starts: it binds one rank, and finds out how that died or where it hangs."""

import mmap
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import psutil

from envscale.errors import UsageError
from envscale.launcher.placement import PlacementRequest, place_each
from envscale.launcher.run.binding import bind
from envscale.launcher.run.processes import ProcessSet, describe_exit, handling
from envscale.launcher.topology import detect
from envscale.slurm.step import own_task
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import process_tree
from envscale.train import rank
from envscale.train.rank import Ending, Run
from envscale.train.world import BEATS, WAITS

_TICK_SECONDS = 0.1
_START_SECONDS = 300  # for imports and building envs, however short the timeout


def main(run: Run) -> None:
    received: list[int] = []
    if run.nodes > 1:
        number, on_node, node = own_task()
        name = f"rank {number} on {node}"
    else:
        number = on_node = (position_under_mpiexec() or (0, 1))[0]
        name = f"rank {number}"
    # Take the command's own CPUs, whatever mpiexec chose. Another node may have granted others.
    if run.nodes == 1 or os.sched_getaffinity(0).issuperset(run.cpus):
        os.sched_setaffinity(0, run.cpus)

    def must_stop() -> bool:
        return bool(received) or (number == 0 and is_readable(0, seconds=0))

    with handling([signal.SIGTERM], received.append):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        try:
            errors = os.open(run.terminal, os.O_WRONLY) if run.terminal and number == 0 else None
            ending = watch(run, on_node, name, must_stop, errors)
        except (UsageError, OSError) as error:
            ending = Ending(2, f"{name}: {error}")
    # A stop is rank 0's to report, since it has more to do before it ends.
    if ending.cause or (ending.status and number == 0):
        os.write(2, ending.line())
    if ending.cause:
        time.sleep(0.5)  # so that the cause arrives before the complaints of mpiexec or srun
        sys.exit(ending.status)


def position_under_mpiexec() -> tuple[int, int] | None:
    for prefix in ("OMPI_COMM_WORLD", "PMI"):
        if f"{prefix}_SIZE" in os.environ:
            return int(os.environ[f"{prefix}_RANK"]), int(os.environ[f"{prefix}_SIZE"])
    return None


def is_readable(descriptor: int, seconds: float = _TICK_SECONDS) -> bool:
    return bool(select.select([descriptor], [], [], seconds)[0])


def watch(
    run: Run, on_node: int, name: str, must_stop: Callable[[], bool], errors: int | None = None
) -> Ending:
    """Run the rank that has this number on its node, until it ends or hangs."""
    binding = bind(place_each(detect(), PlacementRequest(), run.workers)[on_node])
    environment = os.environ | dict.fromkeys([*MATH_THREAD_VARIABLES, "PYTHONUNBUFFERED"], "1")
    counters, report = _file_to_share(), _file_to_share()
    os.ftruncate(counters, 16)
    pulse = memoryview(mmap.mmap(counters, 0)).cast("q")
    words = [sys.executable, "-P", "-m", rank.__name__, run.to_json(), str(counters), str(report)]
    with ProcessSet() as processes:
        kept = processes.start(words, binding, environment, stdin=subprocess.DEVNULL, errors=errors)
        seen, still_seconds = pulse.tolist(), 0.0
        while kept.poll() is None:
            time.sleep(_TICK_SECONDS)  # counted in ticks, so that a suspended run does not time out
            still_seconds = still_seconds + _TICK_SECONDS if pulse.tolist() == seen else 0.0
            seen = pulse.tolist()
            if must_stop():
                processes.terminate()
            if hang := _hang(kept.pid, seen, still_seconds, run.timeout):
                return Ending(1, f"{name} {hang}{_place(report)}")
    if ending := Ending.found_in(_read(report)):
        return Ending(1, f"{name}: {ending.cause}") if ending.status == 1 else ending
    status = 128 + signal.SIGTERM if kept.returncode == -signal.SIGTERM else 1
    return Ending(status, f"{name} {describe_exit(kept.returncode)}{_place(report)}")


def _file_to_share() -> int:
    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    os.set_inheritable(descriptor, True)
    return descriptor


def _hang(keeper: int, pulse: list[int], still_seconds: float, timeout: float) -> str:
    """How a rank hangs, if it does. It is then made to report the line where it is."""
    if still_seconds < timeout or len(pids := process_tree(keeper)) < 2:
        return ""
    if psutil.Process(pids[1]).status() == psutil.STATUS_STOPPED:
        return f"was stopped by a signal, and has not gone on for {timeout:g} s"
    longest = max(timeout, _START_SECONDS)
    if pulse[WAITS] % 2:
        # A rank that holds this one up is reported sooner, by its own watcher.
        hang = "waited for the others" if still_seconds > 2 * longest else ""
    else:
        hang = "made no progress" if pulse[BEATS] or still_seconds > longest else ""
    if not hang:
        return ""
    os.kill(pids[1], rank.WHERE_SIGNAL)
    time.sleep(0.5)
    return f"{hang} for {still_seconds:.0f} s; raise timeout= if it is only slow"


def _read(report: int) -> str:
    return os.pread(report, 1 << 16, 0).decode(errors="replace")


def _place(report: int) -> str:
    return rank.where(rank.places_in(_read(report)))  # faulthandler writes the innermost first


if __name__ == "__main__":
    main(Run.from_json(sys.argv[1]))

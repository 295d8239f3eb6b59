"""Run cells on this machine: one submitit job, which takes them one at a time."""

import contextlib
import math
import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import submitit

from envscale.errors import UsageError
from envscale.launcher.dispatch.lock import machine_lock
from envscale.launcher.dispatch.outcomes import set_aside, settle_unavailable
from envscale.launcher.dispatch.progress import Progress
from envscale.launcher.dispatch.runs import (
    Job,
    Launcher,
    Run,
    RunFolder,
    next_number,
    stored_profile,
)
from envscale.launcher.dispatch.scheduler import Allocation, JobState, Scheduler
from envscale.launcher.dispatch.worker import work
from envscale.launcher.hardware import check_fit
from envscale.launcher.placement import plan_ranks
from envscale.launcher.run.processes import (
    INTERRUPTIONS,
    KILL_WAIT_SECONDS,
    Interrupted,
    handling,
    interruptible,
)
from envscale.launcher.topology import detect
from envscale.launcher.wording import describe, say
from envscale.study.folder import Study
from envscale.study.spec import CellSpec
from envscale.system.files import writing
from envscale.system.proc import process_tree

_POLL_SECONDS = 0.25
_SILENT_SECONDS = 2.0  # enough for a job with nothing to save
_NO_TIME_LIMIT_MINUTES = 10**8  # each repeat has a time-out of its own


class LocalScheduler(Scheduler):
    """A run lives as long as its launcher, which watches for the request to stop."""

    def prepare(
        self,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run] = (),
        change: object = None,
    ) -> "LocalRun":
        if found := re.search("%[jtAa]", str(study.folder)):
            problem = f"submitit reads the {found[0]} in {study.folder} as a pattern"
            raise UsageError(f"{problem}; rename it")
        if cells:
            machine = detect()
            check_fit(stored_profile(study), machine)
        for cell in cells:
            if cell.nodes > 1:
                raise UsageError(f"nodes={cell.nodes} needs a cluster; use `envscale submit`")
            plan_ranks(cell, machine)
        return LocalRun(study, cells, RunFolder(study.folder, next_number(earlier)))

    def states(self, runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
        return {job: JobState("ended") for run in runs for job in run.jobs}

    def why_ended(self, folder: RunFolder, job: Job) -> str:
        return ""

    def cancel(self, jobs: Sequence[tuple[Run, Job]]) -> None:
        pass

    def allocation(self, folder: RunFolder, run: Run, job: Job) -> Allocation:
        threading.Thread(target=_watch, args=(folder, run.launcher), daemon=True).start()
        return Allocation()


@dataclass(frozen=True)
class LocalRun:
    study: Study
    cells: Sequence[CellSpec]
    folder: RunFolder

    def start(self) -> bool:
        """Raises Interrupted, once nothing is left running, after a signal or `envscale cancel`."""
        study, folder = self.study, self.folder
        cells = settle_unavailable(study, self.cells)
        run = Run(folder.number, Launcher.this_process(), (Job(tuple(cell.id for cell in cells)),))
        lock = machine_lock(study, lambda: _stay_in_touch(folder))
        with interruptible(), folder.dispatching(run), lock:
            set_aside(study, cells, folder.path)
            if cells:
                with _started(study, folder) as job:
                    _follow(job, folder, cells)
        return False


def _watch(folder: RunFolder, launcher: Launcher) -> None:
    """submitit's local jobs outlive whoever started them; this one must not."""
    controller = os.getppid()

    def is_orphan() -> bool:
        return not launcher.is_alive() or os.getppid() != controller

    while not is_orphan() and not folder.stop_reason():
        time.sleep(_POLL_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    while not is_orphan():
        time.sleep(_POLL_SECONDS)
    time.sleep(_SILENT_SECONDS)
    os._exit(1)  # nobody is left to limit the wait for a program; its keeper now kills it


def _stay_in_touch(folder: RunFolder) -> None:
    folder.beat()
    if folder.stop_reason():
        raise Interrupted(signal.SIGTERM)


@contextlib.contextmanager
def _started(study: Study, folder: RunFolder) -> Iterator[submitit.Job[None]]:
    with writing(study.folder):
        executor = submitit.LocalExecutor(folder.logs)
    executor.update_parameters(timeout_min=_NO_TIME_LIMIT_MINUTES, stderr_to_stdout=True)
    restored = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}
    # submitit's controller inherits the blocked signals. Ctrl-C would make it print a traceback
    # and kill the worker in the middle of its clearing up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTIONS)
    job, kill_wait = None, KILL_WAIT_SECONDS
    try:
        with writing(study.folder):
            job = executor.submit(work, str(study.folder), folder.number, 0, restored)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield job
    except Interrupted as stop:
        if stop.signal_number == signal.SIGTERM and not folder.stop_reason():
            kill_wait = math.inf  # its sender, such as Slurm, has a grace time of its own
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if job is not None and not job.done():
            _stop(job, folder, kill_wait)


def _stop(job: submitit.Job[None], folder: RunFolder, kill_wait: float) -> None:
    """Only Ctrl-C cuts the wait short: Slurm and terminals send their signals more than once."""
    try:
        with handling(set(INTERRUPTIONS) - {signal.SIGINT}, lambda _: None):
            folder.ask_to_stop("interrupted")
            if not _ends_within(_SILENT_SECONDS, job, folder):
                with contextlib.suppress(OSError):  # the terminal may be gone
                    say("waiting for the program to end after SIGTERM; Ctrl-C kills it")
                _ends_within(kill_wait - _SILENT_SECONDS, job, folder)
    finally:
        if not job.done():
            for pid in process_tree(int(job.job_id)):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)


def _ends_within(seconds: float, job: submitit.Job[None], folder: RunFolder) -> bool:
    deadline = time.monotonic() + seconds
    while not job.done() and time.monotonic() < deadline:
        folder.beat()
        time.sleep(0.05)
    return job.done()


def _follow(job: submitit.Job[None], folder: RunFolder, cells: Sequence[CellSpec]) -> None:
    by_id = {cell.id: cell for cell in cells}
    offset = finished = 0
    running = True
    with Progress(sum(cell.repeats for cell in cells), "repeats") as progress:
        while running:
            time.sleep(_POLL_SECONDS)
            running = not job.done()
            _stay_in_touch(folder)
            events, offset = folder.events(0, offset)
            for event in events:
                if event.kind == "repeat":
                    others = f" and {len(event.beside)} more" if event.beside else ""
                    progress.show(event.repeats, describe(by_id[event.cell]) + others)
                elif event.kind == "cell":
                    finished += 1
                    count = f"[{finished}/{len(cells)}]"
                    progress.say(f"{count} {describe(by_id[event.cell])}: {event.text}")
                elif event.kind == "notice":
                    progress.say(event.text)

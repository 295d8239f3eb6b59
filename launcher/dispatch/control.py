"""Resume, wait for and cancel a study, from any later shell."""

import contextlib
import time
from pathlib import Path

from envscale.errors import UsageError
from envscale.jobs.availability import why_unavailable
from envscale.launcher.dispatch.progress import Progress
from envscale.launcher.dispatch.scheduler import scheduler_of
from envscale.launcher.dispatch.status import StudyStatus, find_jobs
from envscale.study.folder import Study
from envscale.study.spec import CellSpec

_CANCEL_PATIENCE_SECONDS = 120
_OUTAGE_PATIENCE_SECONDS = 600
_LONGEST_POLL_SECONDS = 30


def in_directory_of(study: Study) -> contextlib.AbstractContextManager[None]:
    """Relative paths in its config mean what they did at first."""
    directory = Path(study.origin.directory)
    return contextlib.chdir(directory if directory.is_dir() else Path.cwd())


def cells_to_resume(status: StudyStatus) -> list[CellSpec]:
    """Those that failed or are missing, and those whose method has since been installed."""
    for cell in status.cells:
        if cell.state == "unknown":
            raise UsageError(f"cannot tell whether the study's jobs still run: {cell.reason}")
    for each in status.jobs:
        if each.state.is_alive and each.run.slurm is None:
            where = f"process {each.run.launcher.pid} on {each.run.launcher.host}"
            raise UsageError(f"the study is still running ({where}); wait, or `envscale cancel` it")
    return [
        each.cell
        for each in status.cells
        if each.state in ("failed", "missing")
        or (each.state == "unavailable" and why_unavailable(each.cell) is None)
    ]


def wait_for(study: Study) -> None:
    """Until no job is left. Asks less often as time passes, to spare the scheduler."""
    started = last_answer = time.monotonic()
    with Progress(len(study.cells), "cells") as progress:
        while True:
            states = [job.state for job in find_jobs(study, False)]
            if unknown := [state for state in states if state.phase == "unknown"]:
                if time.monotonic() - last_answer > _OUTAGE_PATIENCE_SECONDS:
                    raise UsageError(unknown[0].reason)
            elif alive := [state for state in states if state.is_alive]:
                last_answer = time.monotonic()
                running = sum(state.phase == "running" for state in alive)
                finished = len(list(study.results_folder.glob("*.h5")))
                progress.show(finished, f"jobs: {running} running, {len(alive) - running} waiting")
            else:
                return
            time.sleep(min(_LONGEST_POLL_SECONDS, 1 + (time.monotonic() - started) / 30))


def cancel(study: Study) -> int:
    """Returns the number of jobs that were alive, once they have ended."""
    deadline = time.monotonic() + _CANCEL_PATIENCE_SECONDS
    cancelled = set()
    while jobs := [job for job in find_jobs(study, False) if job.state.phase != "ended"]:
        if not (alive := [job for job in jobs if job.state.is_alive]):
            raise UsageError(jobs[0].state.reason)
        if time.monotonic() > deadline:
            raise UsageError(f"some jobs have not ended yet; see `envscale status {study.folder}`")
        for each in alive:
            each.folder.ask_to_stop("cancelled")
            cancelled.add((each.run.number, each.number))
        scheduler_of(study).cancel([(e.run, e.job) for e in alive if e.state.phase != "ending"])
        time.sleep(1)
    return len(cancelled)

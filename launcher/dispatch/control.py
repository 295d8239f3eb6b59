"""Resume, wait for and cancel a study, from any later shell."""

import contextlib
import time
from pathlib import Path

from envscale.errors import UsageError
from envscale.jobs.availability import why_unavailable
from envscale.launcher.dispatch.progress import Progress
from envscale.launcher.dispatch.scheduler import Allocation, Scheduler
from envscale.launcher.dispatch.status import JobStatus, StudyStatus, find_jobs
from envscale.study.folder import Study
from envscale.study.spec import CellSpec

_CANCEL_PATIENCE_SECONDS = 120
_OUTAGE_PATIENCE_SECONDS = 600
_LONGEST_POLL_SECONDS = 30


def in_directory_of(study: Study) -> contextlib.AbstractContextManager[None]:
    """Relative paths in its config mean what they did at first."""
    directory = Path(study.origin.directory)
    return contextlib.chdir(directory if directory.is_dir() else Path.cwd())


def cells_to_resume(status: StudyStatus, force: bool = False) -> list[CellSpec]:
    """Those that failed or are missing, and those whose method has since been installed.

    With `force`, a job that cannot be seen is taken to have ended.
    """
    for cell in status.cells:
        if cell.state == "unknown" and not force:
            raise UsageError(
                f"cannot tell whether the study's jobs still run: {cell.reason}. "
                "If you know that they have ended, use `envscale resume --force`"
            )
    for each in status.jobs:
        if each.state.is_alive and each.run.slurm is None:
            where = f"process {each.run.launcher.pid} on {each.run.launcher.host}"
            raise UsageError(f"the study is still running ({where}); wait, or `envscale cancel` it")
    return [
        each.cell
        for each in status.cells
        if each.state in ("failed", "missing", "unknown")
        or (each.state == "unavailable" and why_unavailable(each.cell) is None)
    ]


def _open_jobs(study: Study, scheduler: Scheduler) -> list[JobStatus]:
    """Those that live, and those that cannot be seen while a cell still depends on them."""
    jobs = find_jobs(study, scheduler, with_history=False)
    finished = {path.stem for path in study.results_folder.glob("*.h5")}
    latest = {cell: job for job in jobs for cell in job.job.cells if cell not in finished}
    needed = set(map(id, latest.values()))
    return [j for j in jobs if j.state.is_alive or (j.state.phase == "unknown" and id(j) in needed)]


def wait_for(study: Study, scheduler: Scheduler) -> None:
    """Until no job is left. Asks less often as time passes, to spare the scheduler."""
    started = last_answer = time.monotonic()
    with Progress(len(study.cells), "cells") as progress:
        while states := [job.state for job in _open_jobs(study, scheduler)]:
            if all(state.phase == "stuck" for state in states):
                raise UsageError(f"the jobs wait for {states[0].reason}")
            if any(state.is_alive for state in states):
                last_answer = time.monotonic()
                running = sum(state.phase == "running" for state in states)
                finished = len(list(study.results_folder.glob("*.h5")))
                progress.show(finished, f"jobs: {running} running, {len(states) - running} waiting")
            elif time.monotonic() - last_answer > _OUTAGE_PATIENCE_SECONDS:
                raise UsageError(states[0].reason)
            time.sleep(min(_LONGEST_POLL_SECONDS, 2 + (time.monotonic() - started) / 20))


def cancel(study: Study, scheduler: Scheduler) -> int:
    """Returns the number of jobs that were alive, once they have ended."""
    started = time.monotonic()
    patience = _CANCEL_PATIENCE_SECONDS + Allocation().grace_for(study)
    cancelled = set()
    while jobs := _open_jobs(study, scheduler):
        if not (alive := [job for job in jobs if job.state.is_alive]):
            raise UsageError(f"cannot cancel the study: {jobs[0].state.reason}")
        if (waited := time.monotonic() - started) > patience:
            raise UsageError(f"some jobs have not ended yet; see `envscale status {study.folder}`")
        scheduler.cancel([(e.run, e.job) for e in alive if e.state.phase != "ending"])
        for each in alive:
            each.folder.ask_to_stop("cancelled")
            cancelled.add((each.run.number, each.number))
        time.sleep(1 + waited / 10)
    return len(cancelled)

"""Resume, wait for and cancel a study, from any later shell."""

import contextlib
import time
from pathlib import Path

from envscale.conf.schema import SlurmConfig
from envscale.errors import UsageError
from envscale.jobs.availability import why_unavailable
from envscale.launcher.dispatch.progress import Progress
from envscale.launcher.dispatch.status import StudyStatus, find_jobs
from envscale.slurm.commands import SlurmError
from envscale.slurm.queue import cancel_jobs
from envscale.study.folder import Study
from envscale.study.records import from_data
from envscale.study.spec import CellSpec

_CANCEL_PATIENCE_SECONDS = 120
_OUTAGE_PATIENCE_SECONDS = 600
_LONGEST_POLL_SECONDS = 30


def stored_slurm(study: Study, status: StudyStatus) -> SlurmConfig | None:
    """The latest run's request, or None for a study that runs locally."""
    if status.runs:
        return status.runs[-1].slurm
    first = study.origin.config.get("slurm")
    return None if first is None else from_data(SlurmConfig, first)


def in_directory_of(study: Study) -> contextlib.AbstractContextManager[None]:
    """Relative paths in its config mean what they did at first."""
    directory = Path(study.origin.directory)
    return contextlib.chdir(directory if directory.is_dir() else Path.cwd())


def cells_to_resume(status: StudyStatus) -> list[CellSpec]:
    """Those that failed or are missing, and those whose method has since been installed."""
    if status.slurm_error and status.counts["unknown"]:
        raise SlurmError(f"cannot tell whether the study's jobs still run: {status.slurm_error}")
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
            try:
                alive = [job.state for job in find_jobs(study, False) if job.state.is_alive]
            except SlurmError:
                if time.monotonic() - last_answer > _OUTAGE_PATIENCE_SECONDS:
                    raise
            else:
                if not alive:
                    return
                last_answer = time.monotonic()
                running = sum(state.name == "RUNNING" for state in alive)
                finished = len(list(study.results_folder.glob("*.h5")))
                progress.show(finished, f"jobs: {running} running, {len(alive) - running} waiting")
            time.sleep(min(_LONGEST_POLL_SECONDS, 1 + (time.monotonic() - started) / 30))


def cancel(study: Study) -> int:
    """Returns the number of jobs that were alive, once they have ended."""
    deadline = time.monotonic() + _CANCEL_PATIENCE_SECONDS
    cancelled = set()
    while alive := [j for j in find_jobs(study, False) if j.state.is_alive]:
        if time.monotonic() > deadline:
            raise UsageError(f"some jobs have not ended yet; see `envscale status {study.folder}`")
        for each in alive:
            each.folder.ask_to_stop("cancelled")
            cancelled.add((each.run.number, each.number))
        in_slurm = [e.job for e in alive if e.run.slurm and e.state.name != "COMPLETING"]
        cancel_jobs(in_slurm)
        time.sleep(1)
    return len(cancelled)

"""What submitit runs, locally and under Slurm: one job's work, and how it ends."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from envscale.errors import UsageError
from envscale.launcher.dispatch.measuring import Worker
from envscale.launcher.dispatch.runs import Event, RunFolder
from envscale.launcher.dispatch.scheduler import Allocation, OutOfTimeError, scheduler_of
from envscale.launcher.dispatch.status import with_results
from envscale.launcher.run.processes import INTERRUPTIONS, Interrupted, handling
from envscale.study.folder import read_study_to_run

_Variables = dict[str, str | None]


def work(folder: str, number: int, job: int, environment: _Variables | None = None) -> None:
    """`environment` holds the variables that submitit changed, as the user had them."""
    for name, value in (environment or {}).items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    study = read_study_to_run(Path(folder))
    run_folder = RunFolder(study.folder, number)
    run = run_folder.load()
    allocation = Allocation()
    try:
        with _interruptible_once():
            allocation = scheduler_of(study).allocation(run_folder, run, run.jobs[job])
            Worker(study, run_folder, job, allocation).work()
    except (Interrupted, OutOfTimeError, UsageError, OSError) as stop:
        with contextlib.suppress(OSError):  # the disk may be the trouble
            allocation.stopped(stop)
            run_folder.note(job, Event("stop", text=str(stop)))
        raise SystemExit(str(stop)) from None
    if allocation.node == 0:  # a failed job is what makes Slurm send its mail
        mine = set(run.jobs[job].cells)
        ended = with_results(study, [cell for cell in study.cells if cell.id in mine])
        if failed := sum(each.state == "failed" for each in ended):
            raise SystemExit(f"{failed} of the job's {len(mine)} cells failed")


@contextlib.contextmanager
def _interruptible_once() -> Iterator[None]:
    """The first signal ends the work. Later ones must not cut the clearing up short."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise Interrupted(number)

    with handling(INTERRUPTIONS, interrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPTIONS)  # see dispatch.local
        yield

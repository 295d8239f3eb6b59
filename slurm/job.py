"""What submitit runs on each node of a job."""

import contextlib
from pathlib import Path

from envscale.launcher.dispatch.job import STOPS, Worker
from envscale.launcher.dispatch.runs import RunFolder
from envscale.launcher.dispatch.status import with_results
from envscale.launcher.run.processes import interruptible
from envscale.slurm.allocation import SlurmAllocation
from envscale.slurm.gpus import declare_grant
from envscale.slurm.request import request_of
from envscale.study.folder import read_study_to_run


def work(study_folder: str, run_number: int, job_number: int) -> None:
    declare_grant()
    study = read_study_to_run(Path(study_folder))
    folder = RunFolder(study.folder, run_number)
    run = folder.load()
    job = run.jobs[job_number]
    allocation = SlurmAllocation(request_of(run, job), folder.logs)
    try:
        with interruptible():
            Worker(study, folder, job_number, allocation).work()
    except STOPS as stop:
        with contextlib.suppress(OSError):  # the disk may be the trouble
            allocation.stopped(stop)
        raise SystemExit(str(stop)) from None
    if allocation.node == 0:  # a failed job is what makes Slurm send its mail
        ids = set(job.cells)
        ended = with_results(study, [cell for cell in study.cells if cell.id in ids])
        if failed := sum(each.state == "failed" for each in ended):
            raise SystemExit(f"{failed} of the job's {len(ids)} cells failed")

"""Slurm behind dispatch's scheduler interface."""

from collections.abc import Sequence

from envscale.launcher.dispatch.runs import Job, Run, RunFolder
from envscale.launcher.dispatch.scheduler import JobState, Scheduler
from envscale.slurm import queue
from envscale.slurm.allocation import SlurmAllocation
from envscale.slurm.config import Change
from envscale.slurm.submission import Submission
from envscale.study.folder import Study
from envscale.study.spec import CellSpec


class SlurmScheduler(Scheduler):
    def prepare(
        self,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run] = (),
        change: Change | None = None,
    ) -> Submission:
        return Submission.of(study, cells, earlier, change).rehearsed()

    def states(self, runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
        return queue.job_states(runs, with_history)

    def why_ended(self, folder: RunFolder, job: Job) -> str:
        return queue.last_words(folder.log_tail(job))

    def cancel(self, jobs: Sequence[tuple[Run, Job]]) -> None:
        queue.cancel_jobs(jobs)

    def allocation(self, folder: RunFolder, run: Run, job: Job) -> SlurmAllocation:
        return SlurmAllocation(run.request_of(job), folder.logs)

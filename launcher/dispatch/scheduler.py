"""What dispatch needs of whatever runs its jobs: this machine, or Slurm."""

import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from envscale.launcher.dispatch.runs import Job, Run, RunFolder
from envscale.slurm.config import Change, SlurmConfig
from envscale.study.folder import Study
from envscale.study.spec import CellSpec

# By name: a scheduler builds on dispatch, and dispatch on none of them.
_LOCAL = "envscale.launcher.dispatch.local:LocalScheduler"
_SLURM = "envscale.slurm.scheduler:SlurmScheduler"

# Recorded by `run` too, which may be inside somebody's own Slurm job.
_JOB_VARIABLES = {
    "job_id": "SLURM_JOB_ID",
    "array_job_id": "SLURM_ARRAY_JOB_ID",
    "array_task_id": "SLURM_ARRAY_TASK_ID",
    "cluster": "SLURM_CLUSTER_NAME",
    "partition": "SLURM_JOB_PARTITION",
    "node": "SLURMD_NODENAME",
    "node_list": "SLURM_JOB_NODELIST",
    "cpus_on_node": "SLURM_CPUS_ON_NODE",
    "restart_count": "SLURM_RESTART_COUNT",
}


@dataclass(frozen=True)
class JobState:
    phase: Literal["waiting", "stuck", "running", "ending", "ended", "unknown"]
    reason: str = ""  # why it waits or cannot be seen, or the scheduler's part in its end
    listed: bool = False  # whether the scheduler still has a record of it
    seconds_left: int | None = None  # of its time limit

    @property
    def is_alive(self) -> bool:
        return self.phase not in ("ended", "unknown")


class OutOfTimeError(Exception):
    """The next repeat would not end within the job's time limit."""


class Allocation:
    """A job, seen from inside. As it stands here, it is one machine without a time limit."""

    node = 0
    nodes = 1
    restarts = 0
    request: SlurmConfig | None = None

    def check_time_for(self, seconds: float) -> None:
        """Call before each repeat. Raises OutOfTimeError."""

    def provenance(self) -> dict[str, str]:
        return {name: os.environ[key] for name, key in _JOB_VARIABLES.items() if key in os.environ}

    def stopped(self, stop: BaseException) -> None:
        """The work has ended early, and nothing of it is left running."""


class Dispatch(Protocol):
    """A run that has passed every check. Nothing is written or queued before `start`."""

    def start(self) -> bool:
        """Returns whether jobs go on without this process."""


class Scheduler(ABC):
    @abstractmethod
    def prepare(
        self,
        study: Study,
        cells: Sequence[CellSpec],
        earlier: Sequence[Run] = (),
        change: Change | None = None,
    ) -> Dispatch:
        """The run that follows the `earlier` ones."""

    @abstractmethod
    def states(self, runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
        """A job that it has no record of is `ended`, unless the job could be hidden from it."""

    @abstractmethod
    def why_ended(self, folder: RunFolder, job: Job) -> str:
        """The scheduler's part in a job's end, from the traces in the study's folder."""

    @abstractmethod
    def cancel(self, jobs: Sequence[tuple[Run, Job]]) -> None:
        """Asks, and does not wait."""

    @abstractmethod
    def allocation(self, folder: RunFolder, run: Run, job: Job) -> Allocation:
        """Called inside the job."""


def scheduler_of(study: Study) -> Scheduler:
    """A study stays with the scheduler that it began on."""
    scheduler: Scheduler = pkgutil.resolve_name(
        _LOCAL if study.origin.config.get("slurm") is None else _SLURM
    )()
    return scheduler

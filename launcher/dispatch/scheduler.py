"""What dispatch needs of a scheduler. As they stand, these classes are a machine without one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from envscale.launcher.dispatch.runs import Job, Run, RunFolder


@dataclass(frozen=True)
class JobState:
    phase: Literal["waiting", "stuck", "running", "ending", "ended", "unknown"]
    reason: str = ""  # why it waits or cannot be seen, or the scheduler's part in its end
    listed: bool = False  # whether the scheduler still has a record of it
    seconds_left: int | None = None  # of its time limit

    @property
    def is_alive(self) -> bool:
        return self.phase not in ("ended", "unknown")


class Scheduler:
    """Jobs, seen from outside. Here a job lives as long as the launcher that runs it."""

    while_dispatching = JobState("running")  # of a job that the scheduler does not know yet

    def states(self, runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
        """A job that it has no record of is `ended`, unless the job could be hidden from it."""
        return {job: JobState("ended") for run in runs for job in run.jobs}

    def why_ended(self, folder: RunFolder, job: Job, state: JobState, own_reason: str) -> str:
        """Why a job left cells undone. `own_reason` is what the job or its disk says, if any."""
        return own_reason or "its process was killed"

    def cancel(self, jobs: Sequence[tuple[Run, Job]]) -> None:
        """Asks, and does not wait. A launcher finds the request in its run's folder."""


class OutOfTimeError(Exception):
    """The next repeat would not end within the job's time limit."""


@dataclass
class Allocation:
    """A job, seen from inside."""

    node: int = 0
    nodes: int = 1
    restarts: int = 0
    request: dict[str, Any] | None = None  # what was asked of the scheduler
    provenance: dict[str, str] = field(default_factory=dict)  # what results record of the job

    def check_time_for(self, seconds: float) -> None:
        """Call before each repeat. Raises OutOfTimeError."""

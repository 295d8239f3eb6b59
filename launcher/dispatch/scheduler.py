"""What dispatch needs of a scheduler. As they stand, these classes are a machine without one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from envscale.launcher.dispatch.runs import Job, Run, RunFolder
from envscale.launcher.run.processes import GRACE_SECONDS
from envscale.study.folder import Study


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


@dataclass
class Allocation:
    """A job, seen from inside."""

    node: int = 0
    nodes: int = 1
    restarts: int = 0
    request: dict[str, Any] | None = None  # what was asked of the scheduler
    provenance: dict[str, str] = field(default_factory=dict)  # what results record of the job
    seconds: float = math.inf  # from its start to its time limit

    def grace_for(self, study: Study) -> float:
        """The time that a program has to save. The default leaves most of a short job for work."""
        return float(study.origin.config.get("grace") or min(GRACE_SECONDS, self.seconds / 4))

    def check_time_to_save(self, grace: float) -> None:
        """Call often while a run that can continue goes on. Raises OutOfTimeError."""

    def check_time_for(self, seconds: float) -> None:
        """Call before each repeat. Raises OutOfTimeError."""

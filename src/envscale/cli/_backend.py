"""Where a study's jobs run: on Slurm if it was submitted, and otherwise on this machine."""

from collections.abc import Sequence
from typing import Protocol

from envscale.launcher.dispatch.runs import Run
from envscale.launcher.dispatch.scheduler import Allocation, Scheduler
from envscale.slurm.allocation import surrounding_job
from envscale.slurm.config import Change
from envscale.slurm.queue import SlurmScheduler
from envscale.study.folder import Study
from envscale.study.spec import CellSpec


class Dispatch(Protocol):
    """A run that has passed every check. Nothing is written or queued before `start`."""

    def start(self) -> bool:
        """Returns whether jobs go on without this process."""


def scheduler_of(study: Study) -> Scheduler:
    return Scheduler() if study.origin.config.get("slurm") is None else SlurmScheduler()


def prepare(
    study: Study,
    cells: Sequence[CellSpec],
    earlier: Sequence[Run] = (),
    change: Change | None = None,
) -> Dispatch:
    """The run that follows the `earlier` ones. `status` does not pay for these imports."""
    if study.origin.config.get("slurm") is None:
        from envscale.launcher.dispatch.local import LocalRun

        return LocalRun(study, cells, earlier, Allocation(provenance=surrounding_job()))
    from envscale.slurm.submission import Submission

    return Submission.of(study, cells, earlier, change).rehearsed()

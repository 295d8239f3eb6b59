"""A Slurm job, seen from inside. It can do without Slurm's commands, as in a container."""

import contextlib
import math
import os
import signal
import time
from pathlib import Path

from envscale.launcher.dispatch.scheduler import Allocation
from envscale.launcher.run.processes import Interrupted, OutOfTimeError
from envscale.slurm.commands import SlurmError, ask, place_name
from envscale.slurm.config import SlurmConfig
from envscale.slurm.times import slurm_seconds

GRANT_VARIABLE = "ENVSCALE_GRANT"  # from the batch script: the time, then squeue's GRANT_FORMAT
GRANT_FORMAT = "%L %h"
REQUEUE_SUFFIX = ".again"  # of the file that asks the batch script to requeue its job
SPARE_SECONDS = 10  # before the time limit, in which a job ends and is requeued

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


def surrounding_job() -> dict[str, str]:
    """What results record of the job that this process is in, which may be the user's own."""
    return {name: os.environ[key] for name, key in _JOB_VARIABLES.items() if key in os.environ}


def position_under_srun() -> tuple[int, int]:
    """This task's number in its job step, and how many there are."""
    task, tasks = (os.environ.get(f"SLURM_{name}", "") for name in ("PROCID", "STEP_NUM_TASKS"))
    return (int(task), int(tasks)) if task.isdecimal() and tasks.isdecimal() else (0, 1)


class SlurmAllocation(Allocation):
    def __init__(self, request: SlurmConfig, logs: Path) -> None:
        super().__init__(
            node=int(os.environ.get("SLURM_NODEID", 0)),
            nodes=int(os.environ.get("SLURM_JOB_NUM_NODES", 1)),
            restarts=int(os.environ.get("SLURM_RESTART_COUNT", 0)),
            request=vars(request),
            provenance=surrounding_job(),
        )
        self._requeue_request = logs / f"{os.environ['SLURM_JOB_ID']}{REQUEUE_SUFFIX}"
        self._ends_at, self._sharing = math.inf, ""
        self._last_check: float | None = None
        if not self._read(os.environ.get(GRANT_VARIABLE, "")) and self.node == 0:
            self._ask_again()
        self.seconds = max(0.0, self._ends_at - time.time())
        self.provenance["exclusive"] = str(self._is_exclusive(request)).lower()
        self.provenance["place"] = place_name(request.cluster, self.provenance.get("partition", ""))

    def check_time_for(self, seconds: float) -> None:
        """The first repeat always runs, so that every attempt gets further.

        Slurm's own warning signal may come a minute early, and kills the ranks as it does.
        """
        now, last = time.time(), self._last_check
        self._last_check = now
        if last is not None and not self._has_time_for(max(seconds, now - last)):
            raise OutOfTimeError

    def check_time_to_save(self, grace: float) -> None:
        if not self._has_time_for(grace):
            self._requeue_request.touch()  # now, since another node may be the one to end the job
            # If this check came late, a whole grace would end past the limit, with no requeue.
            raise OutOfTimeError(min(grace, self._ends_at - time.time() - SPARE_SECONDS / 2))

    def _has_time_for(self, seconds: float) -> bool:
        done_at = time.time() + seconds + SPARE_SECONDS
        if done_at > self._ends_at:
            self._ask_again()  # the limit may have been raised
        return done_at <= self._ends_at

    def _is_exclusive(self, request: SlurmConfig) -> bool:
        """A partition can overrule the request for a whole node, either way."""
        if exclusive := os.environ.get("SLURM_JOB_EXCLUSIVE"):
            return exclusive in ("NODE", "TOPO")  # since 26.05, whose %h no longer tells
        return self._sharing == "NO" if self._sharing else request.whole_nodes

    def stopped(self, stop: BaseException) -> None:
        """Ask to be requeued if it is the time limit that ended the work."""
        if isinstance(stop, Interrupted) and stop.signal_number == signal.SIGUSR2:
            self._requeue_request.touch()

    def _read(self, grant: str) -> bool:
        match grant.split():
            case [then, time_left, sharing]:
                left, self._sharing = slurm_seconds(time_left), sharing
                self._ends_at = math.inf if left is None else float(then) + left
                return True
        return False

    def _ask_again(self) -> None:
        # The plain id of an array's last task names the whole array.
        array, task = (os.environ.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK"))
        job = f"{array}_{task}" if array else os.environ["SLURM_JOB_ID"]
        with contextlib.suppress(SlurmError):
            answer = ask("squeue", "--noheader", f"--jobs={job}", f"--format={GRANT_FORMAT}")
            self._read(f"{time.time()} {answer}")

"""A Slurm job, seen from inside."""

import math
import os
import sys
import time

from envscale.conf.schema import SlurmConfig
from envscale.conf.units import slurm_seconds
from envscale.slurm.commands import SlurmError, ask

_SPARE_SECONDS = 10
_RECORDED = {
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


class OutOfTimeError(Exception):
    """The next repeat would not end within the job's time limit."""


class Allocation:
    def __init__(self) -> None:
        self.node = int(os.environ.get("SLURM_NODEID", 0))
        nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        self.position = self.node, nodes, int(os.environ.get("SLURM_RESTART_COUNT", 0))
        # The plain id of an array's last task names the whole array.
        array, task = (os.environ.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK"))
        self._id = f"{array}_{task}" if array else os.environ["SLURM_JOB_ID"]
        self._ends_at = -math.inf
        self._last_check: float | None = None

    def check_time_for(self, seconds: float) -> None:
        """Call before each repeat. The first always runs, so that every attempt gets further.

        Slurm's own warning signal may come a minute early, and kills the ranks as it does.
        """
        now, last = time.monotonic(), self._last_check
        self._last_check = now
        if last is None:
            return
        needed = max(seconds, now - last) + _SPARE_SECONDS
        if now + needed > self._ends_at:
            self._ends_at = now + self._time_left()  # the limit may have been raised
        if now + needed > self._ends_at:
            raise OutOfTimeError("the job's time limit was near")

    def _time_left(self) -> float:
        try:
            left = slurm_seconds(ask("squeue", "--noheader", f"--jobs={self._id}", "--format=%L"))
        except SlurmError:
            return math.inf
        return math.inf if left is None else left

    def requeue(self) -> None:
        try:
            ask("scontrol", "requeue", self._id)
        except SlurmError as error:
            print(f"could not requeue the job: {error}", file=sys.stderr)


def slurm_provenance(slurm: SlurmConfig | None) -> dict[str, str]:
    """Also for `envscale run` inside somebody's own job, where `slurm` is None."""
    found = {name: os.environ[key] for name, key in _RECORDED.items() if key in os.environ}
    return found if slurm is None else found | {"exclusive": str(slurm.whole_nodes).lower()}

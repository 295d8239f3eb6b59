"""A Slurm job, seen from inside."""

import math
import os
import signal
import sys
import time

from envscale.conf.schema import SlurmConfig
from envscale.conf.units import slurm_seconds
from envscale.launcher.dispatch.scheduler import Allocation, OutOfTimeError
from envscale.launcher.processes import Interrupted
from envscale.slurm.commands import SlurmError, ask

_SPARE_SECONDS = 10


class SlurmAllocation(Allocation):
    request: SlurmConfig

    def __init__(self, request: SlurmConfig) -> None:
        self.request = request
        self.node = int(os.environ.get("SLURM_NODEID", 0))
        self.nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        self.restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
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

    def provenance(self) -> dict[str, str]:
        return super().provenance() | {"exclusive": str(self.request.whole_nodes).lower()}

    def stopped(self, stop: BaseException) -> None:
        warned = isinstance(stop, Interrupted) and stop.signal_number == signal.SIGUSR2
        if self.node == 0 and (warned or isinstance(stop, OutOfTimeError)):
            try:
                ask("scontrol", "requeue", self._id)
            except SlurmError as error:
                print(f"could not requeue the job: {error}", file=sys.stderr)

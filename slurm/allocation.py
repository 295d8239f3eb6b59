"""A Slurm job, seen from inside. It can do without Slurm's commands, as in a container."""

import contextlib
import math
import os
import signal
import time
from pathlib import Path

from envscale.launcher.dispatch.scheduler import Allocation, OutOfTimeError
from envscale.launcher.run.processes import Interrupted
from envscale.slurm.commands import SlurmError, ask, place_name
from envscale.slurm.config import SlurmConfig
from envscale.study.units import slurm_seconds

GRANT_VARIABLE = "ENVSCALE_GRANT"  # from the batch script: the time, then squeue's GRANT_FORMAT
GRANT_FORMAT = "%L %h"
REQUEUE_SUFFIX = ".again"  # of the file that asks the batch script to requeue its job

_SPARE_SECONDS = 10


class SlurmAllocation(Allocation):
    request: SlurmConfig

    def __init__(self, request: SlurmConfig, logs: Path) -> None:
        self.request = request
        self.node = int(os.environ.get("SLURM_NODEID", 0))
        self.nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        self.restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        self._requeue_request = logs / f"{os.environ['SLURM_JOB_ID']}{REQUEUE_SUFFIX}"
        self._ends_at, self._sharing = math.inf, ""
        self._last_check: float | None = None
        if not self._read(os.environ.get(GRANT_VARIABLE, "")) and self.node == 0:
            self._ask_again()

    def check_time_for(self, seconds: float) -> None:
        """The first repeat always runs, so that every attempt gets further.

        Slurm's own warning signal may come a minute early, and kills the ranks as it does.
        """
        now, last = time.time(), self._last_check
        self._last_check = now
        if last is None:
            return
        needed = max(seconds, now - last) + _SPARE_SECONDS
        if now + needed > self._ends_at:
            self._ask_again()  # the limit may have been raised
        if now + needed > self._ends_at:
            raise OutOfTimeError("the job's time limit was near")

    def provenance(self) -> dict[str, str]:
        """A partition can overrule the request for a whole node, either way."""
        if exclusive := os.environ.get("SLURM_JOB_EXCLUSIVE"):
            granted = exclusive in ("NODE", "TOPO")  # since 26.05, whose %h no longer tells
        elif self._sharing:
            granted = self._sharing == "NO"
        else:
            granted = self.request.whole_nodes
        found = super().provenance()
        place = place_name(self.request.cluster, found.get("partition", ""))
        return found | {"exclusive": str(granted).lower(), "place": place}

    def stopped(self, stop: BaseException) -> None:
        warned = isinstance(stop, Interrupted) and stop.signal_number == signal.SIGUSR2
        if warned or isinstance(stop, OutOfTimeError):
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

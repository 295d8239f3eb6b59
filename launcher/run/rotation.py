"""A one-worker cell takes its turns on each of the CPUs that the wider cells beside it use.

On a shared host one CPU can be slower than the next for many seconds. Every speed-up is measured
from one worker, so on a fixed CPU that difference would go into them all.
"""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Collection, Iterable

from envscale.launcher.topology import Topology
from envscale.system.proc import PROC


class CpuRotation:
    def __init__(self, home: int, used: Collection[int], machine: Topology) -> None:
        """It visits only cores like its own: of that kind, on that L3 cache and NUMA node."""
        kinds = {c.cpus: dataclasses.replace(c, cpus=()) for c in machine.cores}
        own_cpus, own_kind = next(item for item in kinds.items() if home in item[0])
        alike = (cpus for cpus, kind in kinds.items() if kind == own_kind and cpus != own_cpus)
        self.cpus = (home, *(cpus[0] for cpus in alike if cpus[0] in used))
        self._order = itertools.cycle(self.cpus)
        self.home = home  # one of `cpus`: where its processes start and end
        self._at: int | None = None  # None until it first moves

    def move_on(self, pids: Iterable[int]) -> None:
        self._move(pids, next(self._order))

    def return_home(self, pids: Iterable[int]) -> None:
        self._move(pids, self.home)

    def _move(self, pids: Iterable[int], cpu: int) -> None:
        """A thread that has left the cell's CPU by itself stays there, and is reported."""
        at = self.home if self._at is None else self._at
        if cpu == at:
            return
        for pid in pids:
            for task in PROC.glob(f"{pid}/task/*"):
                with contextlib.suppress(OSError):  # it has just ended
                    if os.sched_getaffinity(int(task.name)) == {at}:
                        os.sched_setaffinity(int(task.name), {cpu})
        self._at = cpu

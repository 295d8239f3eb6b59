"""The CPUs that this process has, beside those that it could have."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from envscale.system.cpus import allowed_cpus, cpu_quota, cpus_within_quota
from envscale.system.proc import read_kernel_file


@dataclass(frozen=True)
class Machine:
    mask: tuple[int, ...]
    cores: int  # in the mask
    granted: tuple[int, ...]  # what the mask could be widened to
    granted_cores: int
    online: int
    quota: float | None

    @property
    def default_workers(self) -> int:
        """One for each core: a core's second thread adds too little to be judged as a CPU."""
        return max(2, cpus_within_quota(self.cores, self.quota))


def this_machine(confined_to: Sequence[int] = ()) -> Machine:
    """A cell that is confined to some CPUs on purpose is judged as if it had no others."""
    if mask := tuple(sorted(confined_to)):
        cores = _count_cores(mask)
        return Machine(mask, cores, mask, cores, len(mask), cpu_quota())
    mask, online = allowed_cpus(), os.cpu_count() or 1
    with ThreadPoolExecutor(1) as spare_thread:
        granted = spare_thread.submit(_widest_mask).result()
    # Slurm without cgroups confines a job by its mask alone: the rest is other jobs'.
    allocated = os.environ.get("SLURM_CPUS_ON_NODE", "")
    if allocated.isdigit():
        others = [cpu for cpu in granted if cpu not in mask]
        granted = tuple(sorted([*mask, *others[: max(0, int(allocated) - len(mask))]]))
    return Machine(mask, _count_cores(mask), granted, _count_cores(granted), online, cpu_quota())


def _widest_mask() -> tuple[int, ...]:
    """The kernel clips a request to the cpuset. Only the calling thread's mask changes."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(max(os.sysconf("SC_NPROCESSORS_CONF"), 1024)))
    return allowed_cpus()


def _count_cores(cpus: Iterable[int]) -> int:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({read_kernel_file(Path(siblings.format(cpu))) or cpu for cpu in cpus})

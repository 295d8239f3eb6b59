"""How much CPU this process may use: its affinity mask and its cgroup's quota (v1 and v2)."""

import contextlib
import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from envscale.system.cgroups import cgroup_folders
from envscale.system.proc import read_kernel_file

_ROOT = Path("/")


@dataclass(frozen=True)
class Throttling:
    """A cgroup's counters since it was made. Subtract two readings to get an interval's."""

    periods: int = 0
    throttled_periods: int = 0
    throttled_seconds: float = 0.0

    def __sub__(self, earlier: "Throttling") -> "Throttling":
        return Throttling(
            self.periods - earlier.periods,
            self.throttled_periods - earlier.throttled_periods,
            self.throttled_seconds - earlier.throttled_seconds,
        )

    @property
    def fraction(self) -> float:
        """The share of scheduling periods in which the quota ran out."""
        return self.throttled_periods / self.periods if self.periods else 0.0


def allowed_cpus() -> tuple[int, ...]:
    """The calling thread's mask, which the kernel has already clipped to the cpuset."""
    return tuple(sorted(os.sched_getaffinity(0)))


def cpu_quota(root: Path = _ROOT) -> float | None:
    """The tightest quota of this cgroup and those above it, in CPUs; None without one."""
    tightest = _tightest_cgroup(root)
    return tightest[0] if tightest else None


def cpus_within_quota(count: int, quota: float | None) -> int:
    """How many of `count` CPUs can be kept busy. Rounds down: one thread more stalls them all."""
    return count if quota is None else min(count, max(1, math.floor(quota)))


def usable_cpu_count() -> int:
    """How many threads can run flat out."""
    return cpus_within_quota(len(allowed_cpus()), cpu_quota())


def throttling(root: Path = _ROOT) -> Throttling | None:
    """The counters of the cgroup whose quota is tightest; None without a quota."""
    tightest = _tightest_cgroup(root)
    if tightest is None:
        return None
    rows = (line.split() for line in read_kernel_file(tightest[1] / "cpu.stat").splitlines())
    stat = {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}
    seconds = stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9
    return Throttling(stat.get("nr_periods", 0), stat.get("nr_throttled", 0), seconds)


def _tightest_cgroup(root: Path) -> tuple[float, Path] | None:
    quotas = ((_quota_of(folder), folder) for folder in cgroup_folders("cpu", root))
    return min(((quota, folder) for quota, folder in quotas if quota), default=None)


def _quota_of(folder: Path) -> float | None:
    fields = read_kernel_file(folder / "cpu.max").split() or [
        read_kernel_file(folder / name).strip()
        for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    try:
        quota, period = map(int, fields)
    except ValueError:  # "max", or no such files
        return None
    return quota / period if quota > 0 and period > 0 else None


@dataclass(frozen=True)
class CpuLimits:
    """The CPUs that this process has, beside those that it could have."""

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


def cpu_limits(confined_to: Sequence[int] = ()) -> CpuLimits:
    """A cell that is confined to some CPUs on purpose is judged as if it had no others."""
    if mask := tuple(sorted(confined_to)):
        cores = _count_cores(mask)
        return CpuLimits(mask, cores, mask, cores, len(mask), cpu_quota())
    mask, online = allowed_cpus(), os.cpu_count() or 1
    with ThreadPoolExecutor(1) as spare_thread:
        granted = spare_thread.submit(_widest_mask).result()
    # Slurm without cgroups confines a job by its mask alone: the rest is other jobs'.
    allocated = os.environ.get("SLURM_CPUS_ON_NODE", "")
    if allocated.isdigit():
        others = [cpu for cpu in granted if cpu not in mask]
        granted = tuple(sorted([*mask, *others[: max(0, int(allocated) - len(mask))]]))
    return CpuLimits(mask, _count_cores(mask), granted, _count_cores(granted), online, cpu_quota())


def _widest_mask() -> tuple[int, ...]:
    """The kernel clips a request to the cpuset. Only the calling thread's mask changes."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(max(os.sysconf("SC_NPROCESSORS_CONF"), 1024)))
    return allowed_cpus()


def _count_cores(cpus: Iterable[int]) -> int:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({read_kernel_file(Path(siblings.format(cpu))) or cpu for cpu in cpus})

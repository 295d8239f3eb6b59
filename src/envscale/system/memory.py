"""How much more memory this process may take."""

import math
import re
from pathlib import Path

from envscale.system.cgroups import cgroup_folders
from envscale.system.proc import read_kernel_file

_ROOT = Path("/")
_LIMIT_AND_USE = (
    ("memory.max", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def available_bytes(root: Path = _ROOT) -> float:
    """The least that the machine and any of its cgroups have left; infinite if none tells."""
    free = re.search(r"MemAvailable:\s*(\d+)", read_kernel_file(root / "proc/meminfo"))
    in_cgroups = map(_left_in, cgroup_folders("memory", root))
    return min([1024 * int(free[1]) if free else math.inf, *in_cgroups])


def _left_in(cgroup: Path) -> float:
    for names in _LIMIT_AND_USE:
        limit, used = (read_kernel_file(cgroup / name).strip() for name in names)
        if limit.isdigit() and used.isdigit():
            # Cached files count as used, but give way. Version 1 lists its subtree's totals last.
            pattern = r"^(?:total_)?(?:in)?active_file (\d+)"
            cached = re.findall(pattern, read_kernel_file(cgroup / "memory.stat"), re.M)[-2:]
            return max(0, int(limit) - int(used) + sum(map(int, cached)))
    return math.inf

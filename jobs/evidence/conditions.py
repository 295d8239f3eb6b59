"""Evidence of whatever else could have changed a measurement: neighbours, quota, heat, clock."""

import platform
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envscale.study.sample import Conditions
from envscale.system.cpus import throttling
from envscale.system.energy import Reading, energy_meter, mean_watts
from envscale.system.proc import cpu_seconds_of, read_kernel_file

_ROOT = Path("/")


@dataclass(frozen=True)
class Counters:
    """The kernel's running totals for a set of CPUs."""

    busy_seconds: float
    stolen_seconds: float
    total_seconds: float
    throttled_seconds: float | None
    thermal_throttles: int | None
    energy: Reading | None = None


def read_counters(cpus: Sequence[int], root: Path = _ROOT) -> Counters:
    seconds = cpu_seconds_of(cpus, root / "proc")
    quota = throttling(root)
    heat = _per_cpu(cpus, "thermal_throttle/core_throttle_count", root)
    return Counters(
        busy_seconds=seconds.tasks + seconds.interrupts,
        stolen_seconds=seconds.stolen,
        total_seconds=seconds.total,
        throttled_seconds=quota.throttled_seconds if quota else None,
        thermal_throttles=sum(heat) if heat else None,
        energy=energy_meter(root).read(),
    )


def during(spans: Sequence[tuple[Counters, Counters]], own_share: float) -> Conditions:
    """Over the spans between readings, in which the rank itself used that share of its CPUs."""

    def grown(name: str) -> Any:
        ends = [(getattr(before, name), getattr(after, name)) for before, after in spans]
        return None if any(None in pair for pair in ends) else sum(b - a for a, b in ends)

    total = grown("total_seconds")
    foreign = max(0.0, grown("busy_seconds") / total - own_share) if total > 0 else None
    return Conditions(
        foreign_share=foreign and round(foreign, 4),
        steal_share=round(grown("stolen_seconds") / total, 4) if total > 0 else None,
        throttled_seconds=grown("throttled_seconds"),
        thermal_throttles=grown("thermal_throttles"),
        watts=mean_watts([(before.energy, after.energy) for before, after in spans]),
    )


def frequency_mhz(cpus: Sequence[int], root: Path = _ROOT) -> float | None:
    if kilohertz := _per_cpu(cpus, "cpufreq/scaling_cur_freq", root):
        return statistics.fmean(kilohertz) / 1000
    pattern = r"processor\s*: (\d+)\n(?:.+\n)*?cpu MHz\s*: ([\d.]+)"
    listed = re.findall(pattern, read_kernel_file(root / "proc/cpuinfo"))
    megahertz = [float(value) for cpu, value in listed if int(cpu) in cpus]
    return statistics.fmean(megahertz) if megahertz else None


def cpu_model(root: Path = _ROOT) -> str:
    named = re.search(
        r"^(?:model name|cpu)\s*: (.+)", read_kernel_file(root / "proc/cpuinfo"), re.M
    )
    return " ".join(named[1].split()) if named else platform.machine()


def _per_cpu(cpus: Sequence[int], name: str, root: Path) -> list[int]:
    texts = (
        read_kernel_file(root / f"sys/devices/system/cpu/cpu{cpu}/{name}").strip() for cpu in cpus
    )
    return [int(text) for text in texts if text.isdigit()]

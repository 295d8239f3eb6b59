"""The energy that the CPU packages have used, where RAPL's counters can be read."""

import functools
import time
from pathlib import Path
from typing import NamedTuple

from envscale.system.proc import read_kernel_file

_MOST_WATTS = 1000  # of one package: it says how soon a counter could go round unseen


class Reading(NamedTuple):
    joules: float
    seconds: float
    gaps: int  # between two readings with the same number, no round of a counter was missed


class EnergyMeter:
    """The counters go round within minutes, so read it often during anything longer."""

    def __init__(self, root: Path) -> None:
        self._ranges = {
            zone / "energy_uj": size
            for zone in root.glob("sys/class/powercap/intel-rapl:*")  # AMD's have that name too
            if read_kernel_file(zone / "name").startswith("package")
            and (size := _number(zone / "max_energy_range_uj"))
        }
        self._counts: dict[Path, int] = {}
        self._last = Reading(0.0, time.monotonic(), 0)

    def read(self) -> Reading | None:
        counts = {path: count for path in self._ranges if (count := _number(path)) is not None}
        if not counts or len(counts) < len(self._ranges):
            return None
        joules, then, gaps = self._last
        for path, count in counts.items():
            joules += (count - self._counts.get(path, count)) % self._ranges[path] / 1e6
        now = time.monotonic()
        gaps += (now - then) * _MOST_WATTS > min(self._ranges.values()) / 1e6
        self._counts, self._last = counts, Reading(joules, now, gaps)
        return self._last


@functools.cache
def energy_meter(root: Path) -> EnergyMeter:
    """One for the whole process, so that any reading keeps count of the rounds for all."""
    return EnergyMeter(root)


def mean_watts(spans: list[tuple[Reading | None, Reading | None]]) -> float | None:
    whole = [(a, b) for a, b in spans if a and b and a.gaps == b.gaps]
    seconds = sum(b.seconds - a.seconds for a, b in whole)
    return sum(b.joules - a.joules for a, b in whole) / seconds if seconds else None


def _number(path: Path) -> int | None:
    text = read_kernel_file(path).strip()
    return int(text) if text.isdigit() else None

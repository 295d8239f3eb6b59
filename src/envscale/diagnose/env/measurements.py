"""What the probe is asked, and what it finds out about an env."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.diagnose.usage import Load
from envscale.system.cpus import CpuLimits

Seconds = NDArray[np.float64]
REQUEST_FILE, STAGE_FILE, RESULT_FILE = "request", "stage", "result"
BAD_ENV = 2  # the probe's exit status


@dataclass(frozen=True)
class Request:
    env: str
    kwargs: dict[str, Any]
    workers: int | None
    seconds: float
    timeout: float


@dataclass(frozen=True)
class Calls:
    """An entry for each step or reset, timed inside the worker."""

    wall: Seconds
    cpu: Seconds  # of the calling thread
    waiting: Seconds  # for a free CPU
    is_reset: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: Iterable[tuple[float, float, float, bool]]) -> "Calls":
        wall, cpu, waiting, is_reset = np.array(list(rows), np.float64).reshape(-1, 4).T
        return cls(wall, cpu, waiting, is_reset != 0)

    @property
    def own(self) -> Seconds:
        """What each would have taken with a CPU to itself."""
        return np.maximum(self.wall - self.waiting, self.cpu)

    @property
    def blocked(self) -> Seconds:
        """Asleep: in a lock, a socket, a disk or a `sleep`."""
        return self.own - self.cpu


@dataclass(frozen=True)
class Rung:
    """Some workers in lock step, with an env each."""

    workers: int
    steps_per_second: float
    busy: tuple[float, ...]  # the share of the time that each spent in its env


@dataclass(frozen=True)
class HandOff:
    """Seconds that a batch takes with stand-ins for the envs, which do no work."""

    bare: float
    observations: float  # more, with the env's observations
    infos: float  # more, with its infos

    @property
    def total(self) -> float:
        return self.bare + self.observations + self.infos


@dataclass(frozen=True)
class EnvMeasurements:
    env: str  # the arguments of `envscale.make` that name it, as source code
    machine: CpuLimits
    workers: int
    workers_given: bool
    agents: int | None
    observation_bytes: int
    info_bytes: int
    busy_threads: int  # of one env that runs alone
    first_resets: Seconds
    alone: Calls  # the same envs as below, one at a time
    together: Calls
    load: Load  # while together
    hand_off: HandOff
    ladder: list[Rung]
    configurations: dict[str, float] = field(default_factory=dict)  # source code, with its steps/s

"""Cells into jobs, and jobs into arrays."""

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass

from envscale.errors import UsageError
from envscale.jobs.program.command import continues
from envscale.launcher.grouping import job_seconds, jobs_of, waves_of
from envscale.launcher.placement import PlacementRequest
from envscale.launcher.topology import Topology
from envscale.launcher.wording import describe, say
from envscale.slurm.config import SlurmConfig
from envscale.slurm.site import Target
from envscale.slurm.times import limit_seconds, slurm_minutes
from envscale.study.spec import CellSpec

_SAFETY_FACTOR = 1.25
_START_UP_MINUTES = 3


@dataclass(frozen=True)
class Array:
    """Jobs that ask for the same resources."""

    jobs: Sequence[Sequence[CellSpec]]
    request: SlurmConfig
    target: Target
    nodes: int
    cpus: int | None  # None: whole nodes
    minutes: float | None  # infinite: no limit. None: the cluster's default

    @property
    def cells(self) -> list[CellSpec]:
        return [cell for job in self.jobs for cell in job]

    @property
    def is_open_ended(self) -> bool:
        return _is_open_ended(self.jobs[0])

    @property
    def job_seconds(self) -> list[float]:
        """How long each may take. Infinite where there is neither an estimate nor a limit."""
        if self.is_open_ended:
            return [60 * (self.minutes or math.inf)] * len(self.jobs)
        return [job_seconds(job, self.target.machine) for job in self.jobs]

    def __str__(self) -> str:
        share = "whole" if self.cpus is None else f"{self.cpus} CPUs each"
        time = f", {self.minutes} min" if self.minutes and math.isfinite(self.minutes) else ""
        return f"the request (nodes={self.nodes}, {share}{time})"

    @property
    def node_hours(self) -> float:
        """A part of a node counts as that part."""
        threads = (self.cpus or math.inf) * self.target.limits.threads_per_cpu
        share = min(1.0, threads / self.target.machine.shape.cpus)
        return self.nodes * share * sum(self.job_seconds) / 3600


def pack(cells: Sequence[CellSpec], slurm: SlurmConfig, target: Target) -> list[Array]:
    limits, machine = target.limits, target.machine
    if slurm.nodelist and target.nodes and not target.nodes[0].in_service:
        say(f"{slurm.nodelist} is out of service; its cells stay missing until you `resume`")
        return []
    asked = None if slurm.time is None else slurm_minutes("slurm.time", slurm.time)
    if asked and limits.minutes and asked > limits.minutes:
        raise UsageError(
            f"slurm.time={slurm.time} is more than the {limits.minutes:.0f} minutes that "
            f"{limits.set_by} allows, so Slurm would hold the jobs for ever"
        )
    longest = asked or limits.minutes or math.inf
    for cell in cells:
        if cell.warmup + cell.duration >= 60 * longest and not continues(cell):
            problem = f"one repeat of {describe(cell)} is longer than the time limit"
            raise UsageError(f"{problem} of {longest} min; raise slurm.time or lower duration")
    budget = min(limit_seconds("slurm.pack", slurm.pack), 60 * longest / _SAFETY_FACTOR)
    shapes = collections.defaultdict(list)
    for job in jobs_of(cells, budget, machine):
        waves = waves_of(job, machine) or [[cell] for cell in job]
        threads = max(_threads_needed(wave, machine) for wave in waves)
        cpus = slurm.cpus or math.ceil(threads / limits.threads_per_cpu)
        shapes[job[0].nodes, None if slurm.whole_nodes else cpus, _is_open_ended(job)].append(job)
    size = min(limits.array_size, slurm.max_array or limits.array_size)
    arrays = []
    for (nodes, shared_cpus, _), jobs in shapes.items():
        for start in range(0, len(jobs), size):
            chunk = jobs[start : start + size]
            minutes = asked or _minutes_for(chunk, target)
            arrays.append(Array(chunk, slurm, target, nodes, shared_cpus, minutes))
    return arrays


def _is_open_ended(job: Sequence[CellSpec]) -> bool:
    """Whether it has a program of which nothing tells how long it runs."""
    return any(cell.command and not cell.duration for cell in job)


def _threads_needed(wave: Sequence[CellSpec], machine: Topology) -> int:
    """For cells that run at once. Unless told to share cores, a worker gets a whole one."""
    threads = machine.shape.cpus // machine.shape.cores
    requests = [PlacementRequest(**cell.placement) for cell in wave]
    cores = max(request.reserve for request in requests)
    for cell, request in zip(wave, requests, strict=True):
        cores += math.ceil(cell.workers / threads) if request.smt == "together" else cell.workers
    return min(cores * threads, len(machine.cpus))


def _minutes_for(jobs: Sequence[Sequence[CellSpec]], target: Target) -> float | None:
    limits = target.limits
    if _is_open_ended(jobs[0]):
        return limits.minutes  # a guess that fell short would have the program killed
    longest = max(job_seconds(job, target.machine) for job in jobs)
    estimate = math.ceil(_SAFETY_FACTOR * longest / 60)
    return min(estimate + _START_UP_MINUTES, limits.minutes or math.inf)

"""Where a run goes beside others, as a pure function of the machine and of what they have."""

import collections
import dataclasses
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from envscale.jobs.availability import method_named
from envscale.launcher.placement import (
    PlacementRequest,
    RankPlacement,
    capacity,
    eligible_cores,
    place,
)
from envscale.launcher.topology import Core, Gpu, Topology
from envscale.study.spec import CellSpec
from envscale.system.groups import split_by


class Demand(NamedTuple):
    """All that placement needs to know of a program's cell."""

    request: PlacementRequest
    workers: int
    split: bool  # into a rank for each NUMA node, GPU or the like

    @classmethod
    def of(cls, cell: CellSpec) -> "Demand":
        split = method_named(cell.method.name).rank_per_numa_node
        return cls(PlacementRequest(**cell.placement), cell.workers, split)


def place_beside(
    topology: Topology, demand: Demand, others: Sequence[RankPlacement]
) -> tuple[RankPlacement, ...]:
    """Ranks like those that it would have alone, on cores of which the others use no thread.

    There are none if it has to wait. Raises PlacementError if the machine is too small for it.
    """
    alone = place(topology, *demand)
    if sum(len(rank.cpus) for rank in [*alone, *others]) > topology.usable_cpu_count:
        return ()
    request = dataclasses.replace(demand.request, reserve=0)  # `free` has none of the reserved
    eligible = eligible_cores(topology, demand.request)
    taken, cores_needed = _cores_of(topology, others), len(_cores_of(topology, alone))
    free = [core for core in eligible if core not in taken]
    gpus = _least_used(topology.gpus, others)
    if demand.split and request.rank_per == "gpu" and any(r.gpu in gpus for r in others):
        return ()  # its ranks have a GPU each to themselves
    choices = [free]
    if not demand.split and cores_needed <= max(map(len, _by_node(eligible))):
        choices = sorted(_by_node(free), key=lambda cores: (not _near(gpus, cores), -len(cores)))
        # A scheduler grants so many cores, not so many of each node, and none should lie idle.
        choices += [free] if len(topology.cpus) < topology.shape.cpus else []
    for cores in (each for each in choices if len(each) >= cores_needed):
        part = topology.restricted(cpu for core in cores for cpu in core.cpus)
        part = dataclasses.replace(part, gpus=tuple(gpus))
        if capacity(part, request) < demand.workers:
            continue
        ranks = place(part, request, demand.workers, demand.split)
        if _sizes(ranks) == _sizes(alone):
            gpu = next(iter(_near(gpus, cores) or gpus), None)
            return tuple(dataclasses.replace(rank, gpu=rank.gpu or gpu) for rank in ranks)
    return () if others else alone


@lru_cache(maxsize=256)
def at_once(topology: Topology, demand: Demand) -> int:
    """How many such runs fill the machine."""
    count = 0
    placed: list[RankPlacement] = []
    while ranks := place_beside(topology, demand, placed):
        count += 1
        placed += ranks
    return max(1, count)


def _cores_of(topology: Topology, ranks: Sequence[RankPlacement]) -> set[Core]:
    cpus = {cpu for rank in ranks for cpu in rank.cpus}
    return {core for core in topology.cores if not cpus.isdisjoint(core.cpus)}


def _by_node(cores: Sequence[Core]) -> list[list[Core]]:
    return split_by(cores, lambda core: core.domain)


def _least_used(gpus: Sequence[Gpu], others: Sequence[RankPlacement]) -> list[Gpu]:
    users = collections.Counter(rank.gpu for rank in others)
    fewest = min((users[gpu] for gpu in gpus), default=0)
    return [gpu for gpu in gpus if users[gpu] == fewest]


def _near(gpus: Sequence[Gpu], cores: Sequence[Core]) -> list[Gpu]:
    return [gpu for gpu in gpus if cores[0].cpus[0] in gpu.cpus]


def _sizes(ranks: Sequence[RankPlacement]) -> list[int]:
    return sorted(len(rank.cpus) for rank in ranks)

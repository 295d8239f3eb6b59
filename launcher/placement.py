"""Each worker's CPU and each rank's memory, as a pure function of machine and request."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

from envscale.errors import UsageError, unknown_name
from envscale.jobs.availability import method_named
from envscale.launcher.topology import Core, Gpu, Topology
from envscale.study.spec import CellSpec
from envscale.system.cpus import cpus_within_quota
from envscale.system.groups import split_by
from envscale.system.text import counted

_Item = TypeVar("_Item")

CHOICES = {
    "order": ("compact", "scatter"),
    "smt": ("last", "off", "together"),
    "rank_per": ("node", "l3", "package", "gpu"),
    "cores": ("all", "performance", "efficiency"),
    "memory": ("preferred", "bind", "interleave", "none"),
}

_RANK_KEYS: dict[str, Callable[[Core], Hashable]] = {
    "node": lambda core: core.domain,
    # With sub-NUMA clustering one L3 spans several nodes; a rank still does not.
    "l3": lambda core: (core.domain, core.l3),
    "package": lambda core: core.package,
}


class PlacementError(UsageError):
    """The machine cannot give what was asked for."""


@dataclass(frozen=True)
class PlacementRequest:
    """How to place workers; docs/configs.md describes each field."""

    order: str = "compact"
    smt: str = "last"
    rank_per: str = "node"
    cores: str = "all"
    reserve: int = 0
    memory: str = "preferred"
    pin: bool = True

    def __post_init__(self) -> None:
        if self.smt in (False, "False"):  # YAML reads an unquoted `off` so
            object.__setattr__(self, "smt", "off")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                refusal = unknown_name(f"placement.{name}", str(value), choices)
                raise UsageError(f"{refusal} (one of {', '.join(choices)})")
        if type(self.reserve) is not int or self.reserve < 0:
            raise UsageError(f"placement.reserve must be 0 or more cores, not {self.reserve!r}")
        if type(self.pin) is not bool:
            raise UsageError(f"placement.pin must be true or false, not {self.pin!r}")


@dataclass(frozen=True)
class RankPlacement:
    """One process of a cell."""

    cpus: tuple[int, ...]  # one for each worker, in the workers' order
    nodes: tuple[int, ...]  # the memory local to those CPUs; empty if some have none
    memory: str  # preferred, bind, interleave, local (the toucher's node) or none
    pin: bool  # false: the workers move freely among `cpus`
    gpu: Gpu | None = None


class _Slot(NamedTuple):
    cpu: int
    core: Core
    gpu: Gpu | None = None  # whose core it is, where each has a rank


def capacity(topology: Topology, request: PlacementRequest) -> int:
    """The most workers that `place` accepts."""
    return cpus_within_quota(len(_slots(topology, request, False)), topology.quota)


def plan_ranks(cell: CellSpec, topology: Topology) -> tuple[RankPlacement, ...]:
    """Where the cell's ranks go on one machine. Raises PlacementError if they do not fit."""
    method, request = method_named(cell.method.name), PlacementRequest(**cell.placement)
    if method.rank_per_worker:
        return place_each(topology, request, cell.workers)
    if method.spans_numa_nodes:
        return (_rank(_take(topology, request, cell.workers, split=True), request),)
    return place(topology, request, cell.workers, method.rank_per_numa_node)


@lru_cache(maxsize=4096)
def place(
    topology: Topology, request: PlacementRequest, workers: int, split: bool = False
) -> tuple[RankPlacement, ...]:
    """A CPU of its own for each of `workers`: in one rank, or `split` evenly over several."""
    chosen = _take(topology, request, workers, split)
    if not split:
        return (_rank(chosen, request),)
    if request.rank_per == "gpu":
        shares = ([slot for slot in chosen if slot.gpu == gpu] for gpu in topology.gpus)
        return tuple(_rank(slots, request, slots[0].gpu) for slots in shares if slots)
    rank_key = _RANK_KEYS[request.rank_per]
    groups = split_by(chosen, lambda slot: rank_key(slot.core))
    groups.sort(key=lambda slots: _position(slots[0].core))
    return tuple(_rank(slots, request) for slots in groups)


def place_each(
    topology: Topology, request: PlacementRequest, workers: int
) -> tuple[RankPlacement, ...]:
    """A rank for each of `workers`, on a CPU of its own."""
    return tuple(_rank([slot], request) for slot in _take(topology, request, workers))


def _take(
    topology: Topology, request: PlacementRequest, workers: int, split: bool = False
) -> tuple[_Slot, ...]:
    if not 1 <= workers <= capacity(topology, request):
        raise PlacementError(_refusal(topology, request, workers))
    return _slots(topology, request, split)[:workers]


def _rank(
    slots: Sequence[_Slot], request: PlacementRequest, gpu: Gpu | None = None
) -> RankPlacement:
    homes = {slot.core.node for slot in slots}
    nodes = () if None in homes else tuple(sorted(home for home in homes if home is not None))
    memory = request.memory
    # numactl refuses a node without allowed memory, and a preference for one node of several
    # would beat first touch.
    if memory != "none" and (not nodes or (memory == "preferred" and len(nodes) > 1)):
        memory = "local"
    return RankPlacement(tuple(slot.cpu for slot in slots), nodes, memory, request.pin, gpu)


@lru_cache(maxsize=256)
def _slots(topology: Topology, request: PlacementRequest, split: bool) -> tuple[_Slot, ...]:
    """Every CPU that the request may use, best first. A cell takes a prefix."""
    cores = eligible_cores(topology, request)
    gpu_of: dict[Core, Gpu] = {}
    if request.rank_per == "gpu":
        gpu_of = _shared_among(topology.gpus, cores)
        cores = [core for core in cores if core in gpu_of]
    domains = split_by(cores, _RANK_KEYS.get(request.rank_per, gpu_of.get)) if split else [cores]
    most_threads = max((len(core.cpus) for core in cores), default=0)
    passes = {  # the threads of a core that each pass over the cores takes
        "last": [slice(thread, thread + 1) for thread in range(most_threads)],
        "off": [slice(1)],
        "together": [slice(None)],
    }[request.smt]
    levels = ("package", "node", "l3") if request.order == "scatter" else ()
    slots: list[_Slot] = []
    # A slow core of its own comes before half of a fast one.
    for threads, efficient in itertools.product(passes, (False, True)):
        fitting = ([c for c in d if c.efficient == efficient and c.cpus[threads]] for d in domains)
        for core in _round_robin(_scattered(each, levels) for each in fitting):
            slots += [_Slot(cpu, core, gpu_of.get(core)) for cpu in core.cpus[threads]]
    return tuple(slots)


def _shared_among(gpus: Sequence[Gpu], cores: Sequence[Core]) -> dict[Core, Gpu]:
    """Each GPU gets an even run of the cores near it, or of other cores if none near is allowed."""
    owners: dict[Core, Gpu] = {}

    def share(takers: Sequence[Gpu], free: Sequence[Core]) -> None:
        owners.update({core: takers[n * len(takers) // len(free)] for n, core in enumerate(free)})

    for alike in sorted(split_by(gpus, lambda gpu: gpu.cpus), key=lambda each: len(each[0].cpus)):
        share(alike, [c for c in cores if c.cpus[0] in alike[0].cpus and c not in owners])
    if wanting := [gpu for gpu in gpus if gpu not in owners.values()]:
        share(wanting, [core for core in cores if core not in owners])
    if set(gpus) - set(owners.values()):
        share(gpus, cores)
    return owners


def eligible_cores(topology: Topology, request: PlacementRequest) -> list[Core]:
    cores = sorted(topology.cores, key=_position)
    # Reserve from each node in turn, so that ranks stay equal; a hybrid chip's slow cores first.
    spare_first = _round_robin(split_by(cores, lambda core: core.domain))
    reserved = set(sorted(spare_first, key=lambda core: not core.efficient)[: request.reserve])
    kinds = {"all": (False, True), "performance": (False,), "efficiency": (True,)}[request.cores]
    return [core for core in cores if core not in reserved and core.efficient in kinds]


def _position(core: Core) -> tuple[int, tuple[str, int], int, int]:
    return (core.package, core.domain, core.l3 or 0, core.cpus[0])


def _scattered(cores: list[Core], levels: Sequence[str]) -> list[Core]:
    """One from each part of the first level in turn, and likewise within each part."""
    if not levels:
        return cores
    parts = split_by(cores, _RANK_KEYS[levels[0]])
    return _round_robin(_scattered(part, levels[1:]) for part in parts)


def _round_robin(groups: Iterable[Sequence[_Item]]) -> list[_Item]:
    return [item for row in itertools.zip_longest(*groups) for item in row if item is not None]


def _refusal(topology: Topology, request: PlacementRequest, workers: int) -> str:
    if workers < 1:
        return f"workers must be at least 1, not {workers}"
    if request.rank_per == "gpu" and not topology.gpus:
        return (
            "placement.rank_per=gpu needs a GPU, and none is here or granted; on a cluster, ask "
            "for some with slurm.gpus="
        )
    most = capacity(topology, request)
    limits = [f"{counted(len(topology.cpus), 'CPU')} allowed"]
    if topology.usable_cpu_count < len(topology.cpus):
        limits.append(f"a cgroup quota of {topology.quota:g} CPUs")
    narrowing = {"smt": request.smt == "off", "cores": request.cores != "all"}
    narrowing |= {"reserve": request.reserve > 0, "rank_per": request.rank_per == "gpu"}
    limits += [f"placement.{key}={getattr(request, key)}" for key, on in narrowing.items() if on]
    advice = f"use at most {most}" if most else "ask for cores that it has"
    return (
        f"no room for {counted(workers, 'worker')} with a CPU each on this machine "
        f"({', '.join(limits)}); {advice}"
    )

"""The model of a machine. Every CPU and node number is the kernel's, never hwloc's logical one."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from envscale.errors import UsageError
from envscale.system.cpus import cpus_within_quota
from envscale.system.text import counted

# The largest that a Linux kernel can be built for.
MAX_CPUS = 8192
MAX_NODES = 1024

# The favoured cores of a uniform chip clock a few percent higher; they are not another kind.
_EFFICIENCY_CORE_SPEED = 0.9


class TopologyError(UsageError):
    """A description of a machine that cannot be used."""


@dataclass(frozen=True)
class Part:
    """A package, L3 cache, core or NUMA node, and the CPUs in or near it."""

    cpus: frozenset[int]
    size: int = 0  # bytes; 0 where unknown
    os_index: int = 0  # of a NUMA node


@dataclass(frozen=True)
class Core:
    """The allowed hardware threads of one core."""

    cpus: tuple[int, ...]
    package: int
    l3: int | None  # an index into Topology.l3_caches
    node: int | None  # the nearest memory that may be used; None if none is local
    kernel_node: int | None  # the nearest node, even if it has no memory or is not allowed
    efficient: bool  # a slow core of a hybrid chip

    @property
    def domain(self) -> tuple[str, int]:
        """Equal for the cores of one NUMA node. Where the node is unknown, the package serves."""
        return ("package", self.package) if self.kernel_node is None else ("node", self.kernel_node)


@dataclass(frozen=True)
class Gpu:
    name: str  # what selects it in CUDA_VISIBLE_DEVICES or its like
    cpus: frozenset[int]  # those near it; empty if that is not known
    vendor: str = ""  # its PCI id
    bus_id: str = ""


class Shape(NamedTuple):
    """The size of a whole machine, whatever part of it is allowed."""

    packages: int
    nodes: int
    l3_caches: int
    cores: int
    cpus: int

    def __str__(self) -> str:
        nouns = ("package", "NUMA node", "L3 cache", "core", "CPU")
        return ", ".join(counted(count, noun) for count, noun in zip(self, nouns, strict=True))


@dataclass(frozen=True, eq=False)  # hashed by identity, so that it is a cheap cache key
class Topology:
    """A whole machine, and how much of it this process may use."""

    all_cores: tuple[Part, ...]
    packages: tuple[Part, ...]
    l3_caches: tuple[Part, ...]
    memory: tuple[Part, ...]
    allowed_cpus: frozenset[int]
    allowed_nodes: frozenset[int]
    efficient_cpus: frozenset[int] = frozenset()
    cpu_model: str = ""
    source: str = ""
    quota: float | None = None
    gpus: tuple[Gpu, ...] = ()  # those that may be used

    @cached_property
    def cores(self) -> tuple[Core, ...]:
        """The cores that have an allowed CPU, by their first CPU."""
        package_of, l3_of = _index_by_cpu(self.packages), _index_by_cpu(self.l3_caches)
        kernel_node_of = _nearest_nodes(self.memory)
        node_of = _nearest_nodes(n for n in self.memory if n.os_index in self.allowed_nodes)
        allowed = sorted(tuple(sorted(core.cpus & self.allowed_cpus)) for core in self.all_cores)
        return tuple(
            Core(
                cpus=cpus,
                package=package_of.get(cpus[0], 0),
                l3=l3_of.get(cpus[0]),
                node=node_of.get(cpus[0]),
                kernel_node=kernel_node_of.get(cpus[0]),
                efficient=cpus[0] in self.efficient_cpus,
            )
            for cpus in allowed
            if cpus
        )

    @cached_property
    def cpus(self) -> tuple[int, ...]:
        """The allowed CPUs."""
        return tuple(sorted(cpu for core in self.cores for cpu in core.cpus))

    @cached_property
    def nodes(self) -> tuple[int, ...]:
        """The allowed NUMA nodes that are home to an allowed CPU."""
        return tuple(sorted({core.node for core in self.cores if core.node is not None}))

    @property
    def cpuless_nodes(self) -> tuple[int, ...]:
        """The other allowed nodes: HBM, NVM, a GPU's, or those of CPUs outside the mask."""
        present = {node.os_index for node in self.memory}
        return tuple(sorted((present & self.allowed_nodes) - set(self.nodes)))

    @property
    def usable_cpu_count(self) -> int:
        return cpus_within_quota(len(self.cpus), self.quota)

    @cached_property
    def shape(self) -> Shape:
        return Shape(
            packages=max(1, len(self.packages)),
            nodes=max(1, len(set(_nearest_nodes(self.memory).values()))),
            l3_caches=len(self.l3_caches),
            cores=len(self.all_cores),
            cpus=sum(len(core.cpus) for core in self.all_cores),
        )

    def restricted(self, cpus: Iterable[int]) -> "Topology":
        """The same machine under a narrower mask."""
        return dataclasses.replace(self, allowed_cpus=self.allowed_cpus & frozenset(cpus))

    def with_gpus(self, count: int) -> "Topology":
        """As a job that asks for so many may find it. Stand-ins serve where it shows too few."""
        stand_ins = tuple(Gpu(str(n), frozenset()) for n in range(count))
        known = len(self.gpus) >= count
        return dataclasses.replace(self, gpus=self.gpus[:count] if known else stand_ins)

    def summary(self) -> str:
        limits = [counted(len(self.gpus), "GPU")] if self.gpus else []
        if len(self.cpus) < self.shape.cpus:
            limits.append(f"{counted(len(self.cpus), 'CPU')} allowed")
        if self.quota is not None:
            limits.append(f"a quota of {self.quota:g} CPUs")
        return "; ".join([f"{self.cpu_model or 'unknown CPU'}: {self.shape}", *limits])

    def as_json(self) -> dict[str, Any]:
        def cores_of(node: int | None) -> list[list[int]]:
            return [list(core.cpus) for core in self.cores if core.node == node]

        gpus = [{"name": g.name, "bus_id": g.bus_id, "near_pus": sorted(g.cpus)} for g in self.gpus]
        return {
            "nodes": [{"os_index": node, "cores": cores_of(node)} for node in self.nodes],
            "allowed_pus": list(self.cpus),
            "cpuless_nodes": list(self.cpuless_nodes),
            "nodeless_cores": cores_of(None),
        } | ({"gpus": gpus} if gpus else {})


def slow_cpus(speed_of: Mapping[int, float]) -> frozenset[int]:
    """The efficiency cores' CPUs, from any one measure of speed."""
    threshold = _EFFICIENCY_CORE_SPEED * max(speed_of.values(), default=0)
    return frozenset(cpu for cpu, speed in speed_of.items() if speed < threshold)


def _index_by_cpu(parts: Sequence[Part]) -> dict[int, int]:
    return {cpu: index for index, part in enumerate(parts) for cpu in part.cpus}


def _nearest_nodes(nodes: Iterable[Part]) -> dict[int, int]:
    """Each CPU's node. HBM, NVM and GPU nodes claim nearby CPUs too: the narrowest claim wins."""
    widest_first = sorted(nodes, key=lambda node: (len(node.cpus), node.os_index), reverse=True)
    return {cpu: node.os_index for node in widest_first for cpu in node.cpus}

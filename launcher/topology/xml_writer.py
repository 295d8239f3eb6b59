"""Write a topology as hwloc XML of version 2, which hwloc 2 and 3 both read.

Only what placement uses is written: no host name, serial number or device but the GPUs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from envscale.launcher.topology.gpus import PCI_CLASSES
from envscale.launcher.topology.model import Gpu, Part, Topology

_HEADER = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'


@dataclass
class _Branch:
    cpus: frozenset[int]
    attributes: dict[str, str]
    children: list["_Branch"] = field(default_factory=list)
    memory: list[Part] = field(default_factory=list)
    gpus: list[Gpu] = field(default_factory=list)

    def narrowest_holding(self, cpus: frozenset[int]) -> "_Branch":
        holders = (child for child in self.children if cpus and cpus <= child.cpus)
        holder = next(holders, None)
        return holder.narrowest_holding(cpus) if holder else self


@lru_cache(maxsize=8)
def to_xml(topology: Topology) -> str:
    root = Element("topology", version="2.0")
    machine = _write(root, _tree(topology), topology)
    machine.set("allowed_cpuset", _mask(topology.cpus))
    machine.set("allowed_nodeset", _mask(topology.nodes + topology.cpuless_nodes))
    if topology.cpu_model:
        machine.insert(0, Element("info", name="CPUModel", value=topology.cpu_model))
    if slow := topology.efficient_cpus:
        fast = frozenset().union(*(core.cpus for core in topology.all_cores)) - slow
        for cpus, capacity in ((slow, "512"), (fast, "1024")):  # a ranking, not a measurement
            kind = SubElement(root, "cpukind", cpuset=_mask(cpus))
            SubElement(kind, "info", name="LinuxCapacity", value=capacity)
    ElementTree.indent(root, space=" ")
    # hwloc's built-in parser wants no space before "/>".
    return _HEADER + ElementTree.tostring(root, encoding="unicode").replace(" />", "/>") + "\n"


def _tree(topology: Topology) -> _Branch:
    cpus = frozenset().union(*(core.cpus for core in topology.all_cores))
    machine = _Branch(cpus, {"type": "Machine", "os_index": "0"})
    # The sort is stable, so of two equal sets the outer kind stays outside.
    for branch in sorted(_branches(topology, cpus), key=lambda branch: -len(branch.cpus)):
        machine.narrowest_holding(branch.cpus).children.append(branch)
    for gpu in (gpu for gpu in topology.gpus if gpu.bus_id):
        machine.narrowest_holding(gpu.cpus).gpus.append(gpu)
    return machine


def _branches(topology: Topology, cpus: frozenset[int]) -> Iterator[_Branch]:
    for index, package in enumerate(topology.packages):
        yield _Branch(package.cpus, {"type": "Package", "os_index": str(index)})
    for near in dict.fromkeys(node.cpus for node in topology.memory):
        nodes = [node for node in topology.memory if node.cpus == near]
        yield _Branch(near, {"type": "Group"}, memory=nodes)
    for cache in topology.l3_caches:
        sizes = {"cache_size": str(cache.size), "depth": "3", "cache_type": "0"}
        yield _Branch(cache.cpus, {"type": "L3Cache", **sizes})
    for core in topology.all_cores:
        yield _Branch(core.cpus, {"type": "Core"})
    for cpu in cpus:
        yield _Branch(frozenset([cpu]), {"type": "PU", "os_index": str(cpu)})


def _write(parent: Element, branch: _Branch, topology: Topology) -> Element:
    if branch.attributes["type"] == "Machine":
        nodes = list(topology.memory)
    else:
        nodes = [node for node in topology.memory if node.cpus & branch.cpus] or branch.memory
    element = SubElement(parent, "object", branch.attributes | _sets(branch.cpus, nodes))
    for node in branch.memory:
        names = {"type": "NUMANode", "os_index": str(node.os_index), "local_memory": str(node.size)}
        SubElement(element, "object", names | _sets(node.cpus, [node]))
    for child in sorted(branch.children, key=lambda child: min(child.cpus, default=1 << 30)):
        _write(element, child, topology)
    for gpu in branch.gpus:
        kind = f"{PCI_CLASSES[gpu.vendor][0]} [{gpu.vendor}:0000] [0000:0000] 00"
        SubElement(element, "object", type="PCIDev", pci_busid=gpu.bus_id, pci_type=kind)
    return element


def _sets(cpus: Iterable[int], nodes: Iterable[Part]) -> dict[str, str]:
    cpuset, nodeset = _mask(cpus), _mask(node.os_index for node in nodes)
    return {
        "cpuset": cpuset,
        "complete_cpuset": cpuset,
        "nodeset": nodeset,
        "complete_nodeset": nodeset,
    }


def _mask(numbers: Iterable[int]) -> str:
    bits = sum(1 << number for number in numbers)
    shifts = reversed(range(0, max(1, bits.bit_length()), 32))
    return ",".join(hex(bits >> shift & 0xFFFFFFFF) for shift in shifts)

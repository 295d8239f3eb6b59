"""Write a topology as hwloc XML of version 2, which hwloc 2 and 3 both read.

Only what placement uses is written: no host name, serial number or device but the GPUs.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from envscale.launcher.topology.gpus import PCI_CLASSES
from envscale.launcher.topology.model import MAX_CPUS, Part, Topology

_HEADER = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'


@lru_cache(maxsize=8)
def to_xml(topology: Topology) -> str:
    cpus = frozenset().union(*(core.cpus for core in topology.all_cores))
    root = Element("topology", version="2.0")
    machine = _add(root, {"type": "Machine", "os_index": "0"}, cpus, topology.memory)
    _fill(machine, cpus, topology)
    machine.set("allowed_cpuset", _mask(topology.cpus))
    machine.set("allowed_nodeset", _mask(topology.nodes + topology.cpuless_nodes))
    if topology.cpu_model:
        machine.insert(0, Element("info", name="CPUModel", value=topology.cpu_model))
    if slow := topology.efficient_cpus:
        for members, capacity in ((slow, "512"), (cpus - slow, "1024")):  # only a ranking
            kind = SubElement(root, "cpukind", cpuset=_mask(members))
            SubElement(kind, "info", name="LinuxCapacity", value=capacity)
    ElementTree.indent(root, space=" ")
    # hwloc's built-in parser wants no space before "/>".
    return _HEADER + ElementTree.tostring(root, encoding="unicode").replace(" />", "/>") + "\n"


def _fill(machine: Element, cpus: frozenset[int], topology: Topology) -> None:
    written: list[tuple[frozenset[int], Element]] = []
    innermost: dict[int, Element] = {}
    # Each comes after all that hold it. The sort is stable, so of equal sets the outer leads.
    objects = sorted(_objects(topology, cpus), key=lambda o: (min(o[0] or [MAX_CPUS]), -len(o[0])))
    for members, attributes in objects:
        own = [n for n in topology.memory if attributes["type"] == "Group" and n.cpus == members]
        near = [node for node in topology.memory if node.cpus & members] or own
        element = _add(innermost.get(min(members, default=-1), machine), attributes, members, near)
        for node in own:
            facts = {"os_index": str(node.os_index), "local_memory": str(node.size)}
            _add(element, {"type": "NUMANode", **facts}, members, [node])
        innermost |= dict.fromkeys(members, element)
        written.append((members, element))
    for gpu in (gpu for gpu in topology.gpus if gpu.bus_id):
        holders = (each for members, each in reversed(written) if gpu.cpus and gpu.cpus <= members)
        holder = next(holders, machine)
        kind = f"{PCI_CLASSES[gpu.vendor][0]} [{gpu.vendor}:0000] [0000:0000] 00"
        SubElement(holder, "object", type="PCIDev", pci_busid=gpu.bus_id, pci_type=kind)


def _objects(
    topology: Topology, cpus: frozenset[int]
) -> Iterator[tuple[frozenset[int], dict[str, str]]]:
    """The CPUs and the attributes of each. A group holds the NUMA nodes that have just its CPUs."""
    for index, package in enumerate(topology.packages):
        yield package.cpus, {"type": "Package", "os_index": str(index)}
    for near in dict.fromkeys(node.cpus for node in topology.memory):
        yield near, {"type": "Group"}
    for cache in topology.l3_caches:
        sizes = {"cache_size": str(cache.size), "depth": "3", "cache_type": "0"}
        yield cache.cpus, {"type": "L3Cache", **sizes}
    for core in topology.all_cores:
        yield core.cpus, {"type": "Core"}
    for cpu in cpus:
        yield frozenset([cpu]), {"type": "PU", "os_index": str(cpu)}


def _add(
    parent: Element, attributes: dict[str, str], cpus: Iterable[int], nodes: Iterable[Part]
) -> Element:
    masks = dict.fromkeys(["cpuset", "complete_cpuset"], _mask(cpus))
    masks |= dict.fromkeys(["nodeset", "complete_nodeset"], _mask(n.os_index for n in nodes))
    return SubElement(parent, "object", attributes | masks)


def _mask(numbers: Iterable[int]) -> str:
    bits = sum(1 << number for number in numbers)
    shifts = reversed(range(0, max(1, bits.bit_length()), 32))
    return ",".join(hex(bits >> shift & 0xFFFFFFFF) for shift in shifts)

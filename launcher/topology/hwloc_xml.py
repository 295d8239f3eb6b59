"""Read hwloc's XML, versions 1 to 3.

The versions nest objects differently, but each object names its CPUs, so nesting matters only
for devices.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from envscale.launcher.topology.gpus import PCI_CLASSES, gpus_among
from envscale.launcher.topology.model import (
    MAX_CPUS,
    MAX_NODES,
    Part,
    Topology,
    TopologyError,
    slow_cpus,
)
from envscale.system.text import decode

MAX_XML_BYTES = 16 << 20
_MAX_ELEMENTS = 200_000
_ADVICE = "write one with `lstopo --disallowed FILE.xml` or `envscale topo --save FILE.xml`"
_MASK_WORD = re.compile(r"(0x)?[0-9a-f]{1,8}|", re.IGNORECASE)
_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):")  # its class and its vendor
_FAST_CORE_TYPES = ("IntelCore", "AMDPerformance")
_SLOW_CORE_TYPES = ("IntelAtom", "IntelLowPower", "AMDEfficiency")
_SPEED_MEASURES = ("LinuxCapacity", "FrequencyBaseMHz", "FrequencyMaxMHz")


def read_xml(path: Path) -> Topology:
    try:
        with path.open("rb") as file:
            document = file.read(MAX_XML_BYTES + 1)
    except OSError as error:
        raise TopologyError(f"cannot read the topology {path}: {error.strerror}") from None
    return parse_xml(document, str(path))


def parse_xml(document: bytes | str, source: str) -> Topology:
    """`source` names the document, in the result and in errors."""
    try:
        return _topology(_root(document), source)
    except ElementTree.ParseError as error:
        problem = f"it is truncated or not XML ({error})"
    except ValueError as error:
        problem = str(error)[:200]
    raise TopologyError(f"{source} is not an hwloc topology: {problem}; {_ADVICE}")


def _root(document: bytes | str) -> Element:
    if len(document) > MAX_XML_BYTES:
        raise ValueError(f"it is larger than {MAX_XML_BYTES >> 20} MiB")
    if isinstance(document, bytes):
        document = decode(document)
    if document.count("<") > 2 * _MAX_ELEMENTS:
        raise ValueError(f"it has more than {_MAX_ELEMENTS:,} elements")
    if "<!ENTITY" in document:
        raise ValueError("it defines XML entities")
    root = ElementTree.fromstring(document.strip())
    if root.tag != "topology":
        raise ValueError(f"its root element is <{root.tag}>, not <topology>")
    version = root.get("version", "1")
    if version.partition(".")[0] not in ("1", "2", "3"):
        raise ValueError(f"its format version is {version!r}, and versions 1 to 3 are known")
    return root


def _topology(root: Element, source: str) -> Topology:
    objects = _objects_by_type(root)
    cpus = frozenset(_os_indexes(objects["PU"], MAX_CPUS))
    machine = root.find("object")
    if machine is None or not cpus:
        raise ValueError("it describes no CPU")
    # Version 1 lists offline CPUs too.
    cpus = _members(machine.get("online_cpuset"), cpus)
    allowed_cpus = _members(machine.get("allowed_cpuset"), cpus)
    if not allowed_cpus:
        raise ValueError("it allows no CPU")
    memory = _memory(objects["NUMANode"], machine, cpus)
    cores = _disjoint_parts(objects["Core"], cpus)
    coreless = cpus.difference(*(core.cpus for core in cores))
    return Topology(
        all_cores=cores + tuple(Part(frozenset([cpu])) for cpu in sorted(coreless)),
        packages=_disjoint_parts(objects["Package"], cpus),
        l3_caches=_disjoint_parts(objects["L3Cache"], cpus),
        memory=memory,
        allowed_cpus=allowed_cpus,
        allowed_nodes=_members(machine.get("allowed_nodeset"), {n.os_index for n in memory}),
        efficient_cpus=_efficient_cpus(root.findall("cpukind"), cpus),
        cpu_model=" ".join(_infos(root).get("CPUModel", "").split()),
        source=source,
        gpus=gpus_among(_pci_devices(machine, cpus)),
    )


def _objects_by_type(root: Element) -> defaultdict[str, list[Element]]:
    objects = defaultdict(list)
    for element in root.iter("object"):
        kind = element.get("type", "")
        if kind == "Cache":  # version 1
            kind = f"L{element.get('depth')}Cache"
        objects["Package" if kind == "Socket" else kind].append(element)
    return objects


def _os_indexes(elements: list[Element], limit: int) -> list[int]:
    indexes = [_number(element, "os_index", default="") for element in elements]
    if any(index >= limit for index in indexes):
        raise ValueError(f"a {elements[0].get('type')} has a number past {limit - 1}")
    if len(set(indexes)) < len(indexes):
        raise ValueError(f"two {elements[0].get('type')} objects have the same number")
    return indexes


def _number(element: Element, attribute: str, default: str = "0") -> int:
    text = element.get(attribute, default).strip()
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise ValueError(f"a {element.get('type')} has {attribute}={text!r}, which is no number")
    return int(text)


def _memory(nodes: list[Element], machine: Element, cpus: frozenset[int]) -> tuple[Part, ...]:
    if not nodes:  # version 1 leaves out a machine's only node
        return (Part(cpus, _number(machine, "local_memory")),)
    return tuple(
        Part(_cpus_of(node, cpus), _number(node, "local_memory"), os_index)
        for node, os_index in zip(nodes, _os_indexes(nodes, MAX_NODES), strict=True)
    )


def _disjoint_parts(elements: list[Element], cpus: frozenset[int]) -> tuple[Part, ...]:
    parts = []
    taken: set[int] = set()
    for element in elements:
        members = _cpus_of(element, cpus)
        if not taken.isdisjoint(members):
            raise ValueError(f"CPU {min(taken & members)} is in two {element.get('type')} objects")
        if members:
            taken |= members
            parts.append(Part(members, _number(element, "cache_size")))
    return tuple(parts)


def _pci_devices(
    machine: Element, cpus: frozenset[int]
) -> Iterator[tuple[str, str, str, frozenset[int]]]:
    """An I/O object names no CPUs: it is near those of the first object above it that does."""
    pending = [(machine, machine)]
    while pending:
        element, holder = pending.pop()
        holder = element if "cpuset" in element.attrib else holder
        pending += ((child, holder) for child in element.findall("object"))
        if kind := _PCI_TYPE.match(element.get("pci_type", "")):
            near = _members(holder.get("cpuset"), cpus) if kind[2] in PCI_CLASSES else frozenset()
            yield element.get("pci_busid", ""), kind[1], kind[2], near


def _efficient_cpus(kinds: list[Element], cpus: frozenset[int]) -> frozenset[int]:
    described = [(_cpus_of(kind, cpus), _infos(kind)) for kind in kinds[:MAX_NODES]]
    types = [(members, infos.get("CoreType")) for members, infos in described]
    if any(name in _FAST_CORE_TYPES for _, name in types):
        return frozenset().union(*(members for members, name in types if name in _SLOW_CORE_TYPES))
    for measure in _SPEED_MEASURES:
        speeds = {
            cpu: float(infos[measure])
            for members, infos in described
            if measure in infos
            for cpu in members
        }
        if slow := slow_cpus(speeds):
            return slow
    return frozenset()


def _infos(element: Element) -> dict[str, str]:
    return {info.get("name", ""): info.get("value", "") for info in element.iter("info")}


def _cpus_of(element: Element, cpus: frozenset[int]) -> frozenset[int]:
    mask = element.get("cpuset")
    if mask is None:
        raise ValueError(f"a {element.get('type', element.tag)} has no cpuset")
    return _members(mask, cpus)


def _members(mask: str | None, universe: Iterable[int]) -> frozenset[int]:
    """Decode 32-bit words, highest first. An empty word is zero; `0xf...f` sets all above."""
    known = frozenset(universe)
    if mask is None:
        return known
    words = [word.strip() for word in mask.split(",")]
    members: list[int] = []
    if words[0] == "0xf...f":
        del words[0]
        members.extend(number for number in known if number >= 32 * len(words))
    if len(words) > MAX_CPUS // 32 or not all(map(_MASK_WORD.fullmatch, words)):
        raise ValueError(f"{mask[:60]!r} is not a mask of up to {MAX_CPUS} bits")
    for position, word in enumerate(reversed(words)):
        if bits := int(word or "0", 16):
            members.extend(32 * position + bit for bit in range(32) if bits >> bit & 1)
    return known.intersection(members)

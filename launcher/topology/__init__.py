"""A machine's CPUs, caches and memory: one model, read from hwloc or the kernel."""

from envscale.launcher.topology.hwloc_xml import parse_xml, read_xml
from envscale.launcher.topology.live import SOURCES, detect
from envscale.launcher.topology.model import Core, Gpu, Shape, Topology, TopologyError
from envscale.launcher.topology.synthetic import parse_synthetic
from envscale.launcher.topology.xml_writer import to_xml

__all__ = [
    "SOURCES",
    "Core",
    "Gpu",
    "Shape",
    "Topology",
    "TopologyError",
    "detect",
    "parse_synthetic",
    "parse_xml",
    "read_xml",
    "to_xml",
]

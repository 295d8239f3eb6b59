"""Draw the allowed part of a machine as a tree."""

from collections.abc import Callable, Sequence

from rich.text import Text
from rich.tree import Tree

from envscale.launcher.topology.model import Core, Topology
from envscale.system.cpu_list import format_list
from envscale.system.groups import split_by

_Level = Callable[[Core], str]


def draw(topology: Topology) -> Tree:
    tree = Tree(Text(topology.summary(), style="bold"))
    _add_levels(tree, topology.cores, _levels(topology))
    for node in topology.cpuless_nodes:
        tree.add(Text(f"{_node_label(topology, node)}: memory only"))
    for gpu in topology.gpus:
        near = f"near CPUs {format_list(gpu.cpus)}" if gpu.cpus else "its place is not known"
        name = f"{gpu.name} ({gpu.bus_id})" if gpu.bus_id else gpu.name
        tree.add(Text(f"GPU {name}: {near}"))
    every_cpu = {cpu for core in topology.all_cores for cpu in core.cpus}
    if barred := every_cpu.difference(topology.cpus):
        tree.add(Text(f"Not allowed: CPUs {format_list(barred)}", style="dim"))
    return tree


def _levels(topology: Topology) -> list[_Level]:
    def package(core: Core) -> str:
        return f"Package {core.package}"

    def node(core: Core) -> str:
        if core.node is not None:
            return _node_label(topology, core.node)
        if core.kernel_node is not None:
            return f"NUMA node {core.kernel_node} (no allowed memory)"
        return "No local memory"

    def l3(core: Core) -> str:
        if core.l3 is None:
            return "No L3"
        return f"L3 cache {core.l3}{_size(topology.l3_caches[core.l3].size)}"

    levels: list[_Level] = [package, node, l3] if topology.l3_caches else [package, node]
    # Widest outermost: a node may span packages, and an L3 may span nodes.
    return sorted(levels, key=lambda level: len(set(map(level, topology.cores))))


def _add_levels(branch: Tree, cores: Sequence[Core], levels: Sequence[_Level]) -> None:
    if not levels:
        for efficient, heading in ((False, "Cores"), (True, "Efficiency cores")):
            boxes = [f"[{format_list(c.cpus)}]" for c in cores if c.efficient == efficient]
            if boxes:
                branch.add(Text.assemble(f"{heading}: ", (" ".join(boxes), "cyan")))
        return
    for members in split_by(cores, levels[0]):
        label = levels[0](members[0])
        _add_levels(branch.add(Text(label)), members, levels[1:])


def _node_label(topology: Topology, node: int) -> str:
    size = next(part.size for part in topology.memory if part.os_index == node)
    return f"NUMA node {node}{_size(size)}"


def _size(size: int) -> str:
    if size >= 1 << 30:
        return f" ({round(size / (1 << 30), 1):g} GiB)"
    return f" ({round(size / (1 << 20), 1):g} MiB)" if size else ""

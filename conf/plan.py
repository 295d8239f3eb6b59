"""A study before it starts: its cells for each node type, checked."""

import dataclasses
import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envscale.conf.config import Config, NodeType
from envscale.conf.expand import Expansion, Part
from envscale.conf.library import user_path
from envscale.conf.schema import CELL_KEYS, is_within
from envscale.conf.tree import with_value
from envscale.conf.yamlfile import typed_by_looks
from envscale.errors import UsageError
from envscale.jobs.program.command import placeholders
from envscale.launcher.grouping import with_allowances
from envscale.launcher.plan import check_on
from envscale.launcher.topology import Topology
from envscale.slurm.config import SlurmConfig
from envscale.slurm.site import EACH_NODE, Target
from envscale.study.folder import Origin, Study, check_vacant
from envscale.study.records import to_json
from envscale.study.spec import CellSpec


@dataclass(frozen=True)
class Plan:
    config: Config
    machines: dict[str, Topology]  # by the cells' `hardware`
    cells: tuple[CellSpec, ...]
    notices: tuple[str, ...]

    def machine_of(self, cell: CellSpec) -> Topology:
        return self.machines[cell.hardware]

    def as_study(self, slurm: SlurmConfig | None) -> Study:
        """Nothing is written yet. `slurm` is None if it is to run on this machine."""
        check_vacant(folder := user_path(self.config.settings["out"]))
        created = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        origin = Origin(created, self.config.overrides, str(Path.cwd()), self.config.shared(slurm))
        return Study(folder.absolute(), self.cells, origin)

    def configs(self) -> Iterator[dict[str, Any]]:
        """For each cell, every key with its final value."""
        shared = self.config.shared(None) | {"out": self.config.settings["out"]}
        del shared["config_dirs"]
        if "<" in (self.config.hardware.topology or ""):
            shared["hardware"]["topology"] = f"hwloc XML of {self.machine_of(self.cells[0]).shape}"
        own = dict.fromkeys(key.partition(".")[0] for key in CELL_KEYS)
        for cell in self.cells:
            nodes = next(n for n in self.config.node_types if cell.node_type in ({}, n.keys))
            shared |= {"site": nodes.settings["site"], "slurm": nodes.slurm}
            yield json.loads(to_json({key: getattr(cell, key) for key in own} | shared))


def make_plan(config: Config, machine: Topology) -> Plan:
    """For one machine, whatever the `slurm.` keys say. Raises UsageError for a bad cell."""
    label = "local" if config.hardware.name == "detect" else config.hardware.name
    return plan_of(config, [Part(NodeType({}, config.settings), machine, label)])


def make_cluster_plan(config: Config, find: Callable[[SlurmConfig], Target]) -> Plan:
    """Each node type's cells, for the nodes that `find` gives for its request."""
    config = with_single_nodes(config, find)
    return plan_of(config, [part_for(config, each, find(each.slurm)) for each in config.node_types])


def with_single_nodes(config: Config, find: Callable[[SlurmConfig], Target]) -> Config:
    """A node type for each of the nodes that `each`, or a list such as node[1-4], stands for."""
    key, node_types = "slurm.nodelist", {}
    for node_type in config.node_types:
        nodelist = node_type.slurm.nodelist or ""
        if nodelist != EACH_NODE and set(nodelist).isdisjoint("[,"):
            node_types[repr(node_type.axes)] = node_type
            continue
        if not (nodes := find(node_type.slurm).nodes):
            raise UsageError(f"{key}={nodelist} needs Slurm to show its nodes; name them: a,b")
        for name in sorted(node.name for node in nodes):
            axes = node_type.axes | {key: name}
            node_types[repr(axes)] = NodeType(axes, with_value(node_type.settings, key, name))
    return dataclasses.replace(config, node_types=tuple(node_types.values()))


def part_for(config: Config, node_type: NodeType, nodes: Target) -> Part:
    """The label says where, then whatever else tells the node type from the others."""
    where = nodes.name if config.hardware.name == "detect" else config.hardware.name
    partition = where.rpartition(":")[2]
    others = [value for value in node_type.keys.values() if value and value != partition]
    label = "/".join([where, *others])
    return Part(node_type, nodes.machine, label, not node_type.slurm.changes_software)


def plan_of(config: Config, parts: Sequence[Part]) -> Plan:
    cells, notices = [], [*config.library.notices]
    for part in parts:
        expansion = Expansion(config, part)
        for cell in expansion.cells():
            check_on(part.machine, cell, part.same_software)
            notices += _notices_of(cell)
            cells.append(cell)
        notices += expansion.notices
    machines = {part.label: part.machine for part in parts}
    return Plan(config, machines, tuple(with_allowances(cells)), tuple(dict.fromkeys(notices)))


def _notices_of(cell: CellSpec) -> Iterator[str]:
    for name, value in cell.env.kwargs.items():
        if isinstance(value, str) and typed_by_looks(value) != value:  # to Python, "false" is true
            yield f"env.kwargs.{name} is the text {value!r}; if it is not text, drop the quotes"
    if not cell.command:
        return
    named = placeholders(cell.command)
    for key in cell.axes:  # a program knows of an axis only through its arguments
        is_used = is_within(key, *named) or any(is_within(name, key) for name in named)
        if is_within(key, "seed", "num_envs", "batch_size", "params") and not is_used:
            yield f"{key} is swept, but the command has no {{{key}}}"

"""A study before it starts: its cells, each of them checked."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from envscale.conf.config import Config, NodeType
from envscale.conf.expand import Expansion
from envscale.conf.keys import CELL_KEYS
from envscale.conf.yamlfile import typed_by_looks
from envscale.errors import UsageError
from envscale.jobs.availability import check_cell
from envscale.jobs.methods import METHODS
from envscale.jobs.methods.command import placeholders
from envscale.launcher.grouping import with_allowances
from envscale.launcher.placement import plan_ranks
from envscale.launcher.planning.plan import MAX_REPEATS
from envscale.launcher.topology import Topology
from envscale.launcher.topology.model import counted
from envscale.slurm.config import SlurmConfig
from envscale.study.folder import Origin, Study, check_vacant
from envscale.study.records import to_json
from envscale.study.spec import CellSpec

MAX_ENVS = 2**24
MAX_SECONDS = 86_400


class Nodes(Protocol):
    """What a request gets from a cluster."""

    @property
    def name(self) -> str: ...

    @property
    def machine(self) -> Topology: ...


class Part(NamedTuple):
    """A node type, as it is planned for."""

    node_type: NodeType
    machine: Topology
    label: str


@dataclass(frozen=True)
class Plan:
    config: Config
    machines: dict[str, Topology]  # by the cells' `hardware`
    cells: tuple[CellSpec, ...]
    notices: tuple[str, ...]

    def machine_of(self, cell: CellSpec) -> Topology:
        return self.machines[cell.hardware]

    def as_study(self, slurm: SlurmConfig | None) -> Study:
        """The study that this would be. Nothing is written yet."""
        check_vacant(self.config.out)
        created = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        origin = Origin(created, self.config.overrides, str(Path.cwd()), self.config.shared(slurm))
        return Study(self.config.out.absolute(), self.cells, origin)

    def configs(self) -> Iterator[dict[str, Any]]:
        """For each cell, every key with its final value."""
        shared = self.config.shared(None)
        del shared["config_dirs"]
        shared["out"] = str(self.config.out)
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
    return plan_of(config, [Part(NodeType({}, config.settings), machine, label)], on_cluster=False)


def make_cluster_plan(config: Config, find: Callable[[SlurmConfig], Nodes]) -> Plan:
    """Each node type's cells, for the nodes that `find` gives for its request."""
    parts = [part_for(config, each, find(each.slurm)) for each in config.node_types]
    return plan_of(config, parts, on_cluster=True)


def part_for(config: Config, node_type: NodeType, nodes: Nodes) -> Part:
    """The label says where, then whatever else tells the node type from the others."""
    where = nodes.name if config.hardware.name == "detect" else config.hardware.name
    others = [value for value in node_type.keys.values() if value]
    others = [value for value in others if value != where.rpartition(":")[2]]
    return Part(node_type, nodes.machine, "/".join([where, *others]))


def plan_of(config: Config, parts: Sequence[Part], on_cluster: bool) -> Plan:
    cells, left_out, notices = [], 0, [*config.notices]
    for node_type, machine, label in parts:
        expansion = Expansion(config, machine, label, node_type)
        same_software = not (on_cluster and node_type.slurm.changes_software)
        for cell in expansion.cells():
            check_amounts(cell)
            check_cell(cell, same_software)
            _check_shares(cell, len(plan_ranks(cell, machine)))
            cells.append(cell)
        left_out += expansion.left_out
        notices += map(_ignored_batch, expansion.ignored_batches)
    notices += [*_quoted_settings(cells), *_unused_axes(cells)]
    if left_out:
        some = counted(left_out, "cell")
        notices.append(f"left out {some} whose batch_size is more than num_envs")
    machines = {label: machine for _, machine, label in parts}
    return Plan(config, machines, tuple(with_allowances(cells)), tuple(dict.fromkeys(notices)))


def _unused_axes(cells: Iterable[CellSpec]) -> Iterator[str]:
    """A program knows of an axis only through its arguments."""
    for cell in cells:
        named = placeholders(cell.command)
        for key in cell.axes if cell.command else ():
            is_argument = key in ("seed", "num_envs", "batch_size") or key.startswith("params.")
            is_whole = any(f"{key}.".startswith(f"{name}.") for name in named)
            is_in_parts = any(name.startswith(f"{key}.") for name in named)
            if is_argument and not (is_whole or is_in_parts):
                yield f"{key} is swept, but the command has no {{{key}}}"


def _ignored_batch(method: str) -> str:
    twin = f"{method.removesuffix('_sync')}_async"
    instead = f"; method={twin} takes batches" if twin in METHODS else ""
    return f"{method} steps all its envs at once, so it ignores batch_size{instead}"


def _quoted_settings(cells: Iterable[CellSpec]) -> Iterator[str]:
    """No schema types an env's settings, and to Python the text "false" is true."""
    for cell in cells:
        for name, value in cell.env.kwargs.items():
            if isinstance(value, str) and typed_by_looks(value) != value:
                yield f"env.kwargs.{name} is the text {value!r}; if it is not text, drop the quotes"


def check_amounts(cell: CellSpec) -> None:
    limits = {
        "duration": (0, 365 * MAX_SECONDS) if cell.command else (0.001, MAX_SECONDS),
        "warmup": (0, MAX_SECONDS),
        "pause": (0, 60),
        "turn": (0.001 if cell.turn else 0, MAX_SECONDS),
        "max_time": (0, 365 * MAX_SECONDS),
        "repeats": (1, MAX_REPEATS),
        "num_envs": (1, MAX_ENVS),
        "seed": (0, 2**31 - 1),
    }
    for key, (least, most) in limits.items():
        if not least <= (value := getattr(cell, key)) <= most:
            raise UsageError(f"{key} must be from {least} to {most:,}, not {value}")


def _check_shares(cell: CellSpec, ranks: int) -> None:
    """Every rank steps an env, so a smaller count would be a false label."""
    for key in ("num_envs", "batch_size"):
        if (count := getattr(cell, key)) < ranks:
            raise UsageError(
                f"{key}={count} is too few for the {ranks} ranks of {cell.method.name} at "
                f"workers={cell.workers}; it counts all ranks together"
            )

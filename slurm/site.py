"""What a cluster offers, asked of Slurm from the login node."""

import re
from dataclasses import dataclass

from envscale.conf.schema import SlurmConfig
from envscale.conf.units import slurm_seconds
from envscale.errors import UsageError, unknown_name
from envscale.launcher.hardware import HardwareProfile, topology_of
from envscale.launcher.topology import Topology, parse_synthetic
from envscale.slurm.commands import ask


@dataclass(frozen=True)
class Limits:
    array_size: int = 1001  # Slurm's default
    minutes: int | None = None


@dataclass(frozen=True, order=True)
class NodeKind:
    cpus: int
    sockets: int
    cores: int  # in each socket
    threads: int  # in each core

    def topology(self) -> Topology:
        """All that Slurm tells. It is enough to plan with; placement is done in the job."""
        return parse_synthetic(
            f"Package:{self.sockets} [NUMANode] Core:{self.cores} PU:{self.threads}"
        )


@dataclass(frozen=True)
class Target:
    """What a request's jobs will get."""

    name: str  # labels their results
    machine: Topology
    limits: Limits = Limits()


def target_for(slurm: SlurmConfig, profile: HardwareProfile) -> Target:
    """The machine is the profile's, or else the partition's smallest node. Raises SlurmError."""
    name, limits, kinds = _find_partition(slurm)
    machine = kinds[0].topology() if profile.topology is None else topology_of(profile)
    if machine.shape.cpus not in (sizes := [kind.cpus for kind in kinds]):
        raise UsageError(
            f"hardware={profile.name} has {machine.shape.cpus} CPUs, but the nodes of partition "
            f"{name} have {' or '.join(map(str, sizes))}; use hardware=detect"
        )
    return Target(name, _share_of(machine, slurm), limits)


def unchecked_target(slurm: SlurmConfig, profile: HardwareProfile) -> Target:
    """For a plan made away from the cluster: the profile, or else this machine."""
    return Target("local", _share_of(topology_of(profile), slurm))


def _share_of(machine: Topology, slurm: SlurmConfig) -> Topology:
    return machine.restricted([cpu for core in machine.cores for cpu in core.cpus][: slurm.cpus])


def _find_partition(slurm: SlurmConfig) -> tuple[str, Limits, list[NodeKind]]:
    listing = ask("sinfo", "--noheader", "--all", "--exact", "--format=%P|%l|%X|%Y|%Z|%f")
    rows = [line.split("|", 5) for line in listing.splitlines() if line.count("|") >= 5]
    known = {row[0].rstrip("*") for row in rows}
    default = [row[0].rstrip("*") for row in rows if row[0].endswith("*")][:1]
    names = slurm.partition.split(",") if slurm.partition else default
    if not names:
        choices = ", ".join(sorted(known))
        raise UsageError(f"the cluster has no default partition; give slurm.partition= ({choices})")
    for name in set(names) - known:
        refusal = unknown_name("partition", name, known)
        raise UsageError(f"{refusal} (Slurm says: invalid partition specified)")
    rows = [row for row in rows if row[0].rstrip("*") in names]
    rows = [row for row in rows if _has_features(row[5], slurm.constraint)] or rows
    shapes = [[int(count.rstrip("+")) for count in row[2:5]] for row in rows]
    kinds = {NodeKind(s * c * t, s, c, t) for s, c, t in shapes if s * c * t}
    if not kinds:
        raise UsageError(f"the partition {names[0]} has no nodes")
    limits = [seconds // 60 for row in rows if (seconds := slurm_seconds(row[1]))]
    return ",".join(names), Limits(_array_size(), min(limits, default=None)), sorted(kinds)


def _has_features(features: str, constraint: str | None) -> bool:
    """Understands `a`, `a&b` and `a|b`. For anything else no node matches, so all are counted."""
    present = set(features.split(","))
    choices = (constraint or "").split("|")
    return any(set(re.split("[&,]", choice)) <= present for choice in choices)


def _array_size() -> int:
    settings = ask("scontrol", "show", "config")
    found = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", settings)
    return max(1, min(map(int, found), default=Limits.array_size))

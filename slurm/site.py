"""What a cluster offers, asked of Slurm from the login node."""

import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from envscale.errors import UsageError, unknown_name
from envscale.launcher.hardware import HardwareProfile, topology_of
from envscale.launcher.topology import Topology, parse_synthetic
from envscale.slurm.commands import SlurmError, ask, cluster_settings, place_name, rows_of
from envscale.slurm.config import SlurmConfig
from envscale.slurm.times import slurm_seconds
from envscale.system.proc import user_name

Record = dict[str, str]  # what scontrol shows of a partition, a node or the cluster

EACH_NODE = "each"  # as the value of slurm.nodelist

# A node that is POWERED_DOWN is started for a job.
_OUT_OF_SERVICE = re.compile("(?<!_)DOWN|DRAIN|FAIL|NOT_RESPONDING|REBOOT")
_RESERVED = re.compile("MAINT|RESERVED")


@dataclass(frozen=True)
class Limits:
    array_size: int = 1001  # Slurm's default
    minutes: float | None = None  # infinite where there is no limit, None where it is not known
    set_by: str = "the partition (PartitionTimeLimit)"  # whose limit `minutes` is
    threads_per_cpu: int = 1  # more where Slurm counts a core as one CPU


@dataclass(frozen=True, order=True)
class Node:
    threads: int  # that jobs may use
    shape: tuple[int, int, int]  # sockets, cores in each, threads in each
    threads_per_cpu: int = 1
    megabytes: int = 0
    in_service: bool = True
    name: str = ""

    def topology(self) -> Topology:
        """All that Slurm tells. It is enough to plan with; placement is done in the job."""
        return parse_synthetic("Package:{} [NUMANode] Core:{} PU:{}".format(*self.shape))


@dataclass(frozen=True)
class Target:
    """What a request's jobs will get."""

    name: str  # labels their results
    machine: Topology
    limits: Limits = Limits()
    cluster: str = ""
    nodes: tuple[Node, ...] = ()  # empty where the site hides them
    notices: tuple[str, ...] = ()

    def awaits_repair(self, nodes: int, cpus: int, megabytes: float) -> bool:
        """Whether all that such a job lacks is nodes that are in service."""
        able = [
            node
            for node in self.nodes
            if node.threads >= cpus * node.threads_per_cpu and node.megabytes >= megabytes
        ]
        return sum(node.in_service for node in able) < nodes <= len(able)


def target_for(slurm: SlurmConfig, profile: HardwareProfile) -> Target:
    """The machine is the profile's, or else the partition's smallest node. Raises SlurmError."""
    partitions = _partitions(slurm)
    names = [partition["PartitionName"] for partition in partitions]
    name = place_name(slurm.cluster, ",".join(names) or slurm.partition or "default")
    nodes = sorted(_nodes(slurm, names))
    machine, threads_per_cpu = _planning_machine(profile, nodes, name)
    settings = cluster_settings(slurm.cluster)
    array_sizes = re.findall(r"max_array_tasks=(\d+)", settings.get("SchedulerParameters", ""))
    array_sizes += re.findall(r"\d+", settings.get("MaxArraySize", ""))
    array_size = max(1, min(map(int, array_sizes), default=Limits.array_size))
    limits = Limits(array_size, *_time_limit(slurm, settings, partitions), threads_per_cpu)
    notices = []
    if slurm.whole_nodes and any("FORCE" in each.get("OverSubscribe", "") for each in partitions):
        notices.append(f"{name} lets other jobs share even an exclusive node, and disturb it")
    if {each["State"] for each in partitions} == {"DOWN"}:
        notices.append(f"the partition {name} is down; jobs will wait")
    share, cluster = _share_of(machine, slurm, threads_per_cpu), settings.get("ClusterName", "")
    return Target(name, share, limits, cluster, tuple(nodes), tuple(notices))


def unchecked_target(slurm: SlurmConfig, profile: HardwareProfile) -> Target:
    """For a plan made away from the cluster: the profile, or else this machine."""
    return Target("local", _share_of(topology_of(profile), slurm))


def nodes_out_of_service(slurm: SlurmConfig) -> set[str]:
    """Their names, in the whole cluster."""
    return {each["NodeName"] for each in _show("node", slurm) if not _is_in_service(each, slurm)}


def _is_in_service(node: Record, slurm: SlurmConfig) -> bool:
    is_for_others = not slurm.reservation and _RESERVED.search(node["State"])
    return not (is_for_others or _OUT_OF_SERVICE.search(node["State"]))


def _show(kind: str, slurm: SlurmConfig, *names: str) -> list[Record]:
    """Every `partition` or `node`, or those named; none where the site hides them."""
    try:
        words = ("--all", "--oneliner", "show", kind, *names)
        listing = ask("scontrol", *words, cluster=slurm.cluster)
    except SlurmError as error:
        if "permission denied" in str(error).lower():
            return []
        if names:  # it says that they are not found on standard output, if at all
            known = [each[f"{kind.title()}Name"] for each in _show(kind, slurm)]
            raise UsageError(unknown_name(kind, names[0], known)) from None
        raise
    lines = (line for line in listing.splitlines() if line.startswith(f"{kind.title()}Name="))
    # Free text, such as the reason for a drain, comes last and must not pass for a key.
    return [dict(reversed(re.findall(r"(\w+)=(\S*)", line))) for line in lines]


def _partitions(slurm: SlurmConfig) -> list[Record]:
    """Those that the request names, or else the default one."""
    if not (known := {each["PartitionName"]: each for each in _show("partition", slurm)}):
        return []
    default = [name for name, each in known.items() if each["Default"] == "YES"]
    names = slurm.partition.split(",") if slurm.partition else default[:1]
    if not names:
        choices = ", ".join(sorted(known))
        raise UsageError(f"the cluster has no default partition; give slurm.partition= ({choices})")
    if unknown := set(names) - known.keys():
        refusal = unknown_name("partition", min(unknown), known)
        raise UsageError(f"{refusal} (Slurm says: invalid partition specified)")
    return [known[name] for name in names]


def _nodes(slurm: SlurmConfig, partitions: Sequence[str]) -> list[Node]:
    named = [] if slurm.nodelist in (None, EACH_NODE) else [str(slurm.nodelist)]
    shown = _show("node", slurm, *named)
    records = [r for r in shown if set(r.get("Partitions", "").split(",")) & set(partitions)]
    if named and (elsewhere := [each for each in shown if each not in records]):
        raise UsageError(
            f"the node {elsewhere[0]['NodeName']} is not in the partition {','.join(partitions)}; "
            f"add slurm.partition= ({elsewhere[0].get('Partitions', 'it is in none')})"
        )
    wanted = [r for r in records if _has_features(r["AvailableFeatures"], slurm.constraint)]
    nodes = []
    for record in wanted or records:
        sockets, cores, threads, cpus, megabytes = (
            int(record[key])
            for key in ("Sockets", "CoresPerSocket", "ThreadsPerCore", "CPUTot", "RealMemory")
        )
        each = threads if cpus == sockets * cores else 1
        usable = each * int(record.get("CPUEfctv", cpus))
        in_service, name = _is_in_service(record, slurm), record["NodeName"]
        nodes.append(Node(usable, (sockets, cores, threads), each, megabytes, in_service, name))
    return nodes


def _has_features(features: str, constraint: str | None) -> bool:
    """Understands `a`, `a&b` and `a|b`. For anything else no node matches, so all are counted."""
    present = set(features.split(","))
    choices = (constraint or "").split("|")
    return any(set(re.split("[&,]", choice)) <= present for choice in choices)


def _planning_machine(
    profile: HardwareProfile, kinds: Sequence[Node], partition: str
) -> tuple[Topology, int]:
    """Without the cores that the site keeps for itself, and the threads in one of Slurm's CPUs."""
    if not kinds and profile.topology is None:
        raise UsageError(
            f"the cluster shows you no node of the partition {partition}. If it hides them, run "
            "`envscale topo --save node.xml` on one, and add hardware=node.xml"
        )
    if not kinds:
        return topology_of(profile), 1
    machine = kinds[0].topology() if profile.topology is None else topology_of(profile)
    sizes = {math.prod(kind.shape): kind for kind in reversed(kinds)}
    if (node := sizes.get(machine.shape.cpus)) is None:
        raise UsageError(
            f"hardware={profile.name} has {machine.shape.cpus} CPUs, but the nodes of partition "
            f"{partition} have {' or '.join(map(str, sorted(sizes)))}; use hardware=detect"
        )
    # Slurm reserves the last core of each socket in turn.
    packages = [[c for c in machine.cores if c.package == p] for p in range(machine.shape.packages)]
    order = sorted((at, core.cpus) for cores in packages for at, core in enumerate(cores))
    usable = [cpu for _, cpus in order for cpu in cpus][: node.threads]
    return machine.restricted(usable), node.threads_per_cpu


def _share_of(machine: Topology, slurm: SlurmConfig, threads_per_cpu: int = 1) -> Topology:
    if slurm.gpus is not None:
        machine = machine.with_gpus(int(slurm.gpus.rpartition(":")[2]))
    threads = slurm.cpus and slurm.cpus * threads_per_cpu
    return machine.restricted([cpu for core in machine.cores for cpu in core.cpus][:threads])


def _time_limit(
    slurm: SlurmConfig, settings: Record, partitions: Sequence[Record]
) -> tuple[float | None, str]:
    """A job for any of several partitions need fit only one, unless the site enforces them all."""
    if not partitions:
        return _tightest(_accounting_limits(slurm, settings, {}))
    limits = []
    for partition in partitions:
        own = partition["MaxTime"], Limits.set_by
        minutes, who = _tightest([own, *_accounting_limits(slurm, settings, partition)])
        limits.append((math.inf if minutes is None else minutes, who))
    return min(limits) if settings.get("EnforcePartLimits") == "ALL" else max(limits)


def _accounting_limits(
    slurm: SlurmConfig, settings: Record, partition: Record
) -> list[tuple[str, str]]:
    """This user's MaxWall there, if any, and who sets it. sbatch would pass a longer job."""
    if "limits" not in settings.get("AccountingStorageEnforce", ""):
        return []

    def show(*words: str, columns: str) -> list[list[str]]:
        answer = ask("sacctmgr", "--noheader", "--parsable2", "show", *words, f"format={columns}")
        return rows_of(answer, columns.count(",") + 1)

    with contextlib.suppress(SlurmError, IndexError, ValueError):  # private, or no such association
        user, cluster = f"user={user_name()}", f"cluster={settings['ClusterName']}"
        account = slurm.account or show("user", user, cluster, columns="User,DefaultAccount")[0][1]
        filters = (user, cluster, f"account={account}")
        associations = show("assoc", *filters, columns="Partition,DefaultQOS,MaxWall")
        walls = {name: rest for name, *rest in show("qos", columns="Name,MaxWall,Flags")}
        there = (partition.get("PartitionName"), "")
        _, default, own = max(row for row in associations if row[0] in there)
        order = [partition.get("QoS", ""), slurm.qos or default or "normal"]
        if "OverPartQOS" in walls.get(order[1], ["", ""])[1]:
            order.reverse()
        found = [(walls[q][0], f"the QOS {q}") for q in order if q in walls and walls[q][0]]
        return found[:1] or [(own, f"the account {account}")]
    return []


def _tightest(limits: Sequence[tuple[str, str]]) -> tuple[int | None, str]:
    known = [(seconds // 60, who) for text, who in limits if (seconds := slurm_seconds(text))]
    return min(known, default=(None, ""))

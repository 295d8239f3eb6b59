"""Settings of real sites, which the sandbox can take on in any combination."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    about: str  # for --help
    settings: tuple[str, ...] = ()  # lines of slurm.conf
    node: str = ""  # more words for each node
    partition: str = ""  # and for the default partition
    files: tuple[str, ...] = ()  # templates to put beside slurm.conf
    accounting: bool = False


# Cluster makes the rest of cpus-are-cores, four-cores and two-clusters.
SITES = {
    "grace-time": Site("warns a job 20 s before it is pre-empted", partition="GraceTime=20"),
    # Under proctrack/cgroup too, by default, SIGTERM reaches a task and not all that it started.
    "signals-tasks": Site(
        "signals only each task's process group", ("ProctrackType=proctrack/pgid",)
    ),
    "reserved-cores": Site(
        "keeps a core of each node", ("TaskPluginParam=SlurmdOffSpec",), node="CoreSpecCount=1"
    ),
    "cpus-are-cores": Site(
        "counts a core of two threads as one CPU", ("SlurmdParameters=config_overrides",)
    ),
    "private-data": Site(
        "hides jobs and nodes from other users", ("PrivateData=jobs,nodes,partitions",)
    ),
    "oversubscribe": Site("lets jobs share any core", partition="OverSubscribe=FORCE:2"),
    "submit-filter": Site("refuses --mem", ("JobSubmitPlugins=lua",), files=("job_submit.lua",)),
    "memory-limits": Site(
        "kills a job that exceeds --mem",
        (
            "JobAcctGatherType=jobacct_gather/linux",
            "JobAcctGatherFrequency=task=1",
            "JobAcctGatherParams=OverMemoryKill",
        ),
    ),
    "impatient": Site("gives up on a silent node after 12 s", ("SlurmdTimeout=12",)),
    "qos-limits": Site(
        "gives you a QOS with a limit of 5 minutes",
        ("AccountingStorageEnforce=limits,qos",),
        accounting=True,
    ),
    "two-clusters": Site("has another cluster, called second", accounting=True),
    "four-cores": Site(
        "claims four cores on a machine that has fewer", ("SlurmdParameters=config_overrides",)
    ),
    "node-types": Site(
        "has the partitions rome and genoa",
        ("PartitionName=rome Nodes=node1", "PartitionName=genoa Nodes=node2"),
    ),
    "gpus": Site(
        "has two stand-in GPUs on each node",
        ("GresTypes=gpu",),
        node="Gres=gpu:2",
        files=("gres.conf",),
    ),
}

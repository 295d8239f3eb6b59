"""Settings of real sites, which the sandbox can take on in any combination."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    settings: tuple[str, ...] = ()  # lines of slurm.conf
    node: str = ""  # more words for each node
    partition: str = ""  # and for the default partition
    files: tuple[str, ...] = ()  # templates to put beside slurm.conf
    accounting: bool = False


SITES = {
    "grace-time": Site(partition="GraceTime=20"),
    # Under proctrack/cgroup too, by default, SIGTERM reaches a task and not all that it started.
    "signals-tasks": Site(("ProctrackType=proctrack/pgid",)),
    "reserved-cores": Site(("TaskPluginParam=SlurmdOffSpec",), node="CoreSpecCount=1"),
    "cpus-are-cores": Site(("SlurmdParameters=config_overrides",)),  # see Cluster._node_shape
    "private-data": Site(("PrivateData=jobs,nodes,partitions",)),
    "oversubscribe": Site(partition="OverSubscribe=FORCE:2"),
    "submit-filter": Site(("JobSubmitPlugins=lua",), files=("job_submit.lua",)),
    "memory-limits": Site(
        (
            "JobAcctGatherType=jobacct_gather/linux",
            "JobAcctGatherFrequency=task=1",
            "JobAcctGatherParams=OverMemoryKill",
        )
    ),
    "impatient": Site(("SlurmdTimeout=12",)),
    "qos-limits": Site(("AccountingStorageEnforce=limits,qos",), accounting=True),
    "two-clusters": Site(accounting=True),  # see Cluster.start
    "four-cores": Site(("SlurmdParameters=config_overrides",)),  # see Cluster._node_shape
    "node-types": Site(("PartitionName=rome Nodes=node1", "PartitionName=genoa Nodes=node2")),
    "gpus": Site(("GresTypes=gpu",), node="Gres=gpu:2", files=("gres.conf",)),
}

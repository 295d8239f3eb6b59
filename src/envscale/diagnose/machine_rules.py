"""Causes that lie in the machine, whatever runs on it. Pure functions."""

import math
from collections.abc import Sequence

from envscale.diagnose.usage import Load
from envscale.study.sample import Cause
from envscale.system.cpu_list import format_list
from envscale.system.cpus import CpuLimits
from envscale.system.text import counted

THREADS_ADVICE = (
    "Give each worker one thread, as `envscale.make` does: put `env OMP_NUM_THREADS=1 "
    "OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1` before the command. Where the code sets its own "
    "count, as with `torch.set_num_threads`, set it to 1."
)
LOCK_ADVICE = (
    "Give each env its own file, port, server or device, or hold the lock for less time. "
    "`py-spy dump --pid WORKER` shows the line where a worker waits."
)
CHEAP_ADVICE = "Step many envs in each worker, so that one hand-off serves them all"


def cpu_mask(machine: CpuLimits, mask: Sequence[int], wanted: float) -> Cause | None:
    """`wanted` is how many CPUs the work could keep busy."""
    reachable = min(wanted, machine.online)
    if not 0 < len(mask) < reachable:
        return None
    if len(machine.granted) > len(mask):
        advice = (
            f"Widen it: `taskset -c {format_list(machine.granted)} COMMAND`, `mpirun --bind-to "
            "none` or `srun --cpu-bind=none`. OMP_PROC_BIND and KMP_AFFINITY also narrow the mask "
            "that workers inherit."
        )
    else:
        advice = (
            f"Ask for more CPUs: `--cpus-per-task={math.ceil(reachable)}` in Slurm, or a wider "
            "`--cpuset-cpus` in Docker."
        )
    return Cause(
        "cpu_mask",
        1 - len(mask) / reachable,
        f"The affinity mask allows {len(mask)} of this machine's {machine.online} CPUs "
        f"({format_list(mask)}), and all workers share it.",
        advice,
    )


def cpu_quota(machine: CpuLimits, load: Load, wanted: float) -> Cause | None:
    reachable = min(wanted, len(machine.mask))
    if machine.quota is None or machine.quota >= reachable:
        return None
    return Cause(
        "cpu_quota",
        1 - machine.quota / reachable,
        f"The cgroup allows the time of {counted(machine.quota, 'CPU')}, though "
        f"{len(machine.mask)} are visible. It ran out in {load.throttled:.0%} of its periods.",
        f"Raise the limit (`docker run --cpus={math.ceil(reachable)}`, or `resources.limits.cpu` "
        f"in Kubernetes), or use `num_threads={max(1, math.floor(machine.quota))}`.",
    )


def too_many_workers(machine: CpuLimits, wanted: float) -> Cause | None:
    if wanted <= machine.online:
        return None
    return Cause(
        "too_many_workers",
        1 - machine.online / wanted,
        f"The workers could keep {wanted:.1f} CPUs busy, and the machine has {machine.online}.",
        f"Workers beyond `num_threads={machine.online}` add nothing here: put more envs in each.",
    )


def busy_machine(machine: CpuLimits, load: Load, cpus: int, workers: int = 1) -> Cause | None:
    """What ours would have had of their `cpus` on an idle machine, and did not get."""
    usable = min(cpus, machine.quota or math.inf)
    due = min(load.own + load.waiting, usable)
    if not load.own:
        return None
    stolen = load.stolen * load.own / (load.own + load.foreign)
    lost = min(max(0.0, due - load.own), load.foreign) + stolen
    # Workers that mostly sleep lose little, however long their few waits are.
    loss = lost / max(due + stolen, min(workers, usable))
    return Cause(
        "busy_machine",
        loss,
        f"Other programs used {load.foreign:.1f} of the {counted(len(machine.mask), 'CPU')} and "
        f"the hypervisor {load.stolen:.1f}, while on average {load.waiting:.1f} of our threads "
        "waited for one. The other figures are less sure for it.",
        "See what else runs (`ps -eo pcpu,user,args --sort=-pcpu | head`), or get CPUs of your "
        "own (`sbatch --exclusive`), and measure again.",
    )

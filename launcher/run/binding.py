"""Turn a rank's placement into a numactl line, and find out how much of it this machine allows."""

import dataclasses
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from envscale.launcher.placement import RankPlacement
from envscale.launcher.topology.gpus import with_only
from envscale.study.spec import PlannedPlacement
from envscale.system.cpu_list import format_list
from envscale.system.math_threads import MATH_THREAD_VARIABLES

_PROBE_TIMEOUT_SECONDS = 60
_MEMORY_FLAGS = {
    "preferred": "--preferred={}",
    "bind": "--membind={}",
    "interleave": "--interleave={}",
    "local": "--localalloc",
}


@dataclass(frozen=True)
class Binding:
    """How a rank is really started here."""

    placement: RankPlacement
    prefix: tuple[str, ...]  # empty without numactl: the process then sets its own mask
    fallback: str = ""  # why its memory is not bound

    @property
    def planned(self) -> PlannedPlacement:
        """As a rank is told it, and a result records it."""
        rank = self.placement
        has_policy = rank.memory != "none" and not self.fallback
        return PlannedPlacement(
            workers=len(rank.cpus),
            cpus=rank.cpus,
            pin_threads=rank.pin,
            # After a fallback, first touch should still put the pages there.
            memory_nodes=() if rank.memory == "none" else rank.nodes,
            memory_policy=rank.memory if has_policy else "default",
            prefix=self.prefix,
            notes=(self.fallback,) if self.fallback else (),
            gpu=(rank.gpu.bus_id or rank.gpu.name) if rank.gpu else "",
        )

    def environment(self, local_rank: int, rank: int, ranks: int) -> dict[str, str]:
        """A program's: it tells the rank its place, and sizes the math libraries' pools."""
        cpus = self.placement.cpus
        # Most of them fall back on OMP_NUM_THREADS, so a count of ours would override the user's.
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        threads = outermost if outermost.isdigit() else str(len(cpus))
        return {
            **with_only(self.placement.gpu, os.environ),
            **{name: os.environ.get(name) or threads for name in MATH_THREAD_VARIABLES},
            "ENVSCALE_RANK": str(rank),
            "ENVSCALE_NUM_RANKS": str(ranks),
            "ENVSCALE_LOCAL_RANK": str(local_rank),
            "ENVSCALE_CPUS": ",".join(map(str, cpus)),
            "ENVSCALE_NUMA_NODES": format_list(self.placement.nodes),
        }


UNBOUND = Binding(RankPlacement((), (), "none", pin=False), ())


@lru_cache(maxsize=4096)
def _flags(rank: RankPlacement) -> tuple[str, ...]:
    # Never --cpunodebind, which escapes the mask of a partial allocation.
    cpus = f"--physcpubind={format_list(rank.cpus)}"
    if rank.memory == "none":
        return (cpus,)
    return (cpus, _MEMORY_FLAGS[rank.memory].format(format_list(rank.nodes)))


def start_line(rank: RankPlacement, command: Sequence[str] = ()) -> str:
    """Where nothing is denied. It is for a shell, and for a person to read."""
    variables = with_only(rank.gpu, {})
    variables.pop("CUDA_DEVICE_ORDER", None)  # whether it is set depends on where the rank starts
    settings = [f"{name}={value}" for name, value in variables.items()]
    return shlex.join([*settings, "numactl", *_flags(rank), *command])


def bind(rank: RankPlacement) -> Binding:
    """Try the line on a trivial command first: numactl's exit status 1 looks like the job's."""
    cpus_only = dataclasses.replace(rank, memory="none")
    numactl = shutil.which("numactl")
    if numactl is None:
        return Binding(rank, (), "numactl is not installed: CPUs are bound, memory is not")
    refusal = _probe(numactl, _flags(rank))
    if refusal is None:
        return Binding(rank, (numactl, *_flags(rank)))
    if _probe(numactl, _flags(cpus_only)) is None:
        fallback = (
            f"the memory policy was denied ({refusal}): CPUs are bound, memory is not; "
            "in a container, add the capability SYS_NICE"
        )
        return Binding(rank, (numactl, *_flags(cpus_only)), fallback)
    return Binding(rank, (), f"numactl failed ({refusal}): CPUs are bound, memory is not")


@lru_cache(maxsize=4096)
def _probe(numactl: str, flags: tuple[str, ...]) -> str | None:
    """numactl's complaint, or None if it works."""
    try:
        done = subprocess.run(
            [numactl, *flags, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    return complaint or f"exit status {done.returncode}"

"""Turn a rank's placement into a numactl line, and find out how much of it this machine allows."""

import dataclasses
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from envscale.launcher.placement import RankPlacement
from envscale.launcher.topology.gpus import with_only
from envscale.system.cpu_list import format_list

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

    placement: RankPlacement  # with the memory policy that is in force
    prefix: tuple[str, ...]  # empty without numactl: the process then sets its own mask
    fallback: str = ""  # what was given up, and why


@lru_cache(maxsize=4096)
def _flags(rank: RankPlacement) -> tuple[str, ...]:
    # Never --cpunodebind, which escapes the mask of a partial allocation.
    cpus = f"--physcpubind={format_list(rank.cpus)}"
    if rank.memory == "none":
        return (cpus,)
    return (cpus, _MEMORY_FLAGS[rank.memory].format(format_list(rank.nodes)))


def numactl_prefix(rank: RankPlacement) -> list[str]:
    """What goes before a rank's command where nothing is denied."""
    return ["numactl", *_flags(rank)]


def start_line(rank: RankPlacement, command: Sequence[str] = ()) -> str:
    """For a shell, and for a person to read."""
    variables = with_only(rank.gpu, {})
    variables.pop("CUDA_DEVICE_ORDER", None)  # whether it is set depends on where the rank starts
    settings = [f"{name}={value}" for name, value in variables.items()]
    return shlex.join([*settings, *numactl_prefix(rank), *command])


def bind(rank: RankPlacement) -> Binding:
    """Try the line on a trivial command first: numactl's exit status 1 looks like the job's."""
    cpus_only = dataclasses.replace(rank, memory="none")
    numactl = shutil.which("numactl")
    if numactl is None:
        return Binding(cpus_only, (), "numactl is not installed: CPUs are bound, memory is not")
    refusal = _probe(numactl, _flags(rank))
    if refusal is None:
        return Binding(rank, (numactl, *_flags(rank)))
    if _probe(numactl, _flags(cpus_only)) is None:
        fallback = (
            f"the memory policy was denied ({refusal}): CPUs are bound, memory is not; "
            "in a container, add the capability SYS_NICE"
        )
        return Binding(cpus_only, (numactl, *_flags(cpus_only)), fallback)
    return Binding(cpus_only, (), f"numactl failed ({refusal}): CPUs are bound, memory is not")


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

"""Which PCI devices are GPUs, which of them this process may use, and how to hand one on."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence

from envscale.launcher.topology.model import Gpu

NVIDIA, AMD, INTEL = "10de", "1002", "8086"

# By vendor, the likeliest to be computed on first. Intel's class 0300 is the chip's own display.
PCI_CLASSES = {NVIDIA: ("0302", "0300"), AMD: ("0380", "0300", "1200"), INTEL: ("0380",)}
# The variables that narrow what a process sees, the outermost first.
_VARIABLES = {
    NVIDIA: ("CUDA_VISIBLE_DEVICES",),
    AMD: ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    INTEL: ("ZE_AFFINITY_MASK",),
}


def gpus_among(devices: Iterable[tuple[str, str, str, frozenset[int]]]) -> tuple[Gpu, ...]:
    """One vendor's, numbered by bus. Each device is (bus id, class, vendor, the CPUs near it)."""
    found = sorted(each for each in devices if each[1] in PCI_CLASSES.get(each[2], ()))
    vendor = next((name for name in PCI_CLASSES if any(each[2] == name for each in found)), "")
    own = (each for each in found if each[2] == vendor)
    return tuple(Gpu(str(n), near, vendor, bus) for n, (bus, _, _, near) in enumerate(own))


def granted(present: Sequence[Gpu], environment: Mapping[str, str]) -> tuple[Gpu, ...]:
    """Those that the variables leave, under the names by which this process knows them."""
    named = (vendor for vendor, names in _VARIABLES.items() if names[0] in environment)
    vendor = present[0].vendor if present else next(named, NVIDIA)
    listed = next((environment[v] for v in _VARIABLES[vendor] if v in environment), None)
    if listed is None:  # without cgroups, a job that was granted none can still reach them all
        return () if "SLURM_JOB_ID" in environment else tuple(present)
    names = []
    for name in listed.replace(" ", "").split(","):
        if not re.fullmatch(r"[0-9.]{1,9}|(GPU|MIG)-[\w/-]+", name):
            break  # as the runtimes do at `-1` or Slurm's `NoDevFiles`
        names += [name] * (name not in names)
    # In a cgroup the names count from 0, and Slurm tells which of the machine's they are.
    slurms = environment.get("SLURM_STEP_GPUS", environment.get("SLURM_JOB_GPUS", "")).split(",")
    indexes = slurms if len(slurms) == len(names) and all(slurms) else names
    by_index = {gpu.name: gpu for gpu in present}
    unknown = Gpu("", frozenset(), vendor)
    return tuple(
        dataclasses.replace(by_index.get(index, unknown), name=name)
        for name, index in zip(names, indexes, strict=True)
    )


def with_only(gpu: Gpu | None, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of a process that is to see just this GPU, if there is one."""
    if gpu is None:
        return dict(environment)
    names = _VARIABLES[gpu.vendor or NVIDIA]
    own = {name: value for name, value in environment.items() if name not in names}
    if gpu.vendor == AMD:
        own.pop("GPU_DEVICE_ORDINAL", None)  # like the others, it would count within the one left
    elif names[0] not in environment or "SLURM_JOB_ID" in environment:
        own.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # the order in which they were numbered
    return own | {names[0]: gpu.name}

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
# Unless this is set so, ZE_AFFINITY_MASK counts the stacks of Intel's cards.
_INTEL_HIERARCHY, _WHOLE_CARDS = "ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"
# Set only in a scheduler's job: the numbers, in bus order, of the cards that it was granted.
_JOB_GPUS = "ENVSCALE_JOB_GPUS"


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
    usable = _in_container(present, environment) if vendor == NVIDIA else tuple(present)
    listed = next((environment[v] for v in _VARIABLES[vendor] if v in environment), None)
    if listed is None:  # without cgroups, a job that was granted none can still reach them all
        return () if _JOB_GPUS in environment else usable
    names = _names_in(listed)
    numbers = environment.get(_JOB_GPUS, "").split(",")
    # In a job's cgroup the names count from 0. Beside UUIDs, its numbers may count MIG slices.
    if len(numbers) == len(names) and all(map(str.isdigit, [*names, *numbers])):
        cards = [_card(present, number, vendor) for number in numbers]
    elif vendor == INTEL and environment.get(_INTEL_HIERARCHY) != _WHOLE_CARDS:
        cards = [_unknown(vendor) for _ in names]  # they count stacks, one or two to a card
    else:
        cards = [_card(usable, name.partition(".")[0], vendor) for name in names]
    return tuple(dataclasses.replace(card, name=n) for n, card in zip(names, cards, strict=True))


def _names_in(listed: str) -> list[str]:
    names = []
    for name in listed.replace(" ", "").split(","):
        if not re.fullmatch(r"[0-9.:]{1,9}|(GPU|MIG)-[\w/-]+", name):
            break  # as the runtimes do at `-1` or Slurm's `NoDevFiles`
        if name not in names:
            names.append(name)
    return names


def _in_container(present: Sequence[Gpu], environment: Mapping[str, str]) -> tuple[Gpu, ...]:
    """The PCI bus shows all the host's cards, but CUDA numbers the container's from 0."""
    listed = environment.get("NVIDIA_VISIBLE_DEVICES", "")
    if listed == "none":
        return ()
    if not (names := _names_in(listed)):  # `all`, or `void` once the runtime has done its work
        return tuple(present)
    cards = sorted((_card(present, name, NVIDIA) for name in names), key=lambda card: card.bus_id)
    if not all(card.bus_id for card in cards):  # then their order is not known either
        cards = [_unknown(NVIDIA) for _ in cards]
    return tuple(dataclasses.replace(card, name=str(n)) for n, card in enumerate(cards))


def _card(cards: Sequence[Gpu], name: str, vendor: str) -> Gpu:
    return next((card for card in cards if card.name == name), _unknown(vendor))


def _unknown(vendor: str) -> Gpu:
    return Gpu("", frozenset(), vendor)


def with_only(gpu: Gpu | None, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of a process that is to see just this GPU, if there is one."""
    if gpu is None:
        return dict(environment)
    names = _VARIABLES[gpu.vendor or NVIDIA]
    own = {name: value for name, value in environment.items() if name not in names}
    if gpu.vendor == AMD:
        own.pop("GPU_DEVICE_ORDINAL", None)  # like the others, it would count within the one left
    elif gpu.vendor == INTEL:
        if gpu.bus_id:  # its name is that of a card
            own[_INTEL_HIERARCHY] = _WHOLE_CARDS
    elif names[0] not in environment or _JOB_GPUS in environment:
        own.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # the order in which they were numbered
    return own | {names[0]: gpu.name}

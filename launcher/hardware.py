"""Hardware profiles: a named machine to plan for, and the check that this is that machine."""

import dataclasses
import os
import re
import textwrap
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from envscale.errors import UsageError
from envscale.launcher.topology import (
    Topology,
    detect,
    parse_synthetic,
    parse_xml,
    read_xml,
    to_xml,
)

PROFILE_VERSION = 1
_SYNTHETIC = re.compile(r"\s*(\w+:[0-9]|\[)")


@dataclass(frozen=True)
class HardwareProfile:
    """A file of conf/hardware."""

    name: str = "detect"
    topology: str | None = None  # hwloc's synthetic line, XML text or an XML file; None: detect
    cpu_model: str | None = None  # words that the CPU's name must contain; None: the XML's
    workers: tuple[int, ...] | None = None  # the worker counts of `sweep=published`
    format_version: int = PROFILE_VERSION

    def __post_init__(self) -> None:
        if self.format_version != PROFILE_VERSION:
            raise UsageError(
                f"the hardware profile has format_version {self.format_version!r} and this "
                f"envscale reads {PROFILE_VERSION}: upgrade envscale"
            )


def self_contained(profile: HardwareProfile) -> HardwareProfile:
    """With any XML file's content in place of its path, so that a study outlives the file."""
    if profile.topology is None or not _is_path(profile.topology):
        return profile
    return dataclasses.replace(profile, topology=to_xml(read_topology(profile.topology)))


def read_topology(description: str) -> Topology:
    """The machine of an XML file, of XML text, or of a synthetic line."""
    if _is_path(description):
        return read_xml(Path(os.path.expanduser(description)))  # noqa: PTH111 (it never raises)
    if _SYNTHETIC.match(description):
        return parse_synthetic(description)
    return parse_xml(description, "hardware.topology")


def topology_of(profile: HardwareProfile) -> Topology:
    """The machine to plan for. Cells that run are placed on `detect()`, never on this."""
    if profile.topology is None:
        return detect()
    return _described(profile.topology, profile.cpu_model)


def check_fit(profile: HardwareProfile, machine: Topology) -> None:
    """Refuse another kind of machine. A part of the right one, as Slurm may give, fits."""
    wanted = machine if profile.topology is None else topology_of(profile)
    model = wanted.cpu_model if profile.cpu_model is None else profile.cpu_model
    if wanted.shape != machine.shape:
        difference = f"has {wanted.shape}, but this machine has {machine.shape}"
    elif not _words(model) <= _words(machine.cpu_model):
        difference = f"has the CPU {model!r}, but this machine has {machine.cpu_model!r}"
    else:
        return
    raise UsageError(
        f"hardware={profile.name} {difference}; use hardware=detect, "
        "or give this machine a profile with `envscale topo --save`"
    )


def save(topology: Topology, path: Path) -> None:
    """Write hwloc XML or a profile, as the suffix says."""
    text = to_xml(topology)
    if path.suffix == ".yaml":
        xml = textwrap.indent(text.replace("$", "&#36;"), "  ")  # `${` would be an interpolation
        text = f"# {topology.summary()}\nformat_version: {PROFILE_VERSION}\ntopology: |\n{xml}"
    elif path.suffix != ".xml":
        raise UsageError(f"cannot save {path}: name it NAME.yaml for a profile, or NAME.xml")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists; remove it or choose another name") from None


@lru_cache(maxsize=32)
def _described(description: str, cpu_model: str | None) -> Topology:
    topology = read_topology(description)
    return dataclasses.replace(topology, cpu_model=topology.cpu_model or cpu_model or "")


def _is_path(description: str) -> bool:
    if description.lstrip().startswith("<"):
        return False
    return description.lower().endswith(".xml") or not _SYNTHETIC.match(description)


def _words(cpu_model: str) -> set[str]:
    return set(re.findall(r"\w+", cpu_model.casefold()))

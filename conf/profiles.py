"""Hardware profiles as files: save a machine as one, and find one again."""

import textwrap
from pathlib import Path

from envscale.conf.library import SUFFIXES, user_path
from envscale.errors import UsageError
from envscale.launcher.hardware import PROFILE_VERSION, read_topology, topology_of
from envscale.launcher.topology import Topology, to_xml


def find_topology(description: str) -> Topology:
    """The machine of an XML file, a synthetic line, or a profile's name or file."""
    path = user_path(description)
    if path.suffix.lower() in SUFFIXES or (description.isidentifier() and not path.is_file()):
        from envscale.conf.config import load_profile

        return topology_of(load_profile(description))
    return read_topology(description)


def save(topology: Topology, path: Path) -> None:
    """Write hwloc XML or a profile, as the suffix says."""
    if path.suffix == ".xml":
        text = to_xml(topology)
    elif path.suffix == ".yaml":
        # Hydra would take "${" in a CPU's name for an interpolation.
        xml = textwrap.indent(to_xml(topology).replace("$", "&#36;"), "  ")
        text = f"# {topology.summary()}\nformat_version: {PROFILE_VERSION}\ntopology: |\n{xml}"
    else:
        raise UsageError(f"cannot save {path}: name it NAME.yaml for a profile, or NAME.xml")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists; remove it or choose another name") from None

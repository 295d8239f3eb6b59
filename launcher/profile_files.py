"""Hardware profiles as files: save a machine as one, and read one back without Hydra."""

import textwrap
from importlib.resources import files
from pathlib import Path

import yaml

from envscale.errors import UsageError, unknown_name
from envscale.launcher.hardware import PROFILE_VERSION, HardwareProfile, read_topology, topology_of
from envscale.launcher.topology import Topology, to_xml
from envscale.launcher.topology.hwloc_xml import MAX_XML_BYTES

_YAML_SUFFIXES = (".yaml", ".yml")


def packaged_profiles() -> dict[str, Path]:
    folder = Path(str(files("envscale.conf") / "hardware"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_topology(description: str) -> Topology:
    """The machine of an XML file, a synthetic line, a profile's file or a packaged profile."""
    path = Path(description).expanduser()
    if path.suffix.lower() in _YAML_SUFFIXES:
        return topology_of(_read_profile(path))
    if description.isidentifier() and not path.is_file():
        packaged = packaged_profiles()
        if description not in packaged:
            raise UsageError(unknown_name("file or hardware profile", description, packaged))
        return topology_of(_read_profile(packaged[description]))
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


def _read_profile(path: Path) -> HardwareProfile:
    if path.stat().st_size > MAX_XML_BYTES:
        raise UsageError(f"{path} is not a hardware profile: it is over {MAX_XML_BYTES >> 20} MiB")
    try:
        keys = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())[:200]
        raise UsageError(f"{path} is not a hardware profile: {problem}") from None
    if not isinstance(keys, dict) or not isinstance(keys.get("topology", 0), str | None):
        raise UsageError(f"{path} is not a hardware profile: it needs text under `topology:`")
    cpu_model = str(keys.get("cpu_model") or "") or None
    version = keys.get("format_version", PROFILE_VERSION)
    return HardwareProfile(path.stem, keys["topology"], cpu_model, format_version=version)

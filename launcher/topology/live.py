"""This machine: from pyhwloc, else lstopo, else sysfs, cut down to what this process may use."""

import contextlib
import dataclasses
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from envscale.launcher.topology.gpus import granted
from envscale.launcher.topology.hwloc_xml import parse_xml
from envscale.launcher.topology.model import Topology, TopologyError
from envscale.launcher.topology.sysfs import read_sysfs
from envscale.system.cpu_list import format_list, parse_list
from envscale.system.cpus import allowed_cpus, cpu_quota
from envscale.system.proc import read_kernel_file

SOURCES = ("pyhwloc", "lstopo", "sysfs")
_TIMEOUT_SECONDS = 60

# In a child, because importing pyhwloc changes the environment and loads its library globally.
_PYHWLOC_EXPORT = """
import sys
from pyhwloc.topology import ExportXmlFlags, Topology, TopologyFlags, TypeFilter
whole = Topology.from_this_system().set_flags(TopologyFlags.INCLUDE_DISALLOWED)
with whole.set_io_types_filter(TypeFilter.KEEP_IMPORTANT) as machine:
    sys.stdout.buffer.write(machine.export_xml_buffer(ExportXmlFlags.V2).encode())
"""


def detect(source: str | None = None) -> Topology:
    """The first source that works, or the one named. hwloc alone ignores the affinity mask."""
    mask = frozenset(allowed_cpus())
    machine = _read(source, mask) if source else _read_first(mask)
    status = read_kernel_file(Path("/proc/self/status"))
    mems = re.search(r"^Mems_allowed_list:(.*)", status, re.MULTILINE)
    return dataclasses.replace(
        machine,
        allowed_cpus=mask,
        allowed_nodes=parse_list(mems[1]) if mems else machine.allowed_nodes,
        quota=cpu_quota(),
        gpus=granted(machine.gpus, os.environ),
    )


@cache
def _read_first(mask: frozenset[int]) -> Topology:
    for source in SOURCES[:-1]:
        with contextlib.suppress(TopologyError):
            return _read(source, mask)
    return _read(SOURCES[-1], mask)


def _read(source: str, mask: frozenset[int]) -> Topology:
    if source == "sysfs":
        return read_sysfs(known_cpus=mask)
    machine = parse_xml(_export(source), source)
    if unknown := mask.difference(*(core.cpus for core in machine.all_cores)):
        raise TopologyError(f"{source} does not see the allowed CPUs {format_list(unknown)}")
    return machine


def _export(source: str) -> bytes:
    # HWLOC_XMLFILE, HWLOC_SYNTHETIC and others would put another machine in this one's place.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HWLOC_")}
    # The PCI bus tells enough. These would start the GPUs' runtimes, or connect to X displays.
    environment["HWLOC_COMPONENTS"] = "-cuda,-nvml,-rsmi,-levelzero,-opencl,-gl"
    try:
        done = subprocess.run(
            _export_command(source),
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TopologyError(f"{source} failed: {error}") from None
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TopologyError(f"{source} failed with status {done.returncode}: {last_line}")
    return done.stdout


def _export_command(source: str) -> list[str]:
    if source == "pyhwloc":
        if importlib.util.find_spec("pyhwloc") is None:
            raise TopologyError(
                "pyhwloc is not installed; on Python 3.12 or later: pip install pyhwloc"
            )
        return [sys.executable, "-P", "-c", _PYHWLOC_EXPORT]
    program = shutil.which("lstopo-no-graphics") or shutil.which("lstopo")
    if program is None:
        raise TopologyError("lstopo is not on the PATH; it comes with the system's hwloc package")
    # Later releases call it --disallowed; every release knows the old name.
    return [program, "--whole-system", "--of", "xml", "-"]

"""Read the machine from the kernel's own files, where there is no hwloc."""

import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from envscale.launcher.topology.gpus import gpus_among
from envscale.launcher.topology.model import Part, Topology, slow_cpus
from envscale.system.cpu_list import parse_list
from envscale.system.groups import split_by
from envscale.system.proc import read_kernel_file

_SLOW_CORE_KINDS = ("cpu_atom", "cpu_lowpower")
_SPEED_FILES = ("cpu_capacity", "cpufreq/base_frequency", "cpufreq/cpuinfo_max_freq")


def read_sysfs(known_cpus: Iterable[int] = (), root: Path = Path("/")) -> Topology:
    """`known_cpus` exist even if sysfs is hidden, as in some sandboxes; each is then a core."""
    system = root / "sys/devices/system"
    cpus = parse_list(read_kernel_file(system / "cpu/online")) | frozenset(known_cpus)
    folders = {cpu: system / f"cpu/cpu{cpu}" for cpu in sorted(cpus)}

    def parts_by(key: Callable[[int], Hashable]) -> tuple[Part, ...]:
        return tuple(Part(frozenset(members)) for members in split_by(folders, key))

    def topology_file(cpu: int, name: str) -> str:
        return read_kernel_file(folders[cpu] / "topology" / name)

    memory = _memory(system / "node", cpus) or (Part(cpus, _memory_size(root / "proc/meminfo")),)
    with_memory = parse_list(read_kernel_file(system / "node/has_memory"))
    model = re.search(r"^model name\s*:(.*)", read_kernel_file(root / "proc/cpuinfo"), re.MULTILINE)
    return Topology(
        all_cores=parts_by(lambda cpu: topology_file(cpu, "thread_siblings_list") or cpu),
        packages=parts_by(lambda cpu: topology_file(cpu, "physical_package_id")),
        l3_caches=_l3_caches(folders),
        memory=memory,
        allowed_cpus=cpus,
        allowed_nodes=with_memory or frozenset(node.os_index for node in memory),
        efficient_cpus=_efficient_cpus(root, folders),
        cpu_model=" ".join(model[1].split()) if model else "",
        source="sysfs",
        gpus=gpus_among(_pci_device(folder, cpus) for folder in root.glob("sys/bus/pci/devices/*")),
    )


def _pci_device(folder: Path, cpus: frozenset[int]) -> tuple[str, str, str, frozenset[int]]:
    kind, vendor = (read_kernel_file(folder / name)[2:6] for name in ("class", "vendor"))
    return folder.name, kind, vendor, parse_list(read_kernel_file(folder / "local_cpulist")) & cpus


def _memory(folder: Path, cpus: frozenset[int]) -> tuple[Part, ...]:
    return tuple(
        Part(
            parse_list(read_kernel_file(folder / f"node{node}/cpulist")) & cpus,
            _memory_size(folder / f"node{node}/meminfo"),
            node,
        )
        for node in sorted(parse_list(read_kernel_file(folder / "online")))
    )


def _memory_size(meminfo: Path) -> int:
    total = re.search(r"MemTotal:\s*(\d+) kB", read_kernel_file(meminfo))
    return int(total[1]) << 10 if total else 0


def _l3_caches(folders: dict[int, Path]) -> tuple[Part, ...]:
    caches = []
    unseen = set(folders)
    for cpu, folder in folders.items():
        if cpu not in unseen:
            continue
        for cache in folder.glob("cache/index*"):
            if read_kernel_file(cache / "level").strip() == "3":
                sharing = parse_list(read_kernel_file(cache / "shared_cpu_list")) & unseen | {cpu}
                kibibytes = read_kernel_file(cache / "size").strip().removesuffix("K")
                caches.append(Part(sharing, int(kibibytes) << 10 if kibibytes.isdigit() else 0))
                unseen -= sharing
                break
    return tuple(caches)


def _efficient_cpus(root: Path, folders: dict[int, Path]) -> frozenset[int]:
    listed = (read_kernel_file(root / f"sys/devices/{kind}/cpus") for kind in _SLOW_CORE_KINDS)
    if named := frozenset().union(*map(parse_list, listed)):
        return named.intersection(folders)
    for name in _SPEED_FILES:
        texts = {cpu: read_kernel_file(folder / name).strip() for cpu, folder in folders.items()}
        if slow := slow_cpus({cpu: int(text) for cpu, text in texts.items() if text.isdigit()}):
            return slow
    return frozenset()

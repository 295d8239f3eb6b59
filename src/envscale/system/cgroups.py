"""Where this process's cgroups are, in version 1 or 2."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from envscale.system.proc import read_kernel_file


def cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's cgroups and their ancestors, as far up as they are mounted."""
    membership = {}
    for line in read_kernel_file(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            membership["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            membership["cgroup"] = PurePosixPath(path)
    for kind, mounted, mount_point in _mounts(controller, root):
        if kind not in membership:
            continue
        # A container may be told its cgroup's host path, and have only that subtree mounted.
        own = membership[kind]
        below = own.relative_to(mounted) if own.is_relative_to(mounted) else PurePosixPath()
        if ".." not in below.parts:
            yield from (mount_point / level for level in (below, *below.parents))


def _mounts(controller: str, root: Path) -> Iterator[tuple[str, str, Path]]:
    """Each mount's file system type, the cgroup at its top, and where it is."""
    for line in read_kernel_file(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if len(mount) < 5 or not filesystem:
            continue
        kind, options = filesystem[0], filesystem[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            yield kind, _unescape(mount[3]), root / _unescape(mount[4]).lstrip("/")


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)

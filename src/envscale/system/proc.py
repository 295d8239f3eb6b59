"""What the kernel says of processes and CPUs, in /proc and /sys."""

import collections
import os
import pwd
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PROC = Path("/proc")
_KERNEL_LISTS_CHILDREN = (PROC / "thread-self/children").exists()


def read_kernel_file(path: Path) -> str:
    """Empty where the kernel, or a sandbox, does not offer the file, or its process has ended."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def user_name(uid: int | None = None) -> str:
    """This process's, by default. The number where it has no name, as in a container."""
    uid = os.getuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


class Task(NamedTuple):
    """A process or a thread."""

    name: str
    is_zombie: bool
    parent: int
    cpu_seconds: float
    birth: str  # tells it from a later one with its id


def read_task(folder: Path) -> Task | None:
    """Of /proc/PID or /proc/PID/task/TID; None once it has gone."""
    head, _, tail = read_kernel_file(folder / "stat").rpartition(")")  # a name may hold brackets
    if not (fields := tail.split()):
        return None
    seconds = (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND
    name = os.fsencode(head.partition("(")[2]).decode(errors="replace")
    return Task(name, fields[0] == "Z", int(fields[1]), seconds, fields[19])


def cpu_clock(pid: int) -> float:
    """A process's CPU time, finer than in /proc. Raises OSError once the process has gone."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) gives


def process_tree(*roots: int) -> list[int]:
    """These processes, or else this one, then all their descendants."""
    # A scan reads every process, and a large machine has thousands.
    scanned = None if _KERNEL_LISTS_CHILDREN else _children_of_all()
    tree = dict.fromkeys(roots or [os.getpid()])
    unread = collections.deque(tree)
    while unread:
        pid = unread.popleft()
        for child in _children_of(pid) if scanned is None else scanned.get(pid, ()):
            if child not in tree:
                tree[child] = None
                unread.append(child)
    return list(tree)


def task_folders(pid: int) -> list[Path]:
    """Of a process's threads, the oldest first; none once it has ended."""
    try:
        return sorted((PROC / f"{pid}/task").iterdir(), key=lambda folder: int(folder.name))
    except OSError:
        return []


def _children_of(pid: int) -> list[int]:
    lists = (read_kernel_file(task / "children") for task in task_folders(pid))
    return sorted(int(word) for text in lists for word in text.split())


def _children_of_all() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for entry in PROC.iterdir():
        if entry.name.isdigit() and (task := read_task(entry)):
            children.setdefault(task.parent, []).append(int(entry.name))
    return children


class CpuSeconds(NamedTuple):
    """How some CPUs have spent their time since boot."""

    tasks: float  # in user or kernel mode
    interrupts: float
    stolen: float  # by the hypervisor
    total: float


def cpu_seconds_of(cpus: Iterable[int], proc: Path = PROC) -> CpuSeconds:
    names = {f"cpu{cpu}" for cpu in cpus}
    rows = [line.split() for line in read_kernel_file(proc / "stat").splitlines()]
    ticks = [[int(count) for count in row[1:9]] for row in rows if row and row[0] in names]
    seconds = [sum(column) / _TICKS_PER_SECOND for column in zip(*ticks, strict=True)] or [0.0] * 8
    user, nice, system, _idle, _io_wait, irq, soft_irq, steal = seconds
    return CpuSeconds(user + nice + system, irq + soft_irq, steal, sum(seconds))

"""Read back from the kernel where this process and its children run, and where its pages are."""

import bisect
import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from envscale.study.sample import ObservedPlacement, ObservedThread

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PROC = Path("/proc")


def read_text(path: Path) -> str:
    """Empty for a file that is missing or forbidden, or whose process has just ended."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def process_tree() -> list[int]:
    """This process, then all its descendants."""
    children: dict[int, list[int]] = {}
    for entry in _PROC.iterdir():
        if entry.name.isdigit() and (fields := _stat(entry)[1]):
            children.setdefault(int(fields[1]), []).append(int(entry.name))
    tree = [os.getpid()]
    for pid in tree:
        tree.extend(children.pop(pid, ()))
    return tree


def threads_of(pids: Iterable[int]) -> list[ObservedThread]:
    """Each thread, with all the CPU time that it has used so far."""
    threads = []
    for pid in pids:
        for folder in _task_folders(pid):
            name, fields = _stat(folder)
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                cpus = tuple(sorted(os.sched_getaffinity(int(folder.name))))
                seconds = (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND
                threads.append(ObservedThread(pid, int(folder.name), name, cpus, seconds))
    return threads


def cpu_seconds(pids: Iterable[int]) -> float:
    """The CPU time that these processes have used so far."""
    ticks = sum(int(field) for pid in pids for field in _stat(_PROC / str(pid))[1][11:13])
    return ticks / TICKS_PER_SECOND


def placement_since(
    before: Sequence[ObservedThread],
    after: Sequence[ObservedThread],
    pinned_tasks: Sequence[int],
    addresses: Sequence[int],
) -> ObservedPlacement:
    used_before = {thread.tid: thread.cpu_seconds for thread in before}
    workers = {tid: index for index, tid in enumerate(pinned_tasks)}
    threads = tuple(
        ObservedThread(
            pid=thread.pid,
            tid=thread.tid,
            name=thread.name,
            cpus=thread.cpus,
            cpu_seconds=round(thread.cpu_seconds - used_before.get(thread.tid, 0.0), 3),
            worker=workers.get(thread.tid),
        )
        for thread in after
    )
    policy, pages = pages_by_node(read_text(_PROC / "self/numa_maps"), addresses)
    return ObservedPlacement(threads, policy, pages)


def pages_by_node(numa_maps: str, addresses: Iterable[int]) -> tuple[str, dict[str, int]]:
    """The memory policy, and the pages on each node, of the mappings that hold `addresses`."""
    rows = [line.split(maxsplit=1) for line in numa_maps.splitlines() if " " in line]
    starts = [int(row[0], 16) for row in rows]
    holders = {bisect.bisect_right(starts, address) - 1 for address in addresses} - {-1}
    pages: Counter[str] = Counter()
    for index in sorted(holders):
        for node, count in re.findall(r" N(\d+)=(\d+)", rows[index][1]):
            pages[node] += int(count)
    policy = rows[min(holders, default=0)][1].split()[0] if rows else ""
    return policy, dict(pages)


def peak_memory_bytes(pids: Iterable[int]) -> int:
    """The sum of each process's peak, so pages that they share count once for each."""
    peaks = (re.search(r"VmHWM:\s*(\d+)", read_text(_PROC / f"{pid}/status")) for pid in pids)
    return 1024 * sum(int(peak[1]) for peak in peaks if peak)


def _task_folders(pid: int) -> list[Path]:
    try:
        return sorted((_PROC / f"{pid}/task").iterdir(), key=lambda folder: int(folder.name))
    except OSError:
        return []


def _stat(folder: Path) -> tuple[str, list[str]]:
    """The task's name, which may hold spaces and brackets, and the fields after it."""
    head, _, tail = read_text(folder / "stat").rpartition(")")
    return head.partition("(")[2], tail.split()

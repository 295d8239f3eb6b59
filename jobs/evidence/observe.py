"""Read back from the kernel where this process and its children run, and where its pages are."""

import bisect
import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from envscale.study.sample import ObservedPlacement, ObservedThread
from envscale.system.proc import PROC, cpu_clock, read_kernel_file, read_task, task_folders


def threads_of(pids: Iterable[int]) -> list[ObservedThread]:
    """Each thread, with all the CPU time that it has used so far."""
    threads = []
    for pid in pids:
        for folder in task_folders(pid):
            with contextlib.suppress(OSError):  # it has just ended
                if task := read_task(folder):
                    tid = int(folder.name)
                    cpus = tuple(sorted(os.sched_getaffinity(tid)))
                    threads.append(ObservedThread(pid, tid, task.name, cpus, task.cpu_seconds))
    return threads


def cpu_clocks(pids: Iterable[int]) -> dict[int, float]:
    """The CPU time that each of these processes has used so far."""
    clocks = {}
    for pid in pids:
        with contextlib.suppress(OSError):  # it has ended
            clocks[pid] = cpu_clock(pid)
    return clocks


def cpu_seconds_since(clocks: Mapping[int, float]) -> float:
    return sum(now - clocks[pid] for pid, now in cpu_clocks(clocks).items())


def placement_since(
    before: Sequence[ObservedThread],
    after: Sequence[ObservedThread],
    pinned_tasks: Sequence[int],
    addresses: Sequence[int],
) -> ObservedPlacement:
    used_before = {thread.tid: thread.cpu_seconds for thread in before}
    workers = {tid: index for index, tid in enumerate(pinned_tasks)}
    threads = tuple(
        replace(
            thread,
            cpu_seconds=round(thread.cpu_seconds - used_before.get(thread.tid, 0.0), 3),
            worker=workers.get(thread.tid),
        )
        for thread in after
    )
    policy, pages = pages_by_node(read_kernel_file(PROC / "self/numa_maps"), addresses)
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
    peaks = (re.search(r"VmHWM:\s*(\d+)", read_kernel_file(PROC / f"{pid}/status")) for pid in pids)
    return 1024 * sum(int(peak[1]) for peak in peaks if peak)

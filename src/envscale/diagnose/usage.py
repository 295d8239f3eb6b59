"""What a tree of processes did with the CPUs between two moments, from the kernel's counters."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from envscale.system.cpus import Throttling, throttling
from envscale.system.proc import cpu_clock, cpu_seconds_of, process_tree, read_kernel_file

_BUSY_THREAD_SHARE = 0.25  # of the busiest thread's time
_COMMAND_LENGTH = 200
_POOL_THREAD = "envscale"  # the name that the C pool gives its threads


@dataclass(frozen=True)
class ProcessUse:
    pid: int
    parent: int
    command: str
    cpu: float  # seconds on a CPU
    waiting: float  # seconds ready to run, with no CPU free
    threads: int
    busy_threads: int
    sleeps: int  # how often its main thread stopped to wait for something
    mask: tuple[int, ...]  # of its busy threads together
    pool_threads: int = 0  # of envscale's C pools, beside the thread that calls them
    pool_demand: float = 0.0  # their part of `demand`
    exchanges: int = 0  # its main thread's writes or reads, whichever were fewer

    @property
    def demand(self) -> float:
        """The CPU time that it asked for, which other programs' load changes little."""
        return self.cpu + self.waiting


@dataclass(frozen=True)
class Load:
    """Averages over a time, in CPUs."""

    own: float = 0.0
    foreign: float = 0.0  # other programs, on the same CPUs
    stolen: float = 0.0  # by the host of this virtual machine
    waiting: float = 0.0  # own threads that were ready to run
    throttled: float = 0.0  # the share of periods in which the cgroup's quota ran out


class _Thread(NamedTuple):
    cpu: float = 0.0
    waiting: float = 0.0


class _Process(NamedTuple):
    parent: int = 0
    command: str = ""
    cpu: float = 0.0  # with its ended threads'
    reaped_cpu: float = 0.0  # its ended children's
    sleeps: int = 0
    threads: dict[int, _Thread] = {}  # noqa: RUF012 (never changed)
    pool: tuple[int, ...] = ()
    reads: int = 0  # calls by its main thread, as are the writes
    writes: int = 0


class Snapshot:
    """The counters of every descendant of `root`, and of `root` itself."""

    def __init__(self, root: int, cpus: Iterable[int]) -> None:
        self.time = time.monotonic()
        self.processes: dict[int, _Process] = {}
        self._throttling = throttling() or Throttling()
        system = cpu_seconds_of(cpus)
        self._busy, self._stolen = system.tasks, system.stolen
        for pid in process_tree(root):
            with contextlib.suppress(psutil.Error, OSError):  # it has just ended
                self.processes[pid] = _read(psutil.Process(pid))

    def uses_since(self, earlier: "Snapshot") -> list[ProcessUse]:
        return [
            _use(pid, now, earlier.processes.get(pid, _Process()))
            for pid, now in self.processes.items()
        ]

    def load_since(self, earlier: "Snapshot") -> Load:
        seconds = self.time - earlier.time
        own = max(0.0, self._tree_seconds() - earlier._tree_seconds())
        return Load(
            own / seconds,
            max(0.0, self._busy - earlier._busy - own) / seconds,
            (self._stolen - earlier._stolen) / seconds,
            sum(use.waiting for use in self.uses_since(earlier)) / seconds,
            (self._throttling - earlier._throttling).fraction,
        )

    def _tree_seconds(self) -> float:
        return sum(process.cpu + process.reaped_cpu for process in self.processes.values())


def has_library(pid: int) -> bool:
    """Whether the process has loaded envscale's C library. A pool of one thread starts none."""
    return "/envscale/_native." in read_kernel_file(Path(f"/proc/{pid}/maps"))


def _read(process: psutil.Process) -> _Process:
    threads, pool = {}, []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        if counters := read_kernel_file(task / "schedstat").split():
            threads[int(task.name)] = _Thread(int(counters[0]) / 1e9, int(counters[1]) / 1e9)
            if read_kernel_file(task / "comm").strip() == _POOL_THREAD:
                pool.append(int(task.name))
    io = read_kernel_file(Path(f"/proc/{process.pid}/task/{process.pid}/io"))
    calls = dict(re.findall(r"(sysc[rw]): (\d+)", io))
    with process.oneshot():
        times = process.cpu_times()
        words = process.cmdline() or [process.name()]
        return _Process(
            process.ppid(),
            " ".join(" ".join([Path(words[0]).name, *words[1:]]).split())[:_COMMAND_LENGTH],
            cpu_clock(process.pid),
            times.children_user + times.children_system,
            process.num_ctx_switches().voluntary,
            threads,
            tuple(tid for tid in pool if tid != process.pid),  # the command has that name too
            int(calls.get("syscr", 0)),
            int(calls.get("syscw", 0)),
        )


def _use(pid: int, now: _Process, before: _Process) -> ProcessUse:
    demands, waiting = {}, 0.0
    for tid, thread in now.threads.items():
        start = before.threads.get(tid, _Thread())
        demands[tid] = sum(thread) - sum(start)
        waiting += max(0.0, thread.waiting - start.waiting)
    least = _BUSY_THREAD_SHARE * max(demands.values(), default=0)
    busy = [tid for tid, demand in demands.items() if demand > least]
    mask: set[int] = set()
    for tid in busy or [pid]:
        with contextlib.suppress(OSError):
            mask |= os.sched_getaffinity(tid)
    return ProcessUse(
        pid,
        now.parent,
        now.command,
        max(0.0, now.cpu - before.cpu),
        waiting,
        len(now.threads),
        len(busy),
        max(0, now.sleeps - before.sleeps),
        tuple(sorted(mask)),
        len(now.pool),
        sum(demands[tid] for tid in now.pool),
        max(0, min(now.reads - before.reads, now.writes - before.writes)),
    )

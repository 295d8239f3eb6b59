"""What a tree of processes did with the CPUs between two moments, from the kernel's counters."""

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from envscale.system.cpus import Throttling, throttling
from envscale.system.proc import (
    cpu_clock,
    cpu_seconds_of,
    process_tree,
    read_kernel_file,
    task_folders,
)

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


class _Process:
    """One process's counters since it began."""

    def __init__(self, pid: int) -> None:
        self._ran: Counter[int] = Counter()  # nanoseconds, for each thread
        self._waited: Counter[int] = Counter()
        self._pool = []
        for task in task_folders(pid):
            if counters := read_kernel_file(task / "schedstat").split():
                tid = int(task.name)
                self._ran[tid], self._waited[tid] = int(counters[0]), int(counters[1])
                if tid != pid and read_kernel_file(task / "comm").strip() == _POOL_THREAD:
                    self._pool.append(tid)
        io = read_kernel_file(Path(f"/proc/{pid}/task/{pid}/io"))
        self._calls = Counter({name: int(n) for name, n in re.findall(r"(sysc[rw]): (\d+)", io)})
        process = psutil.Process(pid)
        with process.oneshot():
            times, words = process.cpu_times(), process.cmdline() or [process.name()]
            self._calls["sleeps"] = process.num_ctx_switches().voluntary
            self._pid, self._parent = pid, process.ppid()
        self._command = " ".join(" ".join([Path(words[0]).name, *words[1:]]).split())
        self._cpu = cpu_clock(pid)  # with its ended threads'
        self.cpu_with_ended_children = self._cpu + times.children_user + times.children_system

    def since(self, earlier: "_Process | None") -> ProcessUse:
        cpu, ran, waited, calls = self._cpu, self._ran, self._waited, self._calls
        if earlier:
            cpu, calls = max(0.0, cpu - earlier._cpu), calls - earlier._calls
            ran, waited = ran - earlier._ran, waited - earlier._waited
        demands = ran + waited
        least = _BUSY_THREAD_SHARE * max(demands.values(), default=0)
        busy = [tid for tid, demand in demands.items() if demand > least]
        mask: set[int] = set()
        for tid in busy or [self._pid]:
            with contextlib.suppress(OSError):
                mask |= os.sched_getaffinity(tid)
        return ProcessUse(
            self._pid,
            self._parent,
            self._command[:_COMMAND_LENGTH],
            cpu,
            waiting=waited.total() / 1e9,
            threads=len(self._ran),
            busy_threads=len(busy),
            sleeps=calls["sleeps"],
            mask=tuple(sorted(mask)),
            pool_threads=len(self._pool),
            pool_demand=sum(demands[tid] for tid in self._pool) / 1e9,
            exchanges=min(calls["syscr"], calls["syscw"]),
        )


class Snapshot:
    """The counters of every descendant of `root`, and of `root` itself."""

    def __init__(self, root: int, cpus: Iterable[int]) -> None:
        self.time = time.monotonic()
        self._throttling = throttling() or Throttling()
        self._system = cpu_seconds_of(cpus)
        self._processes: dict[int, _Process] = {}
        for pid in process_tree(root):
            with contextlib.suppress(psutil.Error, OSError):  # it has just ended
                self._processes[pid] = _Process(pid)
        self._cpu = sum(each.cpu_with_ended_children for each in self._processes.values())

    def since(self, earlier: "Snapshot") -> tuple[list[ProcessUse], Load]:
        uses = [now.since(earlier._processes.get(pid)) for pid, now in self._processes.items()]
        seconds, own = self.time - earlier.time, max(0.0, self._cpu - earlier._cpu)
        return uses, Load(
            own / seconds,
            foreign=max(0.0, self._system.tasks - earlier._system.tasks - own) / seconds,
            stolen=(self._system.stolen - earlier._system.stolen) / seconds,
            waiting=sum(use.waiting for use in uses) / seconds,
            throttled=(self._throttling - earlier._throttling).fraction,
        )

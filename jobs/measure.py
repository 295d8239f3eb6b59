"""One repeat in one rank: open the pool, wait for the others, time it, and collect the evidence."""

import dataclasses
import gc
import importlib.metadata
import os
import platform
import sys
import time
from collections.abc import Iterable

from envscale.jobs import conditions, observe
from envscale.jobs.families import frame_skip
from envscale.jobs.methods import METHODS
from envscale.jobs.timing import TimingLoop
from envscale.study.sample import RankSample
from envscale.study.spec import RankSpec
from envscale.system.proc import process_tree


class Measurement:
    def __init__(self, rank: RankSpec) -> None:
        began = time.perf_counter()
        self._rank = rank
        self._load = os.getloadavg()[0]
        self._cpus = sorted(os.sched_getaffinity(0))  # before the main thread is pinned
        self._method = METHODS[rank.cell.method.name]
        self.stepper = self._method.open(rank)
        self._pids = process_tree()
        gc.collect()
        gc.freeze()  # the collector stays on, but need not walk what the imports left
        self._setup_seconds = time.perf_counter() - began

    def run(self, start: float) -> RankSample:
        """Warm up until `start + warmup` in Unix time, then count."""
        rank, stepper, loop = self._rank, self.stepper, TimingLoop(self.stepper)
        opens = start + rank.cell.warmup
        if rank.cell.warmup > 0:
            warmup_steps = loop.warm_up(opens - time.time())
        else:
            warmup_steps = 0
            time.sleep(max(0.0, opens - time.time()))

        stepper.window_opens()
        threads_before = observe.threads_of(self._pids)
        counters_before = conditions.read_counters(self._cpus)
        started_at = time.time()
        window = loop.measure(rank.cell.duration)
        threads_after = observe.threads_of(self._pids)
        counters_after = conditions.read_counters(self._cpus)
        frequency = conditions.frequency_mhz(self._cpus)

        pids = process_tree()
        threads_after += observe.threads_of(pid for pid in pids if pid not in self._pids)
        observed = observe.placement_since(
            threads_before, threads_after, stepper.pinned_tasks(), stepper.buffer_addresses()
        )
        cpu_seconds = sum(thread.cpu_seconds for thread in observed.threads)
        if window.steps == 0:
            raise RuntimeError(f"no step finished in {window.seconds:.1f} s; raise duration=")
        return RankSample(
            repeat=rank.repeat,
            node=rank.node,
            rank=rank.rank,
            steps=window.steps,
            seconds=window.seconds,
            frame_skip=frame_skip(rank.cell.env),
            num_envs=rank.num_envs,
            batch_size=rank.batch_size,
            started_at=started_at,
            warmup_steps=warmup_steps,
            setup_seconds=self._setup_seconds,
            cpu_seconds=cpu_seconds,
            peak_memory_bytes=observe.peak_memory_bytes(pids),
            slice_seconds=window.slice_seconds,
            slice_steps=window.slice_steps,
            extras=stepper.extras(),
            host=platform.node(),
            cpu_model=conditions.cpu_model(),
            versions=_versions(self._method.packages(rank.cell.env)) | stepper.versions(),
            conditions=dataclasses.replace(
                conditions.conditions_between(counters_before, counters_after, cpu_seconds),
                load=self._load,
                frequency_mhz=frequency,
                late_seconds=round(max(0.0, started_at - opens), 6),
            ),
            planned=rank.placement,
            observed=observed,
        )


def _versions(modules: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for module in ("numpy", *modules):
        try:
            versions[module] = importlib.metadata.version(module)
        except importlib.metadata.PackageNotFoundError:  # installed under another name
            versions[module] = str(getattr(sys.modules.get(module), "__version__", "unknown"))
    return versions

"""One repeat in one rank: open the pool, time it in its turns, and collect the evidence."""

import contextlib
import dataclasses
import gc
import importlib.metadata
import math
import os
import platform
import sys
import time
from collections.abc import Iterable, Iterator

from envscale.jobs.envs.families import family_of, frame_skip
from envscale.jobs.evidence import conditions, observe
from envscale.jobs.methods import METHODS
from envscale.jobs.protocol import Counted, Prepare, Prepared, Turn
from envscale.jobs.timing import pacing
from envscale.jobs.timing.long_run import LongRun
from envscale.jobs.timing.loop import SLICES, TimingLoop, Window
from envscale.study.sample import ObservedThread, RankSample
from envscale.study.spec import RankSpec
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import process_tree

_LEAST_LEAD_IN_SECONDS = 0.004
_SET_UP_ALLOCATIONS = 200_003


class Measurement:
    def __init__(self, rank: RankSpec) -> None:
        began = time.perf_counter()
        self._rank = rank
        self._load = os.getloadavg()[0]
        self._cpus = sorted(os.sched_getaffinity(0))  # before the main thread is pinned
        self._method = METHODS[rank.cell.method.name]
        with _rare_collections():
            self.stepper = self._method.open(rank)
            gc.freeze()  # the collector stays on, but need not walk what the imports left
        self._pids = process_tree()
        self._setup_seconds = time.perf_counter() - began
        self._loop = TimingLoop(self.stepper.run)
        # The packaged tasks' steps are all alike, and a framework's calls never are.
        is_unknown = family_of(rank.cell.env.id) == "python" and not self._method.whole_windows
        self._long_run = LongRun(self.stepper, rank.num_envs, rank.cell.duration, is_unknown)
        self._windows: list[Window] = []
        self._spans: list[tuple[conditions.Counters, conditions.Counters]] = []
        self._threads_before: list[ObservedThread] = []
        self._uncounted_steps = 0
        self._counted_seconds = self._cpu_seconds = self._started_at = self._late_seconds = 0.0

    def prepare(self, order: Prepare) -> Prepared:
        self._long_run.time_resets()
        if not order.try_stopping:
            return Prepared()
        waiting_calls = self._rank.num_envs // self._rank.batch_size
        each_reset = self._long_run.reset_seconds / self._rank.num_envs
        if self._rank.batch_size < self._rank.num_envs and each_reset > _LEAST_LEAD_IN_SECONDS:
            return Prepared("a slow reset that waits for something would go on while it is stopped")

        def call() -> None:
            steps = self.stepper.run(1)
            self._long_run.uncounted(1, steps, 0.0)
            self._uncounted_steps += steps

        return Prepared(pacing.why_not_stop(call, waiting_calls))

    def take(self, turn: Turn) -> Counted:
        self._long_run.least_elsewhere = turn.least_episode_steps
        if turn.seconds == 0 or self._long_run.finished:  # the cell's other ranks may not be
            began = time.perf_counter()
            steps = self._step_until(turn.opens + turn.seconds)
            return self._counted(steps, time.perf_counter() - began)
        if turn.whole:
            if self._rank.cell.warmup > 0:
                self._step_until(turn.opens)
            time.sleep(max(0.0, turn.opens - time.time()))
        if not self._windows:
            self.stepper.window_opens()
            self._threads_before = observe.threads_of(self._pids)
            self._started_at = max(turn.opens, time.time())
            self._late_seconds = self._started_at - turn.opens
        cpus = self._cpus if self._cpus[1:] else sorted(os.sched_getaffinity(0))  # they may rotate
        before = conditions.read_counters(cpus)
        cpu_before, long_run = observe.cpu_clocks(self._pids), self._long_run
        if not turn.whole:
            # Another cell had the caches. And an async pool's results that were ready when it was
            # stopped must go uncounted, so nothing slow may come between this and the window.
            lead_in = max(turn.opens - time.time(), _LEAST_LEAD_IN_SECONDS)
            self._uncounted_steps += self._loop.measure(lead_in, 1, long_run.leading_in).steps
            if not long_run.counted_early:
                cpu_before = observe.cpu_clocks(self._pids)
        slices = math.ceil(SLICES * turn.seconds / self._rank.cell.duration) if turn.whole else 1
        window = self._loop.measure(turn.seconds, slices, long_run.counted, self.stepper.call_limit)
        if early := long_run.counted_early:
            self._uncounted_steps -= sum(part.steps for part in early)
            window = Window.joined([*early, window])
            early.clear()
        self._cpu_seconds += observe.cpu_seconds_since(cpu_before)
        self._spans.append((before, conditions.read_counters(cpus)))
        self._windows.append(window)
        self._counted_seconds += window.seconds
        if turn.whole or self._long_run.finished:
            self._long_run.close()
        return self._counted(window.steps, window.seconds)

    def _step_until(self, unix_time: float) -> int:
        steps = self._loop.measure(unix_time - time.time(), 1, self._long_run.uncounted).steps
        self._uncounted_steps += steps
        return steps

    def _counted(self, steps: int, seconds: float) -> Counted:
        return Counted(
            seconds=self._counted_seconds,
            call_seconds=seconds * self._rank.batch_size / max(1, steps),
            finished=self._long_run.finished,
            least_episode_steps=self._long_run.length.least,
        )

    @property
    def has_counted(self) -> bool:
        return bool(self._windows)

    def sample(self) -> RankSample:
        rank, stepper, window = self._rank, self.stepper, Window.joined(self._windows)
        frequency = conditions.frequency_mhz(self._cpus)
        pids = process_tree()
        observed = observe.placement_since(
            self._threads_before,
            observe.threads_of(pids),
            stepper.pinned_tasks(),
            stepper.buffer_addresses(),
        )
        of_new_processes = observe.cpu_clocks(set(pids) - set(self._pids))
        cpu_seconds = self._cpu_seconds + sum(of_new_processes.values())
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
            started_at=self._started_at,
            warmup_steps=self._uncounted_steps,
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
                conditions.during(self._spans, cpu_seconds / window.seconds / len(self._cpus)),
                load=self._load,
                frequency_mhz=frequency,
                late_seconds=round(self._late_seconds, 6),
            ),
            planned=rank.placement,
            observed=observed,
            math_threads={v: os.environ[v] for v in MATH_THREAD_VARIABLES if v in os.environ},
            episode_steps=self._long_run.episode_steps,
            reset_seconds=self._long_run.reset_seconds,
            unsettled=self._long_run.doubt,
        )


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """They take a fifth of the time of the imports, and find next to nothing."""
    usual = gc.get_threshold()

    def restore() -> None:
        if gc.get_threshold()[0] == _SET_UP_ALLOCATIONS:  # unless the env has set its own
            gc.set_threshold(*usual)

    os.register_at_fork(after_in_child=restore)  # a worker steps as it would for a user
    gc.set_threshold(_SET_UP_ALLOCATIONS)
    try:
        yield
    finally:
        restore()


def _versions(modules: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for module in ("numpy", *modules):
        try:
            versions[module] = importlib.metadata.version(module)
        except importlib.metadata.PackageNotFoundError:  # installed under another name
            versions[module] = str(getattr(sys.modules.get(module), "__version__", "unknown"))
    return versions

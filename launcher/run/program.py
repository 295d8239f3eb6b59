"""A repeat of a user's program: one run of it, watched and measured from outside."""

import contextlib
import dataclasses
import math
import os
import platform
import tempfile
import time
from pathlib import Path

from envscale.diagnose.command.watcher import Watcher
from envscale.diagnose.split import FOLDER_VARIABLE, published_split
from envscale.jobs.evidence import conditions, observe
from envscale.jobs.program.command import words_for
from envscale.jobs.program.metrics import last_values
from envscale.launcher.run import keeper
from envscale.launcher.run.processes import KILL_WAIT_SECONDS, Interrupted, describe_exit
from envscale.launcher.run.rank import Rank, RankError, wait_until
from envscale.launcher.run.repeat import Repeat
from envscale.study.result import CellResult
from envscale.study.sample import ObservedPlacement, RankSample
from envscale.system.files import writing
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import PROC, process_tree

_TICK_SECONDS = 0.025
_OBSERVE_SECONDS = 0.2
_OTHER_NODES_SECONDS = 1.0  # between looks at a shared disk
_SLEEP_TO_WORK = 40  # reading memory and masks takes at most this share of one CPU
_MOST_THREADS_KEPT = 512
_SILENT_SECONDS = 2.0  # enough for a program with nothing to save


class ProgramRepeat(Repeat):
    """The first rank to fail ends the others. A run that ends early gets SIGTERM first."""

    def run(self) -> CellResult:
        with tempfile.TemporaryDirectory(prefix="envscale-") as scratch:
            try:
                return self._run(Path(scratch))
            except Interrupted as stop:
                if not self.processes.terminate(_SILENT_SECONDS):
                    with contextlib.suppress(OSError):  # the terminal may be gone
                        self.node.notify("waiting for the program to save; Ctrl-C kills it")
                    self.processes.terminate(stop.kill_wait - _SILENT_SECONDS)
                self.processes.close()
                raise

    def stop(self) -> None:
        self.processes.terminate(KILL_WAIT_SECONDS)
        super().stop()

    def _run(self, scratch: Path) -> CellResult:
        timeout = self.node.timeout or math.inf
        try:
            self.start(scratch)
            if not wait_until(self.has_ended, self.ranks, timeout, _TICK_SECONDS):
                raise self._running[0].error(f"was stopped at timeout={timeout:g} s")
            return self.result()
        except RankError as error:
            return self.failed(error)

    def start(self, scratch: Path) -> None:
        self.place()
        self.placements = [dataclasses.replace(each, pin=False) for each in self.placements]
        self._earlier_attempts = _make_room(self.folder) if self.node.barrier.node == 0 else 0
        total = self.make_ranks()
        time.sleep(max(0.0, self.node.barrier.start_time() - time.time()))
        self._observers = [_Observer(self, rank, total, scratch) for rank in self.ranks]
        self._running, self._checked_at = self._observers, time.monotonic()

    def has_ended(self) -> bool:
        """It does not wait. Ask often: this is also when the ranks are observed."""
        self._running = [each for each in self._running if each.is_running()]
        if time.monotonic() - self._checked_at > _OTHER_NODES_SECONDS:
            self.node.barrier.check()
            self._checked_at = time.monotonic()
        return not self._running

    def result(self) -> CellResult:
        samples = tuple(each.sample(self._earlier_attempts) for each in self._observers)
        # A program that is pre-empted may save and exit with 0 before our own signal is here.
        time.sleep(keeper.SIGNAL_LAG_SECONDS / 5)
        for name, value in (metric for sample in samples for metric in sample.extras.items()):
            if not math.isfinite(value):
                self.node.notify(f"the metric {name} ended as {value}")
        return CellResult(self.cell, "ok", samples=samples)


def _make_room(folder: Path) -> int:
    """Set the last attempt's folder aside, and return how many attempts there have been.

    A program that found its earlier checkpoint would resume, and seem fast.
    """
    attempts = 0
    with writing(folder):
        while (aside := folder.with_name(f"{folder.name}.try{attempts + 1}")).exists():
            attempts += 1
        if folder.exists():
            folder.rename(aside)
            attempts += 1
        folder.mkdir(parents=True)
    return attempts


class _Observer:
    """Starts one rank of a program, and takes the sample that an env's rank takes of itself."""

    def __init__(self, repeat: Repeat, rank: Rank, total: int, scratch: Path) -> None:
        """`total` is the number of ranks on all nodes."""
        spec, scratch = rank.spec, scratch / str(rank.number)
        if total == 1:
            rank.name = spec.cell.env.label
        self._rank, self._cpus, self._scratch = rank, spec.placement.cpus, scratch
        self._metrics = rank.log.with_suffix(".metrics.jsonl")
        scratch.mkdir()
        self._environment = {
            "PYTHONUNBUFFERED": "1",  # its last output must reach the log even if it is killed
            **rank.binding.environment(spec.rank, rank.number, total),
            "ENVSCALE_METRICS": str(self._metrics),
            "ENVSCALE_FOLDER": str(repeat.folder),
            FOLDER_VARIABLE: str(scratch),
            keeper.REPORT_VARIABLE: str(scratch / "report"),
        }
        if "workers" in spec.cell.axes:  # a count that the shell exports would flatten the curve
            self._environment |= dict.fromkeys(MATH_THREAD_VARIABLES, str(len(self._cpus)))
        self._load = os.getloadavg()[0]
        self._counters_before = self._counters_after = conditions.read_counters(self._cpus)
        self._started_at = time.time()
        words = words_for(spec, rank.number, total, folder=str(repeat.folder))
        rank.start(repeat.processes, words, self._environment, speaks_protocol=False)
        self._watcher = Watcher(rank.process.pid, self._cpus)
        self._watch_at = self._observe_at = time.monotonic() + 2 * _TICK_SECONDS
        self._peak_memory, self._observed = 0, ObservedPlacement()

    def error(self, what: str, exit_status: int | None = None) -> RankError:
        return self._rank.error(what + self._rank.last_output(), exit_status)

    def is_running(self) -> bool:
        status = self._rank.process.poll()
        if status == 0:
            self._counters_after = conditions.read_counters(self._cpus)
            return False
        if status is not None:
            seconds = time.time() - self._started_at
            raise self.error(f"{describe_exit(status)} after {seconds:.1f} s", status)
        if time.monotonic() >= self._watch_at:
            self._watch_at = time.monotonic() + self._watcher.sample()
        if time.monotonic() >= self._observe_at:
            cost = time.thread_time()
            self._observe()
            pause = _SLEEP_TO_WORK * (time.thread_time() - cost)
            self._observe_at = time.monotonic() + max(_OBSERVE_SECONDS, pause)
        return True

    def _observe(self) -> None:
        pids = process_tree(self._rank.process.pid)[1:]
        self._peak_memory = max(self._peak_memory, observe.peak_memory_bytes(pids))
        threads = observe.threads_of(pids)[:_MOST_THREADS_KEPT]
        if not threads or threads[0].name == "numactl" or threads[0].cpu_seconds == 0:
            return  # it may not have bound itself yet
        with contextlib.suppress(OSError, IndexError):
            with (PROC / f"{pids[0]}/numa_maps").open() as mappings:
                policy = mappings.readline().split()[1]
            self._observed = ObservedPlacement(tuple(threads), policy)

    def sample(self, earlier_attempts: int) -> RankSample:
        spec = self._rank.spec
        try:
            metrics = last_values(self._metrics)
            report = (self._scratch / "report").read_text()
            seconds, cpu_seconds, largest = map(float, report.split())
        except (OSError, ValueError) as error:
            raise self.error(f"ended well, but {error}", 0) from None
        spans = [(self._counters_before, self._counters_after)]
        during = conditions.during(spans, cpu_seconds / seconds / len(self._cpus))
        split = published_split(self._scratch)
        sample = RankSample(
            spec.repeat,
            spec.node,
            spec.rank,
            steps=1,
            seconds=seconds,
            num_envs=spec.num_envs,
            batch_size=spec.batch_size,
            started_at=self._started_at,
            cpu_seconds=cpu_seconds,
            peak_memory_bytes=max(self._peak_memory, int(largest)),
            extras=metrics,
            host=platform.node(),
            cpu_model=conditions.cpu_model(),
            conditions=dataclasses.replace(during, load=self._load),
            observed=self._observed,
            math_threads={name: self._environment[name] for name in MATH_THREAD_VARIABLES},
            split=vars(split) if split else {},
            causes=self._watcher.finish(self._scratch),
            earlier_attempts=earlier_attempts,
        )
        return self._rank.checked(sample)

"""A repeat of a user's program: one run of it, watched and measured from outside."""

import contextlib
import dataclasses
import math
import os
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from envscale.diagnose.command.watcher import Watcher
from envscale.diagnose.split import FOLDER_VARIABLE, published_split
from envscale.jobs.evidence import conditions, observe
from envscale.jobs.program.command import words_for
from envscale.jobs.program.metrics import last_values
from envscale.launcher.placement import RankPlacement
from envscale.launcher.run import keeper
from envscale.launcher.run.processes import KILL_WAIT_SECONDS, describe_exit
from envscale.launcher.run.rank import Rank, RankError
from envscale.launcher.run.repeat import Node, Repeat
from envscale.study.result import CellResult
from envscale.study.sample import ObservedPlacement, RankSample
from envscale.study.spec import CellSpec
from envscale.system.files import writing
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import PROC, process_tree

TICK_SECONDS = 0.025
_OBSERVE_SECONDS = 0.2
_OTHER_NODES_SECONDS = 1.0  # between looks at a shared disk
_SLEEP_TO_WORK = 40  # reading memory and masks takes at most this share of one CPU
_MOST_THREADS_KEPT = 512
_SUSPENDED_SECONDS = 2.0  # a longer gap between polls is Ctrl-Z or a scheduler, not the program


class ProgramRepeat(Repeat):
    """The first rank to fail ends the others. A run that ends early gets SIGTERM first.

    On one node, no call waits for the program, so that several can run side by side.
    """

    def __init__(
        self, cell: CellSpec, number: int, node: Node, placements: Sequence[RankPlacement]
    ) -> None:
        super().__init__(cell, number, node)
        self.placements = [dataclasses.replace(each, pin=False) for each in placements]
        self._scratch = tempfile.TemporaryDirectory(prefix="envscale-")
        self._error: RankError | None = None
        self._seconds_left = node.timeout or math.inf  # until it is stopped, and then until killed
        self._polled_at = self._checked_at = time.monotonic()

    def start(self) -> None:
        with self._ending_on_error():
            self._earlier_attempts = _make_room(self.folder) if self.node.barrier.node == 0 else 0
            total = self.make_ranks()
            time.sleep(max(0.0, self.node.barrier.start_time() - time.time()))
            scratch = Path(self._scratch.name)
            self._observers = [_Observer(self, rank, total, scratch) for rank in self.ranks]
            self._running, self._polled_at = self._observers, time.monotonic()

    def poll(self) -> CellResult | None:
        """Its result, once it has ended. Ask often: this is also when the ranks are observed."""
        now = time.monotonic()
        self._seconds_left -= min(now - self._polled_at, _SUSPENDED_SECONDS)
        self._polled_at = now
        if self._error is None:
            with self._ending_on_error():
                return self.result() if self._has_ended() else None
        if self._error and (self.processes.terminate(0) or self._seconds_left <= 0):
            return self.failed(self._error)
        return None

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._scratch.cleanup()

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except RankError as error:
            self.node.barrier.fail()
            self._error, self._seconds_left = error, KILL_WAIT_SECONDS

    def _has_ended(self) -> bool:
        self._running = [each for each in self._running if each.is_running()]
        if time.monotonic() - self._checked_at > _OTHER_NODES_SECONDS:
            self.node.barrier.check()
            self._checked_at = time.monotonic()
        if self._running and self._seconds_left <= 0:
            raise self._running[0].error(f"was stopped at timeout={self.node.timeout:g} s")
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
        self._watch_at = self._observe_at = time.monotonic() + 2 * TICK_SECONDS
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

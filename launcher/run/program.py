"""A repeat of a user's program: one run of it, watched and measured from outside."""

import contextlib
import dataclasses
import math
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from envscale.diagnose.command.watcher import Watcher
from envscale.diagnose.split import FOLDER_VARIABLE, published_split
from envscale.jobs import program
from envscale.jobs.evidence import conditions, observe
from envscale.jobs.program.command import words_for
from envscale.jobs.program.metrics import last_values
from envscale.launcher.placement import RankPlacement
from envscale.launcher.run import keeper
from envscale.launcher.run.continuation import OUT_OF_TIME, Continuation, check_progress
from envscale.launcher.run.ports import meeting_point
from envscale.launcher.run.processes import Process, describe_exit
from envscale.launcher.run.rank import Rank, RankError
from envscale.launcher.run.repeat import Node, Repeat
from envscale.study.attempts import Attempt, Attempts, metrics_path
from envscale.study.result import CellResult
from envscale.study.sample import ObservedPlacement, RankSample
from envscale.study.spec import CellSpec
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import PROC, process_tree

TICK_SECONDS = 0.025
_OBSERVE_SECONDS = 0.2
_SHARED_DISK_SECONDS = 1.0  # between looks at it
_SUSPENDED_SECONDS = 2.0  # a longer gap is Ctrl-Z's or a scheduler's, and not the program's time
_RARELY_SECONDS = 30.0  # between the records of a long attempt
_SLEEP_TO_WORK = 40  # reading memory and masks takes at most this share of one CPU
_MOST_THREADS_KEPT = 512
_FOR_HYDRA = Path(program.__file__).with_name("for_hydra")


class ProgramRepeat(Repeat):
    """One attempt. The first rank to fail ends the others, and they get SIGTERM first.

    On one node, no call waits for the program, so that several can run side by side.
    """

    def __init__(
        self, cell: CellSpec, number: int, node: Node, placements: Sequence[RankPlacement]
    ) -> None:
        super().__init__(cell, number, node)
        self.placements = [dataclasses.replace(each, pin=False) for each in placements]
        self.attempts = Attempts(self.folder)
        self.ending = "failed"  # for its record
        self._held = contextlib.ExitStack()
        self._observers: list[_Observer] = []
        self._error: RankError | None = None
        self._seconds_left = math.inf  # until it is stopped, and then until it is killed
        self._polled_at = self._checked_at = self._seen_at = time.monotonic()

    def start(self) -> None:
        barrier = self.node.barrier
        with self._ending_on_error():
            if barrier.node == 0:
                check_progress(self.attempts, self.node.requeues)
                self.attempts.begin()
            total = self.make_ranks()
            self.continuation = Continuation(self.cell, self.attempts, self.node)
            address, port = self._held.enter_context(meeting_point(barrier))
            told = {"folder": str(self.folder), "checkpoints": str(self.attempts.checkpoints)}
            told |= {"master_addr": address, "master_port": port}
            scratch = self._held.enter_context(tempfile.TemporaryDirectory(prefix="envscale-"))
            time.sleep(max(0.0, barrier.start_time() - time.time()))
            for rank in self.ranks:
                self._observers.append(_Observer(self, rank, total, Path(scratch), told))
            self._running, self._seconds_left = self._observers, self.continuation.seconds_allowed
            self._polled_at = self._seen_at = time.monotonic()

    def poll(self, runs: int) -> CellResult | None:
        """Its result, once it has ended. Ask often: this is also when the ranks are observed.

        All the `runs` that are alive are observed with as much CPU time as one alone would be.
        Raises OutOfTimeError when it must save for the job's time limit.
        """
        now = time.monotonic()
        self._seconds_left -= min(now - self._polled_at, _SUSPENDED_SECONDS)
        self._polled_at = now
        if self._error is None:
            with self._ending_on_error():
                return self.result() if self._has_ended(runs) else None
        if self._error and (not self.is_saving() or self._seconds_left <= 0):
            return self.failed(self._error)
        return None

    def is_saving(self) -> bool:
        """The first call sends SIGTERM. Ask often, since a scheduler may kill us too meanwhile."""
        has_ended = self.processes.terminate()
        for each in self._observers:
            each.record()
        return not has_ended

    def __exit__(self, *_: object) -> None:
        with self._held:
            super().__exit__()
            for each in self._observers:
                each.record(self.ending)

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except RankError as error:
            self.node.barrier.fail()
            self._error, self._seconds_left = error, self.node.grace

    def _has_ended(self, runs: int) -> bool:
        was_running, now = bool(self._running), time.monotonic()
        self._running = [each for each in self._running if each.is_running(runs)]
        if was_running:
            self._seen_at = now
        if not self._running:
            # A program that is pre-empted may save and exit with 0 before our own signal is here.
            lag = keeper.SIGNAL_LAG_SECONDS / (1 if self.continuation.has_checkpoints() else 5)
            return now - self._seen_at >= lag
        if self._seconds_left <= 0:
            self.ending = OUT_OF_TIME
            raise self._running[0].error(self.continuation.why_stopped())
        if now - self._checked_at > _SHARED_DISK_SECONDS:
            self._checked_at = now
            if self.continuation.has_checkpoints():
                self.node.check_time_to_save(self.node.grace)
            self.node.barrier.check()
        return False

    def result(self) -> CellResult:
        samples = tuple(each.sample() for each in self._observers)
        for name, value in (metric for sample in samples for metric in sample.extras.items()):
            if not math.isfinite(value):
                self.node.notify(f"the metric {name} ended as {value}")
        self.ending = "finished"
        return CellResult(self.cell, "ok", samples=samples)


class _Observer:
    """Starts one rank of a program, and takes the sample that an env's rank takes of itself."""

    def __init__(
        self, repeat: ProgramRepeat, rank: Rank, total: int, scratch: Path, told: dict[str, str]
    ) -> None:
        """`total` is the number of ranks on all nodes. `told` has the run's own placeholders."""
        spec, scratch = rank.spec, scratch / str(rank.number)
        if total == 1:
            rank.name = spec.cell.env.label
        self._rank, self._cpus, self._scratch = rank, spec.placement.cpus, scratch
        self._attempts, self._continuation = repeat.attempts, repeat.continuation
        scratch.mkdir()
        self._environment = {
            "PYTHONUNBUFFERED": "1",  # its last output must reach the log even if it is killed
            **rank.binding.environment(spec.rank, rank.number, total),
            "ENVSCALE_METRICS": str(metrics_path(repeat.folder, rank.number)),
            **{f"ENVSCALE_{name.upper()}": value for name, value in told.items()},
            "PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(_FOR_HYDRA)])),
            FOLDER_VARIABLE: str(scratch),
            keeper.REPORT_VARIABLE: str(scratch / "report"),
        }
        if "workers" in spec.cell.axes:  # a count that the shell exports would flatten the curve
            self._environment |= dict.fromkeys(MATH_THREAD_VARIABLES, str(len(self._cpus)))
        self._load = os.getloadavg()[0]
        self._counters_before = self._counters_after = conditions.read_counters(self._cpus)
        self._started_at = time.time()
        words = words_for(spec, rank.number, total, **told)
        rank.start(repeat.processes, words, self._environment, speaks_protocol=False)
        self._watcher = Watcher(rank.process.pid, self._cpus)
        self._watch_at = self._observe_at = time.monotonic() + 2 * TICK_SECONDS
        self._peak_memory, self._observed = 0, ObservedPlacement()
        self._began = self._record_at = time.monotonic()
        self._attempt = self._continuation.blank
        self.record()

    def error(self, what: str, exit_status: int | None = None) -> RankError:
        return self._rank.error(what + self._rank.last_output(), exit_status)

    def is_running(self, runs: int) -> bool:
        status = self._rank.process.poll()
        if status == 0:
            self._counters_after = conditions.read_counters(self._cpus)
            return False
        if status is not None:
            seconds = time.time() - self._started_at
            raise self.error(f"{describe_exit(status)} after {seconds:.1f} s", status)
        self.record()
        if time.monotonic() >= self._watch_at:
            self._watch_at = time.monotonic() + runs * self._watcher.sample()
        if time.monotonic() >= self._observe_at:
            cost = time.thread_time()
            self._observe()
            pause = runs * _SLEEP_TO_WORK * (time.thread_time() - cost)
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

    def record(self, ending: str = "") -> None:
        """Without an `ending`, only so often that a kill loses a second, or 1% of the attempt."""
        now = time.monotonic()
        if not ending and now < self._record_at:
            return
        seconds = now - self._began
        self._record_at = now + min(max(1.0, seconds / 100), _RARELY_SECONDS)
        try:
            self._attempt = self._as_reported()
        except (OSError, ValueError):  # it still runs, or its keeper was killed
            cpu_seconds = max(self._attempt.cpu_seconds, _cpu_seconds_below(self._rank.process))
            self._attempt = self._with_figures(seconds, cpu_seconds)
        with contextlib.suppress(OSError):  # a full disk must not end the run
            ended = dataclasses.replace(self._attempt, ending=ending)
            ended.write(self._attempts.folder, self._rank.number)

    def _as_reported(self) -> Attempt:
        seconds, cpu_seconds, largest = map(float, (self._scratch / "report").read_text().split())
        return self._with_figures(seconds, cpu_seconds, largest)

    def _with_figures(self, seconds: float, cpu_seconds: float, largest: float = 0) -> Attempt:
        split = published_split(self._scratch)
        return dataclasses.replace(
            self._attempt,
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            peak_memory_bytes=max(self._peak_memory, int(largest)),
            split=vars(split) if split else {},
        )

    def sample(self) -> RankSample:
        spec = self._rank.spec
        try:
            metrics = last_values(*self._attempts.metrics_files(self._rank.number))
            last = self._as_reported()
        except (OSError, ValueError) as error:
            raise self.error(f"ended well, but {error}", 0) from None
        spans = [(self._counters_before, self._counters_after)]
        during = conditions.during(spans, last.cpu_seconds / last.seconds / len(self._cpus))
        whole = self._continuation.summed(last, self._rank.number)
        sample = RankSample(
            spec.repeat,
            spec.node,
            spec.rank,
            steps=1,
            seconds=whole.seconds,
            num_envs=spec.num_envs,
            batch_size=spec.batch_size,
            started_at=self._started_at,
            cpu_seconds=whole.cpu_seconds,
            peak_memory_bytes=whole.peak_memory_bytes,
            extras=metrics,
            host=last.host,
            cpu_model=last.cpu_model,
            conditions=dataclasses.replace(during, load=self._load),
            observed=self._observed,
            math_threads={name: self._environment[name] for name in MATH_THREAD_VARIABLES},
            split=whole.split,
            causes=self._watcher.finish(self._scratch),
            earlier_attempts=len(self._attempts.earlier()),
        )
        return self._rank.checked(sample)


def _cpu_seconds_below(kept: Process) -> float:
    """So far, with that of the processes that have ended."""
    seconds = 0.0
    for pid in process_tree(kept.pid) if kept.returncode is None else ():
        with contextlib.suppress(psutil.Error):
            used = psutil.Process(pid).cpu_times()
            seconds += used.user + used.system + used.children_user + used.children_system
    return seconds

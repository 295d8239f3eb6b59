"""One run of a user's program on this machine: placed, watched and measured."""

import contextlib
import dataclasses
import math
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envscale.jobs import conditions, observe
from envscale.jobs.methods.command import words_for
from envscale.jobs.metrics import last_values
from envscale.jobs.watch.split import FOLDER_VARIABLE, published_split
from envscale.jobs.watch.watcher import Watcher
from envscale.launcher.placement import PlacementError, plan_ranks
from envscale.launcher.run import keeper
from envscale.launcher.run.binding import Binding, bind
from envscale.launcher.run.commands import rank_environment
from envscale.launcher.run.mismatches import find_mismatches
from envscale.launcher.run.processes import (
    KILL_WAIT_SECONDS,
    Interrupted,
    ProcessSet,
    describe_exit,
)
from envscale.launcher.run.repeat import RepeatOutcome, planned_as
from envscale.launcher.topology import Topology
from envscale.study.folder import log_path, log_tail, open_log
from envscale.study.sample import ObservedPlacement, RankSample
from envscale.study.spec import CellSpec, RankSpec, share_out
from envscale.system.files import write_whole, writing
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import PROC, process_tree

_LONGEST_TICK_SECONDS = 0.05
_SLEEP_TO_WORK = 40  # reading memory and masks takes at most this share of one CPU
_MOST_THREADS_KEPT = 512


@dataclass(frozen=True)
class Meeting:
    """Where the machines of a run hear of each other."""

    folder: Path  # shared, and new for this run
    node: int
    agree_start: Callable[[], float]


class _Failure(Exception):
    def __init__(self, rank: "_Rank", what: str, exit_status: int | None = None) -> None:
        super().__init__(what)
        self.rank, self.exit_status = rank, exit_status


class _FailedElsewhereError(Exception):
    """A rank of another machine failed, for which those here might wait for ever."""


def run_command(
    cell: CellSpec,
    repeat: int,
    topology: Topology,
    folder: Path,
    timeout: float | None,
    meeting: Meeting | None = None,
) -> RepeatOutcome:
    """`folder` is the run's own. The first rank to fail ends the others; no process is left."""
    node = meeting.node if meeting else 0
    try:
        placements = plan_ranks(cell, topology)
        earlier_attempts = _make_room(folder) if node == 0 else 0
        counts = _meet(meeting, len(placements), cell.nodes) if meeting else [len(placements)]
    except (PlacementError, TimeoutError) as error:
        return RepeatOutcome("failed", str(error))
    bindings = [bind(placement) for placement in placements]
    notices = tuple(dict.fromkeys(each.fallback for each in bindings if each.fallback))
    specs = share_out(cell, list(map(planned_as, placements, bindings)), repeat, node)
    with tempfile.TemporaryDirectory(prefix="envscale-") as scratch:
        try:
            with ProcessSet() as processes, _time_to_save(processes):
                ranks = [
                    _Rank(processes, spec, binding, counts, folder, Path(scratch))
                    for spec, binding in zip(specs, bindings, strict=True)
                ]
                _wait_for(ranks, timeout or math.inf, meeting)
            samples = tuple(rank.sample(earlier_attempts) for rank in ranks)
        except _FailedElsewhereError:
            return RepeatOutcome("failed", "", notices=notices)  # the other machine tells why
        except _Failure as failure:
            return dataclasses.replace(_failed(failure, sum(counts)), notices=notices)
    if "SLURM_JOB_ID" in os.environ:  # a program that is pre-empted may save and exit with 0
        time.sleep(keeper.SIGNAL_LAG_SECONDS / 5)
    notices += tuple(notice for rank in ranks for notice in rank.notices)
    return RepeatOutcome("ok", samples=samples, notices=notices)


@contextlib.contextmanager
def _time_to_save(processes: ProcessSet) -> Iterator[None]:
    """A program that must end early gets SIGTERM first. Whoever interrupts sets the time limit."""
    try:
        try:
            yield
        except (_Failure, _FailedElsewhereError):
            time.sleep(keeper.SIGNAL_LAG_SECONDS)  # the rank may have died of a signal to the job
            processes.terminate(KILL_WAIT_SECONDS)
            raise
    except Interrupted:
        processes.terminate()
        raise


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


def _meet(meeting: Meeting, ranks: int, nodes: int) -> list[int]:
    """Each machine's count of ranks, once all are ready to start."""
    write_whole(meeting.folder / f"{meeting.node}.ranks", str(ranks), durable=False)
    start = meeting.agree_start()
    if _failed_elsewhere(meeting):
        raise TimeoutError
    time.sleep(max(0.0, start - time.time()))
    return [int((meeting.folder / f"{node}.ranks").read_text()) for node in range(nodes)]


def _failed_elsewhere(meeting: Meeting | None) -> bool:
    return meeting is not None and meeting.folder / "failed" in meeting.folder.iterdir()


def _wait_for(ranks: Sequence["_Rank"], timeout: float, meeting: Meeting | None) -> None:
    running, waited, next_listing = list(ranks), 0.0, 1.0
    while running := [rank for rank in running if rank.is_running()]:
        if waited > timeout:
            raise _Failure(running[0], f"was stopped at timeout={timeout:g} s")
        if waited > next_listing:
            next_listing += 1
            if _failed_elsewhere(meeting):
                raise _FailedElsewhereError
        began = time.monotonic()
        for rank in running:
            rank.watch()
        time.sleep(min(_LONGEST_TICK_SECONDS, 0.005 + waited / 20))
        waited += min(time.monotonic() - began, 2.0)  # time spent suspended is not the program's


def _failed(failure: _Failure, ranks: int) -> RepeatOutcome:
    rank, output = failure.rank, log_tail(failure.rank.log)
    name = rank.spec.cell.env.label if ranks == 1 else f"rank {rank.number}"
    last_line = "".join(filter(str.isprintable, "".join(output.strip().splitlines()[-1:])))
    words = f"; its last output: {last_line[-200:]}" if last_line else ""
    return RepeatOutcome(
        "failed", f"{name} {failure}{words}", log=output, exit_status=failure.exit_status
    )


class _Rank:
    """One process of the program, with all that it starts."""

    def __init__(
        self,
        processes: ProcessSet,
        spec: RankSpec,
        binding: Binding,
        counts: Sequence[int],
        folder: Path,
        scratch: Path,
    ) -> None:
        self.spec, self.number = spec, sum(counts[: spec.node]) + spec.rank
        self.log = log_path(folder, self.number)
        self.notices: list[str] = []
        self._metrics = self.log.with_suffix(".metrics.jsonl")
        self._scratch = scratch / str(spec.rank)
        self._scratch.mkdir()
        # Its last words must reach the log even if it is killed.
        self._environment = {"PYTHONUNBUFFERED": "1"}
        self._environment |= rank_environment(binding, spec.rank, self.number, sum(counts))
        if "workers" in spec.cell.axes:  # a count that the shell exports would flatten the curve
            self._environment |= dict.fromkeys(MATH_THREAD_VARIABLES, str(spec.placement.workers))
        self._environment |= {
            "ENVSCALE_METRICS": str(self._metrics),
            "ENVSCALE_FOLDER": str(folder),
            FOLDER_VARIABLE: str(self._scratch),
            keeper.REPORT_VARIABLE: str(self._scratch / "report"),
        }
        self._load, self._counters = os.getloadavg()[0], conditions.read_counters(self._cpus)
        self._started_at = time.time()
        words = words_for(spec, self.number, sum(counts), str(folder))
        with writing(self.log):
            output = open_log(self.log)
        with output:  # straight to the file, however much it is
            self._keeper = processes.start(
                words, binding, self._environment, subprocess.DEVNULL, output.fileno()
            )
        self._watcher = Watcher(self._keeper.pid, self._cpus)
        self._watch_at = self._observe_at = time.monotonic() + _LONGEST_TICK_SECONDS
        self._peak_memory, self._observed = 0, ObservedPlacement()
        self._spans: list[tuple[conditions.Counters, conditions.Counters]] = []

    @property
    def _cpus(self) -> tuple[int, ...]:
        return self.spec.placement.cpus

    def is_running(self) -> bool:
        if (status := self._keeper.poll()) is None:
            return True
        if status != 0:
            seconds = time.time() - self._started_at
            raise _Failure(self, f"{describe_exit(status)} after {seconds:.1f} s", status)
        self._spans = [(self._counters, conditions.read_counters(self._cpus))]
        return False

    def watch(self) -> None:
        if time.monotonic() >= self._watch_at:
            self._watch_at = time.monotonic() + self._watcher.sample()
        if time.monotonic() >= self._observe_at:
            cost = time.thread_time()
            self._observe()
            pause = _SLEEP_TO_WORK * (time.thread_time() - cost)
            self._observe_at = time.monotonic() + max(4 * _LONGEST_TICK_SECONDS, pause)

    def _observe(self) -> None:
        pids = process_tree(self._keeper.pid)[1:]
        self._peak_memory = max(self._peak_memory, observe.peak_memory_bytes(pids))
        threads = observe.threads_of(pids)[:_MOST_THREADS_KEPT]
        if any(thread.name == "numactl" or thread.cpu_seconds == 0 for thread in threads[:1]):
            return  # it may not have bound itself yet
        with contextlib.suppress(OSError, IndexError):
            with (PROC / f"{pids[0]}/numa_maps").open() as mappings:
                policy = mappings.readline().split()[1]
            self._observed = ObservedPlacement(tuple(threads), policy)

    def sample(self, earlier_attempts: int) -> RankSample:
        spec = self.spec
        try:
            metrics = last_values(self._metrics)
            seconds, cpu_seconds, largest = (self._scratch / "report").read_text().split()
        except (OSError, ValueError) as error:
            raise _Failure(self, f"ended well, but {error}", 0) from None
        for name, value in metrics.items():
            if not math.isfinite(value):
                self.notices.append(f"the metric {name} ended as {value}")
        found = find_mismatches(spec.placement, self._observed)
        mismatches = tuple(f"rank {self.number}: {text}" for text in found)
        own_share = float(cpu_seconds) / float(seconds) / len(self._cpus)
        split = published_split(self._scratch)
        return RankSample(
            spec.repeat,
            spec.node,
            spec.rank,
            steps=1,
            seconds=float(seconds),
            num_envs=spec.num_envs,
            batch_size=spec.batch_size,
            started_at=self._started_at,
            cpu_seconds=float(cpu_seconds),
            peak_memory_bytes=max(self._peak_memory, int(largest)),
            extras=metrics,
            host=platform.node(),
            cpu_model=conditions.cpu_model(),
            conditions=dataclasses.replace(
                conditions.during(self._spans, own_share), load=self._load
            ),
            planned=dataclasses.replace(spec.placement, pin_threads=False),
            observed=dataclasses.replace(self._observed, mismatches=mismatches),
            math_threads={name: self._environment[name] for name in MATH_THREAD_VARIABLES},
            split=vars(split) if split else {},
            causes=self._watcher.finish(self._scratch),
            earlier_attempts=earlier_attempts,
        )

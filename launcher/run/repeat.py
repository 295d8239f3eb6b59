"""Run one repeat of one cell on this machine."""

import dataclasses
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from envscale.jobs import protocol
from envscale.jobs.availability import method_named
from envscale.jobs.long_run import overtime
from envscale.launcher.placement import PlacementError, RankPlacement, plan_ranks
from envscale.launcher.run.binding import Binding, bind
from envscale.launcher.run.keeper import SIGNAL_LAG_SECONDS
from envscale.launcher.run.mismatches import find_mismatches
from envscale.launcher.run.processes import ProcessSet, describe_exit
from envscale.launcher.run.ranks import Rank, RankError, gather, wait_until
from envscale.launcher.topology import Topology
from envscale.launcher.topology.gpus import with_only
from envscale.study.folder import log_path
from envscale.study.result import Status
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec, PlannedPlacement, RankSpec, share_out
from envscale.system.math_threads import MATH_THREAD_VARIABLES

SETTING_UP = "while setting up"

_EXIT_TIMEOUT_SECONDS = 30.0
_GOLDEN_RATIO = 1.618033988749895  # its multiples' fractions lie evenly apart, however many


@dataclass(frozen=True)
class RepeatOutcome:
    status: Status
    reason: str = ""  # one line, unless the status is ok
    samples: tuple[RankSample, ...] = ()  # one for each rank
    log: str = ""  # a failure's traceback, or the end of what the rank printed
    notices: tuple[str, ...] = ()  # fallbacks and the like, for the user to see once
    exit_status: int | None = None  # of a user's program that failed


def default_timeout(cell: CellSpec) -> float:
    """Long enough for a cold shared file system and for thousands of Python envs."""
    return max(120.0, 10 * method_named(cell.method.name).setup_seconds) + 0.05 * cell.num_envs


def run_repeat(
    cell: CellSpec,
    repeat: int,
    topology: Topology,
    *,
    node: int = 0,
    timeout: float | None = None,
    agree_start: Callable[[], float] | None = None,
    folder: Path | None = None,
) -> RepeatOutcome:
    """Measure a cell alone, in one whole window.

    `timeout` bounds the set-up, and again the overrun of the window. `agree_start` is called once
    the ranks here are ready, and returns the Unix time at which every machine starts. Raises
    Interrupted if a rank is told to end. However this ends, no process is left.
    """
    with Side(cell, repeat, topology, node, timeout, folder) as side:
        try:
            side.place()
            side.start()
            gather(side.ranks, protocol.Ready, SETTING_UP, side.timeout)
            side.prepare()
            start = (agree_start or time.time)()
            longest = cell.duration + overtime(cell.duration)
            side.take(protocol.Turn(start + side.warmup, longest, whole=True))
            side.finish()
            side.collect()
        except RankError as error:
            return side.failed(error.failure)
        except TimeoutError as error:
            return side.failed(protocol.Failure("failed", str(error)))
        return side.outcome()


class Side:
    """One repeat of a cell on this machine: its ranks, which end with the `with` block.

    The calls that talk to them raise RankError.
    """

    def __init__(
        self,
        cell: CellSpec,
        repeat: int,
        topology: Topology,
        node: int,
        timeout: float | None,
        folder: Path | None = None,
    ) -> None:
        """What the ranks print is kept in `folder`."""
        self._folder = folder
        self.cell = cell
        self.timeout = timeout or default_timeout(cell)
        self.ranks: list[Rank] = []
        self.placements: Sequence[RankPlacement] = ()
        self.counted = protocol.Counted(0.0, 0.0)
        self._repeat, self._topology, self._node = repeat, topology, node
        self._processes = ProcessSet()
        self._specs: Sequence[RankSpec] = ()
        self._samples: Sequence[RankSample] = ()
        self._notices: tuple[str, ...] = ()

    @property
    def cpus(self) -> list[int]:
        return [cpu for placement in self.placements for cpu in placement.cpus]

    @property
    def warmup(self) -> float:
        """Staggered, or every repeat would count the same part of the envs' episodes."""
        repeat = self.cell.first_repeat + self._repeat
        return self.cell.warmup * (1 + repeat * _GOLDEN_RATIO % 1)

    def place(self) -> None:
        try:
            self.placements = plan_ranks(self.cell, self._topology)
        except PlacementError as error:
            raise RankError(protocol.Failure("failed", str(error))) from None

    def start(self) -> None:
        bindings = [bind(placement) for placement in self.placements]
        self._notices = tuple(dict.fromkeys(each.fallback for each in bindings if each.fallback))
        planned = list(map(planned_as, self.placements, bindings))
        self._specs = share_out(self.cell, planned, self._repeat, self._node)
        # Each CPU already has a worker, so a math library's own threads could only get in the way.
        environment = {**os.environ, **dict.fromkeys(MATH_THREAD_VARIABLES, "1")}
        command, pipe = protocol.rank_command(self.cell.method), subprocess.PIPE
        machine = f" of machine {self._node}" if self.cell.nodes > 1 else ""
        for spec, binding in zip(self._specs, bindings, strict=True):
            own = with_only(binding.placement.gpu, environment)
            process = self._processes.start(command, binding, own, pipe, pipe)
            log = self._folder and log_path(self._folder, self._node * len(bindings) + spec.rank)
            self.ranks.append(Rank(process, f"rank {spec.rank}{machine}", log))
            self.ranks[-1].send(spec)

    def prepare(self, try_stopping: bool = False) -> str:
        """Returns why it must not be stopped between turns, if a trial shows that."""
        for rank in self.ranks:
            rank.send(protocol.Prepare(try_stopping))
        answers = gather(self.ranks, protocol.Prepared, "while stepping", self.timeout)
        return max(each.why_not_stop for each in answers)

    def take(self, turn: protocol.Turn) -> None:
        for rank in self.ranks:
            rank.send(turn)
        due = max(0.0, turn.opens - time.time()) + turn.seconds
        answers = gather(self.ranks, protocol.Counted, "while stepping", due + self.timeout)
        self.counted = protocol.Counted(
            seconds=min(each.seconds for each in answers),
            call_seconds=max(each.call_seconds for each in answers),
            finished=all(each.finished for each in answers),
            least_episode_steps=min(each.least_episode_steps for each in answers),
        )

    def finish(self) -> None:
        for rank in self.ranks:
            rank.send(protocol.Finish())

    def collect(self) -> None:
        self._samples = gather(self.ranks, RankSample, "while stepping", self.timeout)

    def outcome(self, **about: Any) -> RepeatOutcome:
        """`about` goes into each sample.

        They are whole by now, so trouble in closing is worth a notice and no more.
        """
        ranks, method = self.ranks, self.cell.method.name
        wait_until(lambda: all(rank.ended for rank in ranks), ranks, _EXIT_TIMEOUT_SECONDS)
        codes = dict.fromkeys(rank.process.returncode for rank in ranks)
        endings = ("hung" if code is None else describe_exit(code) for code in codes if code != 0)
        unclean = (f"after measuring, a rank of {method} {ending}" for ending in endings)
        checked = map(_checked, self._samples, self._specs)
        samples = tuple(dataclasses.replace(sample, **about) for sample in checked)
        return RepeatOutcome("ok", samples=samples, notices=(*self._notices, *unclean))

    def failed(self, failure: protocol.Failure) -> RepeatOutcome:
        time.sleep(SIGNAL_LAG_SECONDS)
        self.__exit__()
        return RepeatOutcome(failure.status, failure.reason, (), failure.traceback, self._notices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._processes.__exit__()
        self._processes.processes.clear()  # their ids may soon be another's


def planned_as(placement: RankPlacement, binding: Binding) -> PlannedPlacement:
    policy = binding.placement.memory
    return PlannedPlacement(
        workers=len(placement.cpus),
        cpus=placement.cpus,
        pin_threads=placement.pin,
        # After a fallback, first touch should still put the pages there.
        memory_nodes=() if placement.memory == "none" else placement.nodes,
        memory_policy="default" if policy == "none" else policy,
        prefix=binding.prefix,
        notes=(binding.fallback,) if binding.fallback else (),
        gpu=(placement.gpu.bus_id or placement.gpu.name) if placement.gpu else "",
    )


def _checked(sample: RankSample, spec: RankSpec) -> RankSample:
    found = find_mismatches(spec.placement, sample.observed)
    named = tuple(f"rank {spec.rank}: {text}" for text in found)
    observed = dataclasses.replace(sample.observed, mismatches=sample.observed.mismatches + named)
    return dataclasses.replace(sample, planned=spec.placement, observed=observed)

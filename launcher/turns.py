"""One repeat of several cells: a set of fresh processes that take short turns in random order.

A shared machine changes speed from second to second. Cells that alternate many times a second meet
the same changes, which then cancel in their ratio.
"""

import collections
import contextlib
import math
import os
import random
import resource
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from envscale.jobs import protocol
from envscale.launcher.ranks import Rank, RankError, wait_until
from envscale.launcher.repeat import SETTING_UP, RepeatOutcome, Side
from envscale.launcher.topology import Topology
from envscale.launcher.tours import Tour
from envscale.study.spec import CellSpec
from envscale.system.memory import available_bytes
from envscale.system.proc import process_tree

_LEAD_IN_SECONDS = 0.003
# Each has to be woken, to refill its caches and to find its CPU. With less, Gymnasium's pool of
# subprocesses reads 6% slower in turns than in long windows.
_LEAD_IN_SECONDS_PER_PROCESS = 0.001
_LONGEST_LEAD_IN_SECONDS = 0.05
_LEAST_CALLS_IN_A_TURN = 3  # or the uncounted first one would take as long as the turn
_MOST_ROUNDS = 1000
_STARTING_AT_ONCE = 6
_MEMORY_POLL_SECONDS = 0.05


class CrowdedError(Exception):
    """The cells together take more than half of the memory that was free."""


def run_set(
    cells: Sequence[CellSpec],
    repeats: Mapping[str, int],
    topology: Topology,
    timeout: float | None,
    folder_of: Callable[[CellSpec, int], Path | None] = lambda *_: None,
) -> dict[str, RepeatOutcome]:
    """The outcomes by cell id; `repeats` numbers them. A cell that fails ends alone.

    A cell has no outcome if the others may be why it failed, and should be tried by itself. Raises
    CrowdedError or Interrupted. However this ends, no process is left.
    """
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # three pipes a rank
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(TurnTaker(cell, n, topology, 0, timeout, folder_of(cell, n)))
            for cell, n in ((cell, repeats[cell.id]) for cell in cells)
        ]
        return _Set(sides, topology).run()


def subject_of(cell: CellSpec) -> str:
    """The same for cells that are compared."""
    return repr((cell.env, cell.pause))


class TurnTaker(Side):
    """Stopped by the kernel between its turns, so that neither an async pool's queue nor a
    spinning thread uses a CPU. An async pool also resumes as full as it was."""

    tour: Tour | None = None
    _groups: Mapping[int, int] = {}  # of its processes

    def find_processes(self) -> None:
        groups = {}
        for pid in process_tree(*(rank.process.pid for rank in self.ranks)):
            with contextlib.suppress(ProcessLookupError):
                groups[pid] = os.getpgid(pid)
        self._groups = groups

    def send(self, number: signal.Signals) -> None:
        for group in set(self._groups.values()):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def step(self, uncounted: float, counted: float) -> None:
        if self.tour and counted:
            self.tour.move_on(self._groups)
        self.send(signal.SIGCONT)
        lead_in = _LEAD_IN_SECONDS + _LEAD_IN_SECONDS_PER_PROCESS * len(self._groups)
        lead_in = min(lead_in, _LONGEST_LEAD_IN_SECONDS)
        self.take(protocol.Turn(time.time() + max(lead_in, uncounted), counted))
        if not counted:
            self.find_processes()  # some start their workers at the first step
        self.send(signal.SIGSTOP)

    def finish(self) -> None:
        if self.tour:
            self.tour.return_home(self._groups)
        self.send(signal.SIGCONT)
        super().finish()

    @property
    def turn_seconds(self) -> float:
        calls = _LEAST_CALLS_IN_A_TURN * self.counted.call_seconds
        return max(self.cell.turn, self.cell.duration / _MOST_ROUNDS, calls)

    def next_turn(self, progress: float) -> float:
        """How long it should count now; 0 if it is already that far through its duration."""
        duration, counted = self.cell.duration, self.counted.seconds
        return min(self.turn_seconds, duration - counted) if counted < progress * duration else 0.0


class _Set:
    def __init__(self, sides: Sequence[TurnTaker], machine: Topology) -> None:
        self._machine = machine
        self._sides = list(sides)
        self._outcomes: dict[str, RepeatOutcome] = {}
        self._least_memory = available_bytes() / 2

    def run(self) -> dict[str, RepeatOutcome]:
        self._set_up()
        used = {cpu for side in self._sides for cpu in side.cpus}
        for side in self._sides:
            if len(side.cpus) == 1:
                side.tour = Tour(side.cpus[0], used, self._machine)
        for side in self._shuffled():
            with self._failing_alone(side):
                side.step(side.cell.warmup, 0.0)
            self._check_memory()  # pages are taken when they are first written
        turns = (math.ceil(side.cell.duration / side.cell.turn) for side in self._sides)
        rounds = min(max(turns, default=0), _MOST_ROUNDS)
        for done in range(1, rounds + 1):
            for side in self._shuffled():
                if seconds := side.next_turn(done / rounds):
                    with self._failing_alone(side):
                        side.step(0.0, seconds)
        for side in self._sides:
            side.finish()
        for side in self._shuffled():
            with self._failing_alone(side):
                side.collect()
        set_id = uuid.uuid4().hex[:12]
        for side in self._sides:
            toured = side.tour.cpus if side.tour and side.tour.cpus[1:] else ()
            self._outcomes[side.cell.id] = side.outcome(set_id=set_id, toured_cpus=toured)
        return self._outcomes

    def _set_up(self) -> None:
        waiting = self._shuffled()
        unready: dict[TurnTaker, list[Rank]] = {}
        patience = {side: side.timeout for side in waiting}
        while waiting or unready:
            if waiting and len(unready) < _STARTING_AT_ONCE:
                # Cells of one width start on the same CPUs, so a mix leaves fewer idle.
                widths = collections.Counter(each.cell.workers for each in unready)
                side = min(waiting, key=lambda each: widths[each.cell.workers])
                waiting.remove(side)
                with self._failing_alone(side, starting=True):
                    side.start()
                    unready[side] = side.ranks
                continue
            ranks = [rank for side in unready for rank in side.ranks]
            wait_until(lambda: False, ranks, _MEMORY_POLL_SECONDS)
            self._check_memory()
            for side in list(unready):
                late = unready.pop(side)
                patience[side] -= _MEMORY_POLL_SECONDS
                with self._failing_alone(side, starting=True):
                    late = [rank for rank in late if not rank.take(protocol.Ready, SETTING_UP)]
                    if not late:
                        side.find_processes()
                        side.send(signal.SIGSTOP)
                    elif patience[side] > 0:
                        unready[side] = late
                    else:
                        raise late[0].error(f"hung {SETTING_UP}")

    def _shuffled(self) -> list[TurnTaker]:
        """Those that are compared stay next to each other."""
        subjects = collections.defaultdict(list)
        for side in random.sample(self._sides, len(self._sides)):
            subjects[subject_of(side.cell)].append(side)
        return [side for sides in subjects.values() for side in sides]

    def _check_memory(self) -> None:
        if available_bytes() < self._least_memory:
            raise CrowdedError

    @contextlib.contextmanager
    def _failing_alone(self, side: TurnTaker, starting: bool = False) -> Iterator[None]:
        try:
            yield
        except RankError as error:
            killed = any(rank.process.returncode == -signal.SIGKILL for rank in side.ranks)
            outcome = side.failed(error.failure)
            self._sides.remove(side)
            # It may want a port, a licence or a lock that another has, or have run out of memory.
            if outcome.status == "unavailable" or not (starting or killed):
                self._outcomes[side.cell.id] = outcome

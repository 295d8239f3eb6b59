"""One repeat of several cells: a set of fresh processes that take short turns in random order.

A shared machine changes speed from second to second. Cells that alternate many times a second meet
the same changes, which then cancel in their ratio.
"""

import collections
import contextlib
import dataclasses
import itertools
import math
import os
import random
import resource
import signal
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from envscale.jobs import protocol
from envscale.launcher.run.ranks import Rank, RankError, wait_until
from envscale.launcher.run.repeat import SETTING_UP, RepeatOutcome, Side
from envscale.launcher.run.rotation import CpuRotation
from envscale.launcher.topology import Topology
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
    untried: Collection[str] = (),
) -> dict[str, RepeatOutcome | str]:
    """The outcomes by cell id; `repeats` numbers them. A cell that fails ends alone.

    A cell that should be measured by itself has the reason in place of an outcome. Those in
    `untried` must first show that they gain nothing from being stopped. Raises CrowdedError or
    Interrupted. However this ends, no process is left.
    """
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # three pipes a rank
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(TurnTaker(cell, n, topology, 0, timeout, folder_of(cell, n)))
            for cell, n in ((cell, repeats[cell.id]) for cell in cells)
        ]
        return _Set(sides, topology).run(untried)


def subject_of(cell: CellSpec) -> str:
    """The same for cells that are compared."""
    return repr((cell.env, cell.pause))


class TurnTaker(Side):
    """Stopped by the kernel between its turns, so that neither an async pool's queue nor a
    spinning thread uses a CPU. An async pool also resumes as full as it was."""

    rotation: CpuRotation | None = None
    _groups: Mapping[int, int] = {}  # of its processes

    def avoid(self, busy: Sequence[int]) -> None:
        """Start on its least busy CPU, or all the one-worker cells would queue for the first."""
        if self.rotation:
            self.rotation.home = min(self.rotation.cpus, key=busy.count)
            self.placements = [dataclasses.replace(self.placements[0], cpus=(self.rotation.home,))]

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

    def prepare(self, try_stopping: bool = False) -> str:
        self.send(signal.SIGCONT)
        why_not_stop = super().prepare(try_stopping)
        self.find_processes()
        self.send(signal.SIGSTOP)
        return why_not_stop

    def step(self, uncounted: float, counted: float, least_episode_steps: float = 0.0) -> None:
        if self.rotation and counted:
            self.rotation.move_on(self._groups)
        self.send(signal.SIGCONT)
        lead_in = _LEAD_IN_SECONDS + _LEAD_IN_SECONDS_PER_PROCESS * len(self._groups)
        lead_in = min(lead_in, _LONGEST_LEAD_IN_SECONDS)
        opens = time.time() + max(lead_in, uncounted)
        self.take(protocol.Turn(opens, counted, least_episode_steps=least_episode_steps))
        if not counted:
            self.find_processes()  # some start their workers at the first step
        self.send(signal.SIGSTOP)

    def dismiss(self) -> None:
        """End it before its first turn, with its env closed: it is about to start again."""
        self.finish()
        wait_until(lambda: all(rank.ended for rank in self.ranks), self.ranks, self.timeout)
        self.__exit__()

    def finish(self) -> None:
        if self.rotation:
            self.rotation.return_home(self._groups)
        self.send(signal.SIGCONT)
        super().finish()

    def draw_turn_seconds(self) -> float:
        """Varied, or a slow step that comes regularly could fall in the lead-ins each time."""
        calls = _LEAST_CALLS_IN_A_TURN * self.counted.call_seconds
        usual = max(self.cell.turn, self.cell.duration / _MOST_ROUNDS, calls)
        return usual * random.uniform(0.75, 1.25)


class _Set:
    def __init__(self, sides: Sequence[TurnTaker], machine: Topology) -> None:
        self._machine = machine
        self._sides = list(sides)
        self._outcomes: dict[str, RepeatOutcome | str] = {}
        self._least_memory = available_bytes() / 2

    def run(self, untried: Collection[str]) -> dict[str, RepeatOutcome | str]:
        for side in self._shuffled():
            with self._failing_alone(side):
                side.place()
        used = {cpu for side in self._sides for cpu in side.cpus}
        for side in self._sides:
            if len(side.cpus) == 1:
                side.rotation = CpuRotation(side.cpus[0], used, self._machine)
        self._set_up([side for side in self._shuffled() if side.cell.id not in untried])
        for side in self._shuffled():
            if side.cell.id in untried:  # one at a time: the trial must be its first stop
                self._set_up([side])
            if side in self._sides:
                self._prepare(side, try_stopping=side.cell.id in untried)
        for side in self._shuffled():
            with self._failing_alone(side):
                side.step(side.warmup, 0.0)
            self._check_memory()  # pages are taken when they are first written
        self._take_turns()
        for side in self._sides:
            side.finish()
        for side in self._shuffled():
            with self._failing_alone(side):
                side.collect()
        set_id = uuid.uuid4().hex[:12]
        for side in self._sides:
            visited = side.rotation.cpus if side.rotation and side.rotation.cpus[1:] else ()
            self._outcomes[side.cell.id] = side.outcome(set_id=set_id, toured_cpus=visited)
        return self._outcomes

    def _prepare(self, side: TurnTaker, try_stopping: bool) -> None:
        with self._failing_alone(side):
            if why_not_stop := side.prepare(try_stopping):
                side.dismiss()
                self._sides.remove(side)
                self._outcomes[side.cell.id] = why_not_stop

    def _take_turns(self) -> None:
        """All go through their durations at one pace, and on past them if they need to."""
        turns = (math.ceil(side.cell.duration / side.cell.turn) for side in self._sides)
        rounds = min(max(turns, default=0), _MOST_ROUNDS)
        # A slow method may never reach the end of an episode, and learns its length from the rest.
        episode_steps: dict[str, float] = collections.defaultdict(float)
        for done in itertools.count(1):
            unfinished = [side for side in self._shuffled() if not side.counted.finished]
            if not unfinished:
                return
            for side in unfinished:
                if side.counted.seconds < side.cell.duration * done / rounds:
                    env = repr(side.cell.env)
                    with self._failing_alone(side):
                        side.step(0.0, side.draw_turn_seconds(), episode_steps[env])
                    episode_steps[env] = max(episode_steps[env], side.counted.least_episode_steps)

    def _set_up(self, waiting: list[TurnTaker]) -> None:
        unready: dict[TurnTaker, list[Rank]] = {}
        patience = {side: side.timeout for side in waiting}
        while waiting or unready:
            if waiting and len(unready) < _STARTING_AT_ONCE:
                side = waiting.pop()
                side.avoid([each.cpus[0] for each in unready if each.rotation])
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
            else:
                self._outcomes[side.cell.id] = "it failed beside the others"

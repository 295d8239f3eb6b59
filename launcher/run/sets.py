"""One repeat of some cells: a set of fresh processes that take short turns in random order.

A shared machine changes speed from second to second. Cells that alternate many times a second meet
the same changes, which then cancel in their ratio. A set of one has one whole window instead.
"""

import collections
import contextlib
import itertools
import math
import random
import signal
import uuid
from collections.abc import Collection, Iterator, Sequence

from envscale.launcher.grouping import subject_of
from envscale.launcher.run.envs import MOST_TURNS, EnvRepeat
from envscale.launcher.run.processes import allow_most_files
from envscale.launcher.run.programs import Programs
from envscale.launcher.run.rank import RankError, wait_until
from envscale.launcher.run.repeat import Node
from envscale.launcher.run.rotation import CpuRotation
from envscale.study.result import CellResult
from envscale.study.spec import CellSpec
from envscale.system.groups import split_by
from envscale.system.memory import available_bytes

_STARTING_AT_ONCE = 6
_POLL_SECONDS = 0.05


class CrowdedError(Exception):
    """The cells together take more than half of the memory that was free."""


def run_set(
    repeats: Sequence[tuple[CellSpec, int]], node: Node, untried: Collection[str] = ()
) -> list[CellResult]:
    """A result for each cell, with the repeat of that number. A cell that fails ends alone.

    One that should be measured by itself says why in `whole_windows`. Those whose ids are in
    `untried` must first show that they gain nothing from being stopped. Raises CrowdedError or
    Interrupted. However this ends, no process is left.
    """
    allow_most_files()  # two pipes a rank
    (cell, _), *others = repeats
    if cell.command:
        ended: list[CellResult] = []
        Programs(repeats, node, ended.append).run()
        return ended
    with contextlib.ExitStack() as stack:
        envs = [
            stack.enter_context(EnvRepeat(cell, number, node, takes_turns=bool(others)))
            for cell, number in repeats
        ]
        results = _Set(envs, untried if others else ()).run()
        return [results[each] for each in envs]


class _Set:
    def __init__(self, repeats: Sequence[EnvRepeat], untried: Collection[str]) -> None:
        self._live = list(repeats)
        self._is_shared = len(repeats) > 1
        self._untried = untried
        self._results: dict[EnvRepeat, CellResult] = {}
        self._least_memory = available_bytes() / 2 if self._is_shared else 0

    def run(self) -> dict[EnvRepeat, CellResult]:
        self._place()
        self._start([each for each in self._shuffled() if each.cell.id not in self._untried])
        for repeat in self._shuffled():
            if repeat.cell.id in self._untried:  # one at a time: the trial must be its first stop
                self._start([repeat])
            if repeat in self._live:
                self._prepare(repeat)
        for repeat in self._shuffled():
            with self._failing_alone(repeat):
                if self._is_shared:
                    repeat.take_turn(repeat.warmup, 0.0)
                else:
                    repeat.count_whole_window()
            self._check_memory()  # pages are taken when they are first written
        if self._is_shared:
            self._take_turns()
        for repeat in self._live:
            repeat.finish()
        set_id = uuid.uuid4().hex[:12] if self._is_shared else ""
        for repeat in list(self._live):
            with self._failing_alone(repeat):
                self._results[repeat] = repeat.result(set_id=set_id)
        return self._results

    def _place(self) -> None:
        for repeat in list(self._live):
            with self._failing_alone(repeat):
                repeat.place()
        used = {cpu for each in self._live for rank in each.placements for cpu in rank.cpus}
        for repeat in self._live:
            if repeat.cell.workers == 1:
                [home] = repeat.placements[0].cpus
                repeat.rotation = CpuRotation(home, used, repeat.node.machine)

    def _start(self, waiting: list[EnvRepeat]) -> None:
        """A few at a time, until all are ready."""
        starting: list[EnvRepeat] = []
        while waiting or starting:
            if waiting and len(starting) < _STARTING_AT_ONCE:
                repeat = waiting.pop()
                if repeat.rotation:  # or all the one-worker cells would queue for the first CPU
                    busy = [each.rotation.home for each in starting if each.rotation]
                    repeat.rotation.home = min(repeat.rotation.cpus, key=busy.count)
                with self._failing_alone(repeat, starting=True):
                    repeat.start()
                    starting.append(repeat)
                continue
            ranks = [rank for repeat in starting for rank in repeat.ranks]
            wait_until(lambda: False, ranks, _POLL_SECONDS)
            self._check_memory()
            polled, starting = starting, []
            for repeat in polled:
                with self._failing_alone(repeat, starting=True):
                    if not repeat.is_ready(_POLL_SECONDS):
                        starting.append(repeat)

    def _prepare(self, repeat: EnvRepeat) -> None:
        with self._failing_alone(repeat):
            if why_not_stop := repeat.prepare(try_stopping=repeat.cell.id in self._untried):
                repeat.finish()
                repeat.await_exit()  # with its env closed, since it is about to start again
                self._remove(repeat, CellResult(repeat.cell, "failed", whole_windows=why_not_stop))

    def _take_turns(self) -> None:
        """All go through their durations at one pace, and on past them if they need to."""
        turns = (math.ceil(each.cell.duration / each.cell.turn) for each in self._live)
        rounds = min(max(turns, default=0), MOST_TURNS)
        # A slow method may never reach the end of an episode, and learns its length from the rest.
        episode_steps: dict[str, float] = collections.defaultdict(float)
        for done in itertools.count(1):
            unfinished = [each for each in self._shuffled() if not each.counted.finished]
            if not unfinished:
                return
            for repeat in unfinished:
                if repeat.counted.seconds < repeat.cell.duration * done / rounds:
                    env = repr(repeat.cell.env)
                    with self._failing_alone(repeat):
                        repeat.take_turn(0.0, repeat.draw_turn_seconds(), episode_steps[env])
                    episode_steps[env] = max(episode_steps[env], repeat.counted.least_episode_steps)

    def _shuffled(self) -> list[EnvRepeat]:
        """Those that are compared stay next to each other."""
        shuffled = random.sample(self._live, len(self._live))
        subjects = split_by(shuffled, lambda repeat: subject_of(repeat.cell))
        return [repeat for compared in subjects for repeat in compared]

    def _check_memory(self) -> None:
        if available_bytes() < self._least_memory:
            raise CrowdedError

    @contextlib.contextmanager
    def _failing_alone(self, repeat: EnvRepeat, starting: bool = False) -> Iterator[None]:
        try:
            yield
        except RankError as error:
            killed = any(rank.process.returncode == -signal.SIGKILL for rank in repeat.ranks)
            result = repeat.failed(error)
            # It may want a port, a licence or a lock that another has, or have run out of memory.
            if self._is_shared and result.status == "failed" and (starting or killed):
                why = "it failed beside the others"
                result = CellResult(repeat.cell, "failed", whole_windows=why)
            self._remove(repeat, result)

    def _remove(self, repeat: EnvRepeat, result: CellResult) -> None:
        self._live.remove(repeat)
        self._results[repeat] = result

"""A repeat of an env: the launcher's side of `jobs.protocol`."""

import contextlib
import dataclasses
import os
import random
import signal
import time
from typing import Any, TypeVar

from envscale.jobs import protocol
from envscale.jobs.availability import method_named
from envscale.jobs.timing.long_run import overtime
from envscale.launcher.run.processes import describe_exit
from envscale.launcher.run.rank import Rank, wait_until
from envscale.launcher.run.repeat import Node, Repeat
from envscale.launcher.run.rotation import CpuRotation
from envscale.launcher.topology.gpus import with_only
from envscale.study.result import CellResult
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec, RankSpec
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.system.proc import process_tree

_Answer = TypeVar("_Answer", bound=protocol.Message)

MOST_TURNS = 1000

_SETTING_UP, _STEPPING = "while setting up", "while stepping"
_EXIT_TIMEOUT_SECONDS = 30.0
_MAX_LOG_BYTES = 10 << 20  # an env may print at every step
_GOLDEN_RATIO = 1.618033988749895  # its multiples' fractions lie evenly apart, however many
_LEAD_IN_SECONDS = 0.003
# Each has to be woken, to refill its caches and to find its CPU. With less, Gymnasium's pool of
# subprocesses reads 6% slower in turns than in long windows.
_LEAD_IN_SECONDS_PER_PROCESS = 0.001
_LONGEST_LEAD_IN_SECONDS = 0.05
_LEAST_CALLS_IN_A_TURN = 3  # or the uncounted first one would take as long as the turn


def with_default_options(rank: RankSpec) -> RankSpec:
    """A cell holds only the options that its user set, and a rank reads no config file."""
    method = rank.cell.method
    method = dataclasses.replace(method, options=method_named(method.name).options | method.options)
    return dataclasses.replace(rank, cell=dataclasses.replace(rank.cell, method=method))


class EnvRepeat(Repeat):
    """One that takes turns is stopped by the kernel between them, so that neither an async pool's
    queue nor a spinning thread uses a CPU. An async pool also resumes as full as it was."""

    def __init__(self, cell: CellSpec, number: int, node: Node, takes_turns: bool) -> None:
        super().__init__(cell, number, node)
        # Long enough for a cold shared file system and for thousands of Python envs.
        usual = max(120.0, 10 * method_named(cell.method.name).setup_seconds) + 0.05 * cell.num_envs
        self.timeout = node.timeout or usual
        self.counted = protocol.Counted(0.0, 0.0)
        self.rotation: CpuRotation | None = None
        self._takes_turns = takes_turns
        self._groups: dict[int, int] = {}  # of each process that is stopped between turns
        self._setting_up_for = 0.0

    @property
    def warmup(self) -> float:
        """Staggered, or every repeat would count the same part of the envs' episodes."""
        repeat = self.cell.first_repeat + self.number
        return self.cell.warmup * (1 + repeat * _GOLDEN_RATIO % 1)

    def start(self) -> None:
        if self.rotation:
            self.placements = [dataclasses.replace(self.placements[0], cpus=(self.rotation.home,))]
        self.make_ranks()
        # Each CPU already has a worker, so a math library's own threads could only get in the way.
        environment = os.environ | dict.fromkeys(MATH_THREAD_VARIABLES, "1")
        command = protocol.rank_command(self.cell.method)
        for rank in self.ranks:
            own = with_only(rank.binding.placement.gpu, environment)
            rank.start(self.processes, command, own, speaks_protocol=True)
            rank.send(with_default_options(rank.spec))

    def is_ready(self, waited: float) -> bool:
        """Ask until it is, each time with the seconds waited since the last."""
        self._setting_up_for += waited
        if not (silent := self._silent(protocol.Ready, _SETTING_UP)):
            self._suspend(find_processes=True)
        elif self._setting_up_for > self.timeout:
            raise silent[0].error(f"hung {_SETTING_UP}: no answer in {self.timeout:.4g} s")
        return not silent

    def prepare(self, try_stopping: bool = False) -> str:
        """Returns why it must not be stopped between turns, if a trial shows that."""
        self._send(protocol.Prepare(try_stopping))
        answers = self._answers(protocol.Prepared, self.timeout)
        self._suspend(find_processes=True)
        return max(each.why_not_stop for each in answers)

    def count_whole_window(self) -> None:
        opens = self.node.barrier.start_time() + self.warmup
        longest = self.cell.duration + overtime(self.cell.duration)
        self._take(protocol.Turn(opens, longest, whole=True))

    def take_turn(self, uncounted: float, counted: float, least_episode_steps: float = 0.0) -> None:
        if self.rotation and counted:
            self.rotation.move_on(self._groups)
        lead_in = _LEAD_IN_SECONDS + _LEAD_IN_SECONDS_PER_PROCESS * len(self._groups)
        opens = time.time() + max(uncounted, min(lead_in, _LONGEST_LEAD_IN_SECONDS))
        self._take(protocol.Turn(opens, counted, least_episode_steps=least_episode_steps))
        self._suspend(find_processes=not counted)  # some start their workers at the first step

    def draw_turn_seconds(self) -> float:
        """Varied, or a slow step that comes regularly could fall in the lead-ins each time."""
        calls = _LEAST_CALLS_IN_A_TURN * self.counted.call_seconds
        usual = max(self.cell.turn, self.cell.duration / MOST_TURNS, calls)
        return usual * random.uniform(0.75, 1.25)

    def finish(self) -> None:
        """Have the ranks send their samples, close their envs and exit."""
        if self.rotation:
            self.rotation.return_home(self._groups)
        self._send(protocol.Finish())

    def result(self, **about: Any) -> CellResult:
        """After `finish`. `about` goes into each sample."""
        samples = self._answers(RankSample, self.timeout)
        self.await_exit()
        if self.rotation and len(self.rotation.cpus) > 1:
            about["toured_cpus"] = self.rotation.cpus
        checked = (rank.checked(sample) for rank, sample in zip(self.ranks, samples, strict=True))
        return CellResult(
            self.cell, "ok", samples=tuple(dataclasses.replace(each, **about) for each in checked)
        )

    def await_exit(self) -> None:
        """The samples are whole by now, so trouble in closing is worth a notice and no more."""
        keepers = [rank.process for rank in self.ranks]
        wait_until(
            lambda: all(keeper.poll() is not None for keeper in keepers),
            self.ranks,
            _EXIT_TIMEOUT_SECONDS,
        )
        for code in {keeper.returncode for keeper in keepers} - {0}:
            ending = "hung" if code is None else describe_exit(code)
            self.node.notify(f"after measuring, a rank of {self.cell.method.name} {ending}")
        self.processes.close()

    def _take(self, turn: protocol.Turn) -> None:
        self._send(turn)
        due = max(0.0, turn.opens - time.time()) + turn.seconds
        answers = self._answers(protocol.Counted, due + self.timeout)
        self.counted = protocol.Counted(
            seconds=min(each.seconds for each in answers),
            call_seconds=max(each.call_seconds for each in answers),
            finished=all(each.finished for each in answers),
            least_episode_steps=min(each.least_episode_steps for each in answers),
        )

    def _send(self, message: protocol.Message) -> None:
        self._signal(signal.SIGCONT)
        for rank in self.ranks:
            rank.send(message)

    def _answers(self, kind: type[_Answer], timeout: float) -> list[_Answer]:
        """One from each rank. The first failure ends the wait."""
        wait_until(lambda: not self._silent(kind, _STEPPING), self.ranks, timeout)
        if silent := self._silent(kind, _STEPPING):
            raise silent[0].error(f"hung {_STEPPING}: no answer in {timeout:.4g} s")
        return [answer for rank in self.ranks if (answer := rank.answer(kind, _STEPPING))]

    def _silent(self, kind: type[_Answer], stage: str) -> list[Rank]:
        return [rank for rank in self.ranks if rank.answer(kind, stage) is None]

    def _suspend(self, find_processes: bool) -> None:
        if self._takes_turns and find_processes:
            self._groups = {}
            for pid in process_tree(*(rank.process.pid for rank in self.ranks)):
                with contextlib.suppress(ProcessLookupError):
                    self._groups[pid] = os.getpgid(pid)
        self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        for group in set(self._groups.values()):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def __exit__(self, *_: object) -> None:
        """Most envs print nothing, and leave neither a log nor a folder for it."""
        super().__exit__()
        with contextlib.suppress(OSError):
            for rank in self.ranks:
                size = rank.log.stat().st_size
                if size == 0:
                    rank.log.unlink()
                elif size > _MAX_LOG_BYTES:
                    os.truncate(rank.log, _MAX_LOG_BYTES)
            if self.cell.nodes == 1:  # another node may be about to open its log there
                self.folder.rmdir()
                self.folder.parent.rmdir()

"""The nodes of one job. The first chooses each repeat; all run it and report to the first.

They talk through the study's folder, which every node has anyway, so no port is opened.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from envscale.errors import UsageError
from envscale.jobs.protocol import agree_on_start
from envscale.launcher.dispatch.working_folder import enter_working_folder, needs_working_folder
from envscale.launcher.run.command_cell import Meeting, run_command
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.run.repeat import RepeatOutcome, default_timeout, run_repeat
from envscale.launcher.topology import Topology
from envscale.study.folder import Study
from envscale.study.records import from_json, to_json
from envscale.study.spec import CellSpec
from envscale.system.files import write_whole

_POLL_SECONDS = 0.05
_ORDER_PATIENCE_SECONDS = 3600
_RUNNING = ".running"  # the suffix of a file that a node keeps while its program runs


@dataclass(frozen=True)
class _Order:
    cell: str = ""  # empty: there are no more
    repeat: int = 0


class JobNodes:
    def __init__(
        self, study: Study, folder: Path, node: int, nodes: int, machine: Topology
    ) -> None:
        """`folder` is new for each attempt at the job."""
        self._folder = folder
        self._node = node
        self._nodes = nodes
        self._machine = machine
        self._study = study
        self._timeout: float | None = study.origin.config.get("timeout")
        self._turns = itertools.count()

    def lead(self, cell: CellSpec, repeat: int) -> RepeatOutcome:
        """One repeat on every node. It is ok only if it is ok on all of them."""
        if self._nodes == 1:
            return self._run(cell, repeat, None)
        with self._leaving_together():
            return self._lead_all(cell, repeat)

    def _lead_all(self, cell: CellSpec, repeat: int) -> RepeatOutcome:
        turn = self._next_turn()
        write_whole(turn / "order", to_json(_Order(cell.id, repeat)))
        outcomes = [self._take_part(turn, cell, repeat)]
        patience = 3 * self._patience(cell) + 2 * (cell.warmup + cell.duration)
        patience = math.inf if cell.command else patience  # srun ends the job if a node dies
        for node in range(1, self._nodes):
            outcomes.append(from_json(RepeatOutcome, _await(turn / f"{node}.outcome", patience)))
        shutil.rmtree(turn, ignore_errors=True)
        samples = tuple(sample for outcome in outcomes for sample in outcome.samples)
        notices = tuple(notice for outcome in outcomes for notice in outcome.notices)
        if failures := [outcome for outcome in outcomes if outcome.status != "ok"]:
            return max(failures, key=lambda outcome: bool(outcome.reason))  # not one that gave up
        return dataclasses.replace(outcomes[0], samples=samples, notices=notices)

    def dismiss(self) -> None:
        if self._nodes > 1:
            write_whole(self._next_turn() / "order", to_json(_Order()))

    def follow(self, cells: Mapping[str, CellSpec]) -> None:
        patience = math.inf if any(c.command for c in cells.values()) else _ORDER_PATIENCE_SECONDS
        with self._leaving_together():
            while True:
                turn = self._next_turn()
                order = from_json(_Order, _await(turn / "order", patience))
                if not order.cell:
                    return
                outcome = self._take_part(turn, cells[order.cell], order.repeat)
                write_whole(turn / f"{self._node}.outcome", to_json(outcome))

    @contextlib.contextmanager
    def _leaving_together(self) -> Iterator[None]:
        """srun kills every node as soon as one exits, though its program may still be saving."""
        try:
            yield
        except Interrupted:
            while any(path.suffix == _RUNNING for path in self._folder.iterdir()):
                time.sleep(_POLL_SECONDS)
            raise

    def _next_turn(self) -> Path:
        turn = self._folder / str(next(self._turns))
        turn.mkdir(parents=True, exist_ok=True)
        return turn

    def _patience(self, cell: CellSpec) -> float:
        return self._timeout or default_timeout(cell)

    def _take_part(self, turn: Path, cell: CellSpec, repeat: int) -> RepeatOutcome:
        agree = functools.partial(agree_on_start, turn, self._node, self._nodes)
        patience = 2 * default_timeout(cell) if cell.command else 2 * self._patience(cell)
        running = self._folder / f"{self._node}{_RUNNING}"
        try:
            if cell.command:
                running.touch()
            outcome = self._run(cell, repeat, Meeting(turn, self._node, lambda: agree(patience)))
        except Interrupted:
            (turn / "failed").touch()  # the others may have had no signal
            raise
        finally:
            running.unlink(missing_ok=True)
        if outcome.status != "ok":
            (turn / "failed").touch()
            with contextlib.suppress(TimeoutError):
                agree(0)  # the others may be waiting for this node to be ready
        return outcome

    def _run(self, cell: CellSpec, repeat: int, meeting: Meeting | None) -> RepeatOutcome:
        if (problem := enter_working_folder(self._study)) and needs_working_folder(cell):
            return RepeatOutcome("failed", problem)
        folder = self._study.repeat_folder(cell, repeat)
        if cell.command:
            return run_command(cell, repeat, self._machine, folder, self._timeout, meeting)
        return run_repeat(
            cell,
            repeat,
            self._machine,
            node=self._node,
            timeout=self._timeout,
            agree_start=meeting.agree_start if meeting else None,
            folder=folder,
        )


def _await(path: Path, patience: float) -> str:
    deadline = time.monotonic() + patience
    while path not in path.parent.iterdir():  # a listing refreshes NFS's cache
        if time.monotonic() > deadline:
            raise UsageError(f"another node of the job was silent for {patience:g} s")
        time.sleep(_POLL_SECONDS)
    return path.read_text()

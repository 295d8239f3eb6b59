"""One repeat of one cell on this node: what the ranks of an env and of a program have in common."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from envscale.launcher.placement import PlacementError, RankPlacement, plan_ranks
from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.binding import bind
from envscale.launcher.run.keeper import SIGNAL_LAG_SECONDS
from envscale.launcher.run.processes import GRACE_SECONDS, ProcessSet
from envscale.launcher.run.rank import Rank, RankError
from envscale.launcher.topology import Topology
from envscale.launcher.wording import say
from envscale.study.folder import log_path, log_tail
from envscale.study.result import CellResult
from envscale.study.spec import CellSpec, share_out


@dataclass(frozen=True)
class Node:
    """Where repeats run."""

    machine: Topology
    folder_of: Callable[[CellSpec, int], Path]  # for a repeat's logs and outputs
    timeout: float | None = None  # the study's
    notify: Callable[[str], None] = say  # tells the user of a fallback or the like
    barrier: Barrier = Barrier()  # noqa: RUF009 (it is frozen)
    grace: float = GRACE_SECONDS  # for a program to save
    check_time_to_save: Callable[[float], None] = lambda _: None  # the job's
    requeues: int = 0  # of the job so far
    sources_of: Callable[[CellSpec], str] = lambda _: ""  # their digest, as its repeat begins


class Repeat:
    """Its ranks end with the `with` block. The calls that need them raise RankError."""

    def __init__(self, cell: CellSpec, number: int, node: Node) -> None:
        self.cell, self.number, self.node = cell, number, node
        self.folder = node.folder_of(cell, number)
        self.placements: Sequence[RankPlacement] = ()
        self.ranks: list[Rank] = []
        self.processes = ProcessSet()

    def place(self) -> None:
        try:
            self.placements = plan_ranks(self.cell, self.node.machine)
        except PlacementError as error:
            raise RankError(str(error)) from None

    def make_ranks(self) -> int:
        """Give each placement its binding and its share. Returns the ranks on all nodes."""
        bindings = [bind(placement) for placement in self.placements]
        barrier = self.node.barrier
        counts = barrier.gather("ranks", int, len(bindings))
        planned = [binding.planned for binding in bindings]
        for spec in share_out(self.cell, planned, self.number, barrier.node):
            number = sum(counts[: barrier.node]) + spec.rank
            log = log_path(self.folder, number)
            self.ranks.append(Rank(spec, bindings[spec.rank], number, log))
            for note in spec.placement.notes:
                self.node.notify(note)
        return sum(counts)

    def failed(self, error: RankError) -> CellResult:
        """End the ranks that are left."""
        self.node.barrier.fail()
        time.sleep(SIGNAL_LAG_SECONDS)  # the rank may have died of a signal to the whole job
        self.processes.close()
        output = log_tail(error.log) if error.log else ""
        log = "\n".join(filter(None, (output, error.traceback)))
        return CellResult(
            self.cell, error.status, error.reason, log=log, exit_status=error.exit_status
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

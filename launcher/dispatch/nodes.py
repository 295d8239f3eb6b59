"""The nodes of one job. The first chooses each repeat; all run it and learn how it went."""

import dataclasses
import itertools
import os
import shutil
import signal
from collections.abc import Collection, Sequence

from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.run.repeat import Node
from envscale.launcher.run.sets import run_set
from envscale.study.folder import Study
from envscale.study.result import CellResult
from envscale.study.spec import CellSpec


class JobNodes:
    def __init__(self, study: Study, node: Node) -> None:
        """The folder of the node's barrier is new for each attempt at the job."""
        self._study, self._node = study, node
        self._count = itertools.count()

    def lead(
        self, repeats: Sequence[tuple[CellSpec, int]], untried: Collection[str] = ()
    ) -> list[CellResult]:
        """As `run_set`. A set on several nodes has one cell, which is ok only if it is on all."""
        if self._node.barrier.nodes == 1:
            return self._run(repeats, self._node, untried)
        [(cell, number)] = repeats
        barrier, _ = self._agree(f"{cell.id}/{number}")
        return [self._run_with_others(cell, number, barrier)]

    def finish(self) -> None:
        """Tell the others that no repeat follows."""
        self._agree("")

    def follow(self) -> None:
        cells = {cell.id: cell for cell in self._study.cells}
        while True:
            barrier, order = self._agree("")
            if not order:
                return
            cell_id, number = order.split("/")
            self._run_with_others(cells[cell_id], int(number), barrier)

    def _agree(self, order: str) -> tuple[Barrier, str]:
        """The next repeat's barrier, and the first node's order for it."""
        count, root = next(self._count), self._node.barrier
        barrier = dataclasses.replace(root, folder=root.folder / str(count))
        order = barrier.gather("order", str, order, despite_failure=True)[0]
        if root.node == 0:  # every node has now left the one before
            shutil.rmtree(root.folder / str(count - 1), ignore_errors=True)
        return barrier, order

    def _run_with_others(self, cell: CellSpec, number: int, barrier: Barrier) -> CellResult:
        """Each node gives its result, or none if it was interrupted."""

        def gather(own: tuple[CellResult, ...]) -> list[CellResult]:
            given = barrier.gather("result", tuple[CellResult, ...], own, despite_failure=True)
            return [result for each in given for result in each]

        try:
            [own] = self._run([(cell, number)], dataclasses.replace(self._node, barrier=barrier))
            if own.status != "ok":
                barrier.fail()
            results = gather((own,))
        except Interrupted:
            barrier.fail()  # the others may have had no signal
            if cell.command:  # the job ends with its first node, and another may still be saving
                gather(())
            raise
        if len(results) < barrier.nodes:
            raise Interrupted(signal.SIGTERM)
        if failures := [result for result in results if result.status != "ok"]:
            return max(failures, key=lambda result: bool(result.reason))  # not one that gave up
        samples = tuple(sample for result in results for sample in result.samples)
        return dataclasses.replace(own, samples=samples)

    def _run(
        self, repeats: Sequence[tuple[CellSpec, int]], node: Node, untried: Collection[str] = ()
    ) -> list[CellResult]:
        """A stock env needs no working folder, as in a study copied from another machine."""
        problem = enter_working_folder(self._study)
        results = {
            cell.id: CellResult(cell, "failed", problem)
            for cell, _ in repeats
            if problem and (cell.command or ":" in cell.env.id)
        }
        if runnable := [(cell, number) for cell, number in repeats if cell.id not in results]:
            results |= {each.spec.id: each for each in run_set(runnable, node, untried)}
        return [results[cell.id] for cell, _ in repeats]


def enter_working_folder(study: Study) -> str:
    """Go where the study was made, for its relative paths and modules. Returns why that fails.

    The study's own folder then stands in, where no file can be mistaken for one of the user's.
    """
    try:
        os.chdir(study.origin.directory)
    except OSError as error:
        os.chdir(study.folder)
        return (
            f"cannot enter its working folder {study.origin.directory}: {error.strerror}; "
            "bring that back, or put a symbolic link there, and resume"
        )
    return ""

"""The runs of programs on this node: one alone, or concurrent ones side by side."""

import contextlib
import time
from collections.abc import Callable, Sequence

from envscale.launcher.placement import PlacementError, RankPlacement, plan_ranks
from envscale.launcher.run.processes import Interrupted, allow_most_files
from envscale.launcher.run.program import TICK_SECONDS, ProgramRepeat
from envscale.launcher.run.rank import RankError
from envscale.launcher.run.repeat import Node
from envscale.launcher.sharing import Demand, place_beside
from envscale.study.result import CellResult
from envscale.study.spec import CellSpec

_SILENT_SECONDS = 2.0  # enough for a program with nothing to save


class Programs:
    """Each run starts as soon as there are cores for it, and after its cell's earlier runs."""

    def __init__(
        self,
        repeats: Sequence[tuple[CellSpec, int]],
        node: Node,
        end: Callable[[CellResult], None],
        may_begin: Callable[[CellSpec], bool] = lambda _: True,
    ) -> None:
        """`may_begin` is asked just before a run starts, and may fail it with a RankError."""
        self._waiting = [(cell, number, Demand.of(cell)) for cell, number in repeats]
        self._node, self._end, self._may_begin = node, end, may_begin
        self._live: list[ProgramRepeat] = []

    def run(self) -> None:
        """Until no run is left that may begin. However this ends, no process is left."""
        allow_most_files()
        try:
            self._fill()
            while self._live:
                time.sleep(TICK_SECONDS)
                if self._poll():
                    self._fill()
        except Interrupted as stop:
            self._let_save(stop.kill_wait, str(stop))
            raise
        except OSError:  # such as a full disk under one result; they may write to another
            self._let_save(self._node.grace, "its job failed")
            raise
        finally:
            self._close()

    def _fill(self) -> None:
        """A run that has to wait does not hold up a smaller one."""
        too_wide: set[Demand] = set()
        busy = {each.cell.id for each in self._live}
        for entry in list(self._waiting):
            cell, number, demand = entry
            if cell.id in busy or demand in too_wide:
                continue
            try:
                if not (placements := self._place(cell, demand)):
                    too_wide.add(demand)
                    continue
                busy.add(cell.id)
                if self._may_begin(cell):
                    self._waiting.remove(entry)
                    self._live.append(ProgramRepeat(cell, number, self._node, placements))
                    self._live[-1].start()
            except (PlacementError, RankError) as error:
                busy.add(cell.id)
                self._settle(CellResult(cell, "failed", str(error)))

    def _place(self, cell: CellSpec, demand: Demand) -> Sequence[RankPlacement]:
        others = [rank for each in self._live for rank in each.placements]
        if cell.concurrent:
            return place_beside(self._node.machine, demand, others)
        return () if others else plan_ranks(cell, self._node.machine)

    def _poll(self) -> bool:
        """Whether any has ended."""
        count = len(self._live)
        for each in list(self._live):
            if result := each.poll(count):
                with each:
                    self._live.remove(each)
                self._settle(result)
        return len(self._live) < count

    def _settle(self, result: CellResult) -> None:
        if result.status != "ok":
            self._waiting = [each for each in self._waiting if each[0].id != result.spec.id]
        self._end(result)

    def _let_save(self, seconds: float, why: str) -> None:
        """All get their SIGTERM at once, and the same time. None is done, even with status 0."""
        began = time.monotonic()

        def end_within(seconds: float) -> bool:
            while [each for each in self._live if each.is_saving()]:
                if time.monotonic() - began >= seconds:
                    return False
                time.sleep(TICK_SECONDS)
            return True

        for each in self._live:
            each.ending = why
        if not end_within(min(seconds, _SILENT_SECONDS)):
            with contextlib.suppress(OSError):  # the terminal may be gone
                self._node.notify("waiting for the program to save; Ctrl-C kills it")
            end_within(seconds)

    def _close(self) -> None:
        """A second Ctrl-C, while one is closed, leaves none of the others behind."""
        with contextlib.ExitStack() as stack:
            for each in self._live:
                stack.enter_context(each)

"""One job's cells, repeat by repeat. Locally and under Slurm, this is what submitit runs."""

import collections
import contextlib
import os
import signal
import socket
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from envscale.errors import UsageError
from envscale.launcher.dispatch import outcomes
from envscale.launcher.dispatch.crew import Crew
from envscale.launcher.dispatch.runs import Event, RunFolder, run_folders, stored_profile
from envscale.launcher.dispatch.scheduler import Allocation, OutOfTimeError, scheduler_of
from envscale.launcher.hardware import check_fit
from envscale.launcher.planning.estimates import comparisons, repeat_seconds
from envscale.launcher.processes import INTERRUPTIONS, Interrupted, handling
from envscale.launcher.repeat import RepeatOutcome
from envscale.launcher.topology import detect, to_xml
from envscale.study.folder import Study, read_study
from envscale.study.result import CellResult, Provenance
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec

_Variables = dict[str, str | None]

# No result of a comparison is final before its last round, so keep that from being far off.
_LONGEST_COMPARISON_SECONDS = 1800


def work(folder: str, number: int, job: int, environment: _Variables | None = None) -> None:
    """`environment` holds the variables that submitit changed, as the user had them."""
    for name, value in (environment or {}).items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    study = read_study(Path(folder))
    run_folder = RunFolder(study.folder, number)
    run = run_folder.load()
    allocation = Allocation()
    try:
        with _interruptible_once():
            allocation = scheduler_of(study).allocation(run_folder, run, run.jobs[job])
            _Worker(study, run_folder, job, allocation).work()
    except (Interrupted, OutOfTimeError, UsageError, OSError) as stop:
        run_folder.note(job, Event("stop", text=str(stop)))
        allocation.stopped(stop)
        raise SystemExit(str(stop)) from None


@contextlib.contextmanager
def _interruptible_once() -> Iterator[None]:
    """The first signal ends the work. Later ones must not cut the clearing up short."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise Interrupted(number)

    with handling(INTERRUPTIONS, interrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, INTERRUPTIONS)  # see dispatch.local
        yield


class _Worker:
    def __init__(
        self, study: Study, run_folder: RunFolder, job: int, allocation: Allocation
    ) -> None:
        self._study = study
        self._run_folder = run_folder
        self._job = job
        self._allocation = allocation
        self._run = run_folder.load()
        self._machine = detect()
        self._settled = 0
        self._notices: set[str] = set()
        earlier = (each.load() for each in run_folders(study) if each.number < self._run.number)
        self._tries = collections.Counter(c for run in earlier for j in run.jobs for c in j.cells)
        node, nodes, restarts = allocation.node, allocation.nodes, allocation.restarts
        meeting_place = run_folder.path / f"job-{job}-nodes" / str(restarts)
        timeout = study.origin.config.get("timeout")
        self._crew = Crew(meeting_place, node, nodes, self._machine, timeout)

    def work(self) -> None:
        planned = {cell.id: cell for cell in self._study.cells}
        check_fit(stored_profile(self._study), self._machine)
        with contextlib.suppress(FileNotFoundError):
            os.chdir(self._study.origin.directory)
        if self._allocation.node > 0:
            self._crew.follow(planned)
            return
        self._note("begin")
        self._notice(f"{self._machine.summary()} (read from {self._machine.source})")
        ids = self._run.jobs[self._job].cells
        cells = [planned[each] for each in ids if not self._study.result_path(each).exists()]
        cells = outcomes.settle_unavailable(self._study, cells)
        for comparison in comparisons(cells, _LONGEST_COMPARISON_SECONDS):
            self._interleave(comparison)
        self._crew.dismiss()

    def _interleave(self, cells: Sequence[CellSpec]) -> None:
        """A repeat of each cell in turn, so that a drift in the machine's speed hits all alike."""
        turns = collections.deque((c, outcomes.saved_repeats(self._study, c)) for c in cells)
        inherited = {cell.id for cell, repeats in turns if repeats}
        self._settled += sum(len(repeats) for _, repeats in turns)
        while turns:
            cell, repeats = turns.popleft()
            outcome = RepeatOutcome("ok")
            if missing := set(range(cell.repeats)) - repeats.keys():
                outcome = self._measure(cell, min(missing))
                if outcome.status == "ok":
                    if cell.id in inherited:
                        inherited.remove(cell.id)
                        self._drop_unlike(repeats, outcome.samples)
                    repeats[min(missing)] = outcome.samples
                    self._settled += 1
            if outcome.status == "ok" and len(repeats) < cell.repeats:
                turns.append((cell, repeats))
            else:
                self._finish(cell, repeats, outcome)

    def _measure(self, cell: CellSpec, repeat: int) -> RepeatOutcome:
        self._allocation.check_time_for(repeat_seconds(cell))
        self._note("repeat", cell.id, str(repeat))
        outcome = self._crew.lead(cell, repeat)
        for notice in outcome.notices:
            self._notice(notice)
        if outcome.status == "ok":
            outcomes.save_repeat(self._study, cell, repeat, outcome.samples)
        return outcome

    def _drop_unlike(self, repeats: outcomes.Repeats, fresh: Sequence[RankSample]) -> None:
        """An earlier attempt's repeats count only if they ran on the same kind of set-up."""

        def set_up(samples: Sequence[RankSample]) -> list[Any]:
            return [(each.cpu_model, each.versions, each.planned.workers) for each in samples]

        for repeat in [n for n, samples in repeats.items() if set_up(samples) != set_up(fresh)]:
            del repeats[repeat]
            self._settled -= 1
            self._notice("earlier repeats ran on another CPU or other versions, and run again")

    def _finish(self, cell: CellSpec, repeats: outcomes.Repeats, last: RepeatOutcome) -> None:
        provenance = Provenance(
            study=self._study.folder.name,
            host=socket.gethostname(),
            finished_at=time.time(),
            machine=self._machine.summary(),
            topology_source=self._machine.source,
            attempt=self._tries[cell.id] + self._allocation.restarts,
            slurm=self._allocation.provenance(),
        )
        samples = tuple(sample for _, ranks in sorted(repeats.items()) for sample in ranks)
        config = outcomes.resolved_config(self._study, cell, self._allocation.request)
        topology = to_xml(self._machine)
        result = CellResult(
            cell, last.status, last.reason, samples, config, topology, last.log, provenance
        )
        outcomes.commit(self._study, result)
        self._settled += cell.repeats - len(repeats)
        if last.status == "ok":
            rate = statistics.median(result.summary().frames_per_second)
            self._note("cell", cell.id, f"{rate:,.0f} frames/s")
        else:
            self._note("cell", cell.id, f"{last.status}: {last.reason}")

    def _notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            self._note("notice", text=text)

    def _note(self, kind: Any, cell: str = "", text: str = "") -> None:
        self._run_folder.note(self._job, Event(kind, cell, text, self._settled))

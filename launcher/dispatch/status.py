"""How far a study is. Result files are the truth; the scheduler only explains their absence."""

import collections
import dataclasses
import functools
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from envscale.jobs.program.command import continues
from envscale.launcher.dispatch.runs import Event, Job, Run, RunFolder, run_folders
from envscale.launcher.dispatch.scheduler import JobState, Scheduler
from envscale.launcher.grouping import estimated_seconds, repeat_seconds
from envscale.study.attempts import Attempts
from envscale.study.folder import Study
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec
from envscale.system.files import disk_fault

State = Literal["done", "running", "queued", "failed", "missing", "unavailable", "unknown"]


@dataclass(frozen=True)
class CellStatus:
    cell: CellSpec
    state: State
    reason: str = ""
    job: str = ""  # the scheduler's id of its latest job
    repeats: int = 0  # that are done
    attempts: int = 0  # at the run of a program that is not done, as far as they count
    seconds: float = 0.0  # of those attempts


@dataclass(frozen=True)
class JobStatus:
    scheduler: Scheduler
    folder: RunFolder
    run: Run
    number: int
    state: JobState

    @property
    def job(self) -> Job:
        return self.run.jobs[self.number]

    @functools.cached_property
    def _events(self) -> list[Event]:
        return self.folder.events(self.number)

    @functools.cached_property
    def attempt(self) -> list[Event]:
        """The events since it last began."""
        begins = [at for at, event in enumerate(self._events) if event.kind == "begin"]
        return self._events[max(begins, default=0) :]

    @functools.cached_property
    def _finished(self) -> set[str]:
        return {event.cell for event in self._events if event.kind == "cell"}

    @functools.cached_property
    def _why_ended(self) -> str:
        stops = (event.text for event in self.attempt if event.kind == "stop")
        own_reason = next(stops, "") or disk_fault(self.folder.path)  # then it could not say so
        return self.folder.stop_reason() or self.scheduler.why_ended(
            self.folder, self.job, self.state, own_reason
        )

    def account_for(self, cell: CellSpec) -> tuple[State, str]:
        """The state of one of its cells that has no result, and the reason."""
        if self.state.phase == "ended":
            was_removed = cell.id in self._finished
            return "missing", "its result was removed" if was_removed else self._why_ended
        if self.state.phase == "running":
            latest = next((e for e in reversed(self.attempt) if e.kind == "repeat"), None)
            is_running = latest and cell.id in (latest.cell, *latest.beside)
            return "running" if is_running else "queued", ""
        return "unknown" if self.state.phase == "unknown" else "queued", self.state.reason


@dataclass(frozen=True)
class StudyStatus:
    cells: tuple[CellStatus, ...]
    jobs: tuple[JobStatus, ...]
    runs: tuple[Run, ...]

    @property
    def counts(self) -> dict[State, int]:
        found = collections.Counter(each.state for each in self.cells)
        return {state: found[state] for state in get_args(State)}

    @property
    def is_active(self) -> bool:
        return any(each.state.is_alive for each in self.jobs)

    @property
    def exit_status(self) -> int:
        return int(any(each.state in ("failed", "missing", "unknown") for each in self.cells))

    @functools.cached_property
    def _open(self) -> dict[str, CellStatus]:
        return {each.cell.id: each for each in self.cells if each.state in ("running", "queued")}

    def seconds_of_work(self, job: JobStatus) -> float | None:
        """What a live job still needs: at its pace so far, or else as the plan estimates.

        None until something tells how long a program runs.
        """
        cells = [self._open[each] for each in job.job.cells if each in self._open]
        due = [(each.cell, max(0, each.cell.repeats - each.repeats)) for each in cells]
        events = [event for event in job.attempt if event.cell and event.at]
        if job.state.phase != "running" or not events:
            events = [Event("begin", at=time.time())]
        first, last = events[0], events[-1]
        ahead = {each.cell.id: each.seconds for each in cells if continues(each.cell)}
        if ahead or any(cell.concurrent for cell, _ in due):
            return _seconds_by_duration(due, events, ahead)
        if any(cell.max_time for cell, _ in due):
            ends_at = first.at + estimated_seconds(cell for cell, _ in due)
        elif last.repeats > first.repeats:
            pace = (last.at - first.at) / (last.repeats - first.repeats)
            ends_at = last.at + pace * sum(count for _, count in due)
        elif all(cell.duration for cell, _ in due):
            ends_at = last.at + sum(count * repeat_seconds(cell) for cell, count in due)
        else:
            return None
        return max(0.0, ends_at - time.time())


def _seconds_by_duration(
    due: list[tuple[CellSpec, int]], events: list[Event], ahead: dict[str, float]
) -> float | None:
    """As many are taken to run at once as have so far, each for its `duration`.

    `ahead` has the seconds so far of the runs that continue.
    """
    starts = [event for event in events if event.kind == "repeat"]
    if not all(cell.duration and (starts or not cell.concurrent) for cell, _ in due):
        return None
    starts = starts or events  # a job that waits runs no cell, and has one place
    began_at = {event.cell: event.at for event in starts}
    running = (starts[-1].cell, *starts[-1].beside)
    ends = [0.0] * max(1 + len(event.beside) for event in starts)  # of the work in each place
    for cell, count in sorted(due, key=lambda each: each[0].id not in running):
        spent = time.time() - began_at[cell.id] if cell.id in running else 0.0
        spent = ahead.get(cell.id, spent)
        ends[ends.index(min(ends))] += count * repeat_seconds(cell) - min(spent, cell.duration)
    return max(ends)


def find_jobs(study: Study, scheduler: Scheduler, with_history: bool = True) -> list[JobStatus]:
    """Every job of every run, oldest first."""
    runs = [(folder, folder.load()) for folder in run_folders(study)]
    # Read in this order, a job that moves from the launcher to the queue is seen at least once.
    dispatching = {run.number for folder, run in runs if folder.is_dispatching(run.launcher)}
    states = scheduler.states([run for _, run in runs], with_history)
    jobs = []
    for folder, run in runs:
        for number, job in enumerate(run.jobs):
            state = states[job]
            if run.number in dispatching and not (state.listed or job.slurm_id):
                state = scheduler.while_dispatching
            jobs.append(JobStatus(scheduler, folder, run, number, state))
    return jobs


def study_status(study: Study, scheduler: Scheduler) -> StudyStatus:
    jobs = find_jobs(study, scheduler)  # before the results, or a job that just ended seems lost
    runs = tuple(folder.load() for folder in run_folders(study))
    settled = {each.cell.id: each for each in with_results(study, study.cells)}
    latest = {cell: job for job in jobs for cell in job.job.cells}
    saved = collections.Counter(p.name.split(".")[0] for p in study.folder.glob("repeats/*.json"))

    def status_of(cell: CellSpec) -> CellStatus:
        job = latest.get(cell.id)
        job_id = job.job.slurm_id if job else ""
        if found := settled.get(cell.id):
            return dataclasses.replace(found, job=job_id)
        if job is None:
            return CellStatus(cell, "missing", "it was never started, or its result was removed")
        return CellStatus(cell, *job.account_for(cell), job_id, saved[cell.id])

    begun = {path.name for path in study.folder.glob("cells/*")}
    cells = (
        _with_attempts(study, c) if c.cell.id in begun else c for c in map(status_of, study.cells)
    )
    return StudyStatus(tuple(cells), tuple(jobs), runs)


def _with_attempts(study: Study, status: CellStatus) -> CellStatus:
    attempts = Attempts(study.repeat_folder(status.cell, status.repeats))
    if status.state == "done" or not (status.cell.command and attempts.folder.exists()):
        return status
    times = [each.seconds for each in attempts.records()]
    return dataclasses.replace(status, attempts=len(times), seconds=sum(times))


def with_results(study: Study, cells: Iterable[CellSpec]) -> Iterator[CellStatus]:
    present = set(study.results_folder.glob("*.h5"))
    for cell in cells:
        if (path := study.result_path(cell.id)) in present:
            try:
                summary = read_summary(path)
            except ResultError as error:
                yield CellStatus(cell, "failed", str(error))
            else:
                state: State = "done" if summary.status == "ok" else summary.status
                yield CellStatus(cell, state, summary.reason, repeats=len(summary.steps_per_second))

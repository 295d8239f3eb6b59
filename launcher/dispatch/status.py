"""How far a study is. Result files are the truth; the scheduler only explains their absence."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from envscale.launcher.dispatch.runs import Event, Job, Run, RunFolder, run_folders
from envscale.launcher.dispatch.scheduler import JobState, scheduler_of
from envscale.study.folder import Study
from envscale.study.resultfile import ResultError, read_summary
from envscale.study.spec import CellSpec
from envscale.system.files import disk_fault

State = Literal["done", "unavailable", "failed", "running", "queued", "missing", "unknown"]
STATES: tuple[State, ...] = (
    "done",
    "running",
    "queued",
    "failed",
    "missing",
    "unavailable",
    "unknown",
)


@dataclass(frozen=True)
class CellStatus:
    cell: CellSpec
    state: State
    reason: str = ""
    job: str = ""  # the Slurm id of its latest job
    repeats: int = 0  # that are done


@dataclass(frozen=True)
class JobStatus:
    folder: RunFolder
    run: Run
    number: int
    state: JobState

    @property
    def job(self) -> Job:
        return self.run.jobs[self.number]


@dataclass(frozen=True)
class StudyStatus:
    cells: tuple[CellStatus, ...]
    jobs: tuple[JobStatus, ...]
    runs: tuple[Run, ...]

    @property
    def counts(self) -> dict[State, int]:
        found = collections.Counter(each.state for each in self.cells)
        return {state: found[state] for state in STATES}

    @property
    def is_active(self) -> bool:
        return any(each.state.is_alive for each in self.jobs)

    @property
    def exit_status(self) -> int:
        return int(any(each.state in ("failed", "missing", "unknown") for each in self.cells))


def find_jobs(study: Study, with_history: bool = True) -> list[JobStatus]:
    """Every job of every run, oldest first."""
    runs = [(folder, folder.load()) for folder in run_folders(study)]
    # Read in this order, a job that moves from the launcher to the queue is seen at least once.
    dispatching = {run.number for folder, run in runs if folder.is_dispatching(run.launcher)}
    states = scheduler_of(study).states([run for _, run in runs], with_history)

    def state_of(run: Run, job: Job) -> JobState:
        state = states[job]
        if not (state.listed or job.slurm_id) and run.number in dispatching:
            return JobState("waiting", "being submitted") if run.slurm else JobState("running")
        return state

    return [
        JobStatus(folder, run, number, state_of(run, job))
        for folder, run in runs
        for number, job in enumerate(run.jobs)
    ]


def study_status(study: Study) -> StudyStatus:
    jobs = find_jobs(study)  # before the results, or a job that just ended would seem lost
    runs = tuple(folder.load() for folder in run_folders(study))
    settled = {each.cell.id: each for each in with_results(study, study.cells)}
    latest = {cell: job for job in jobs for cell in job.job.cells}
    saved = collections.Counter(p.name.split(".")[0] for p in study.folder.glob("repeats/*.json"))
    journals: dict[tuple[int, int], _Journal] = {}

    def status_of(cell: CellSpec) -> CellStatus:
        job = latest.get(cell.id)
        slurm_id = job.job.slurm_id if job else ""
        if found := settled.get(cell.id):
            return dataclasses.replace(found, job=slurm_id)
        if job is None:
            return CellStatus(cell, "missing", "it was never started, or its result was removed")
        if (key := (job.run.number, job.number)) not in journals:
            journals[key] = _Journal(study, job)
        return CellStatus(cell, *journals[key].account_for(cell), slurm_id, saved[cell.id])

    return StudyStatus(tuple(map(status_of, study.cells)), tuple(jobs), runs)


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


class _Journal:
    """Why a job's cells have no result yet, from the events of its last attempt."""

    def __init__(self, study: Study, job: JobStatus) -> None:
        events, _ = job.folder.events(job.number)
        begins = [at for at, event in enumerate(events) if event.kind == "begin"]
        self._events: list[Event] = events[max(begins, default=0) :]
        self._finished = {event.cell for event in events if event.kind == "cell"}
        self._current = next(({e.cell, *e.beside} for e in reversed(self._events) if e.cell), set())
        self._job = job
        self._ending = self._why_ended(study) if job.state.phase == "ended" else ""

    def account_for(self, cell: CellSpec) -> tuple[State, str]:
        state = self._job.state
        if state.phase == "ended":
            removed = cell.id in self._finished
            return "missing", "its result was removed" if removed else self._ending
        if state.phase == "running":
            return "running" if cell.id in self._current else "queued", ""
        return "unknown" if state.phase == "unknown" else "queued", state.reason

    def _why_ended(self, study: Study) -> str:
        folder, job, state = self._job.folder, self._job.job, self._job.state
        if reason := folder.stop_reason():
            return reason
        if self._job.run.slurm and not (job.slurm_id or state.listed or self._events):
            return "it was never submitted"
        if reason := state.reason or scheduler_of(study).why_ended(folder, job):
            return reason
        if stops := [event.text for event in self._events if event.kind == "stop"]:
            return stops[0]
        if fault := disk_fault(study.folder):  # then the job could not say so
            return fault
        if (log := folder.log_of(job)) is None:
            hint = "; can the nodes see the study's folder?" if state.listed else ""
            return f"the job ended before it started{hint}"
        lines = reversed(folder.log_tail(job).splitlines())  # srun only adds that the task ended
        last_line = next((line for line in lines if line and not line.startswith("srun: ")), "")
        return f"the job ended early ({last_line[:200]}); see {log}"

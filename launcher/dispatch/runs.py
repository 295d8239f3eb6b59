"""The record of each run of a study: the first, and every `resume` or `extend`."""

import contextlib
import dataclasses
import os
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from envscale.errors import UsageError
from envscale.launcher.hardware import HardwareProfile
from envscale.study.folder import Study, read_versioned, write_masked
from envscale.study.records import from_data, from_json, to_json
from envscale.system.files import WriteError, draft_beside, write_whole, writing
from envscale.system.proc import PROC, read_task, user_name

_FORMAT = "envscale-run"
_FORMAT_VERSION = 1
_HEARTBEAT_SECONDS = 60


@dataclass(frozen=True)
class Launcher:
    """The process that dispatches a run."""

    host: str
    pid: int
    birth: str  # tells it from a later process with its pid

    @classmethod
    def this_process(cls) -> "Launcher":
        return cls(socket.gethostname(), os.getpid(), _birth(os.getpid()))


def _birth(pid: int) -> str:
    task = read_task(PROC / str(pid))
    return task.birth if task and not task.is_zombie else ""


@dataclass(frozen=True)
class Job:
    """Cells that one worker runs."""

    cells: tuple[str, ...]
    array: str = ""  # the name of its job array
    index: int = 0  # in that array
    slurm_id: str = ""  # empty until the scheduler has accepted it


@dataclass(frozen=True)
class Run:
    number: int
    launcher: Launcher
    jobs: tuple[Job, ...]
    slurm: dict[str, Any] | None = None  # what it asks for; None on the launcher's own machine
    requests: dict[str, dict[str, Any]] = field(default_factory=dict)  # of arrays that differ
    user: str = ""  # who sent its jobs
    cluster: str = ""  # the default one where they were sent, if any job went there


@dataclass(frozen=True)
class Event:
    """One line of a job's journal."""

    kind: Literal["begin", "repeat", "cell", "stop"]
    cell: str = ""
    text: str = ""
    repeats: int = 0  # how many of the job's are settled
    beside: tuple[str, ...] = ()  # the cells that take turns with it, or run beside it
    at: float = 0.0  # Unix time


class RunFolder:
    """runs/N: the record, each job's journal, and the scheduler's scripts and logs."""

    def __init__(self, study_folder: Path, number: int) -> None:
        self.number = number
        self._study_folder = study_folder
        self.path = study_folder / "runs" / str(number)
        self.logs = self.path / "logs"
        self._record = self.path / "run.json"
        self._heartbeat = self.path / "dispatching"
        self._stop = self.path / "stop"

    @classmethod
    def after(cls, study: Study, earlier: Sequence[Run]) -> Self:
        return cls(study.folder, 1 + max((run.number for run in earlier), default=0))

    @contextlib.contextmanager
    def dispatching(self, run: Run, secrets: Sequence[str] = ()) -> Iterator[None]:
        """Claim this number. Of two launchers that saw the same earlier runs, one is refused."""
        draft = draft_beside(self.path)
        try:
            draft.mkdir(parents=True)
            (draft / self._heartbeat.name).touch()
            write_masked(draft / self._record.name, _record_of(run), secrets)
            draft.rename(self.path)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if self.path.exists():
                raise UsageError("another envscale has just resumed this study") from None
            raise WriteError(error.errno, error.strerror, str(self.path)) from None
        try:
            yield
        finally:
            self._heartbeat.unlink(missing_ok=True)

    def save(self, run: Run, secrets: Sequence[str] = ()) -> None:
        write_masked(self._record, _record_of(run), secrets)

    def load(self) -> Run:
        content = read_versioned(self._record, _FORMAT, _FORMAT_VERSION)
        try:
            run = from_data(Run, content.get("run"))
        except ValueError as error:
            raise UsageError(f"{self._record} is damaged ({error})") from None
        return dataclasses.replace(run, user=run.user or user_name(self._record.stat().st_uid))

    def beat(self) -> None:
        self._heartbeat.touch()

    def is_dispatching(self, launcher: Launcher) -> bool:
        try:
            age = time.time() - self._heartbeat.stat().st_mtime
        except FileNotFoundError:
            return False
        if launcher.host == socket.gethostname():
            return _birth(launcher.pid) == launcher.birth
        return age < _HEARTBEAT_SECONDS

    def ask_to_stop(self, reason: str) -> None:
        if not self.stop_reason():
            write_whole(self._stop, reason)

    def stop_reason(self) -> str:
        try:
            return self._stop.read_text()
        except FileNotFoundError:
            return ""

    def note(self, job: int, event: Event) -> None:
        with writing(self._study_folder), self._journal(job).open("a", encoding="utf-8") as journal:
            journal.write(to_json(event) + "\n")

    def events(self, job: int) -> list[Event]:
        events = []
        with contextlib.suppress(FileNotFoundError):
            for line in self._journal(job).read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a node that fails may leave half a line
                    events.append(from_json(Event, line))
        return events

    def _journal(self, job: int) -> Path:
        return self.path / f"job-{job}.jsonl"

    def log_of(self, job: Job) -> Path:
        """What the first node of a scheduler's job printed, if it has started."""
        return self.logs / f"{job.slurm_id}_0_log.out"


def _record_of(run: Run) -> dict[str, object]:
    return {"format": _FORMAT, "format_version": _FORMAT_VERSION, "run": run}


def run_folders(study: Study) -> list[RunFolder]:
    numbers = (path.name for path in study.folder.glob("runs/[0-9]*"))
    return [RunFolder(study.folder, n) for n in sorted(int(n) for n in numbers if n.isdigit())]


def stored_profile(study: Study) -> HardwareProfile:
    return from_data(HardwareProfile, study.origin.config.get("hardware") or {})

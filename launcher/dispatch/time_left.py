"""How long a study's live jobs still need, from the pace that its jobs have kept so far."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from envscale.launcher.dispatch.runs import Event
from envscale.launcher.dispatch.status import CellStatus, JobStatus, StudyStatus
from envscale.launcher.grouping import estimated_seconds, repeat_seconds


@dataclass(frozen=True)
class TimeLeft:
    job: JobStatus
    seconds: float | None  # of work; None until something tells how long a program runs


def times_left(status: StudyStatus) -> list[TimeLeft]:
    if not status.is_active:
        return []
    attempts = [_last_attempt(job) for job in status.jobs]
    cells = {each.cell.id: each for each in status.cells if each.state in ("running", "queued")}
    usual = _pace(attempts)
    return [
        TimeLeft(job, _seconds_left(own, events if job.state.phase == "running" else [], usual))
        for job, events in zip(status.jobs, attempts, strict=True)
        if job.state.is_alive
        for own in [[cells[each] for each in job.job.cells if each in cells]]
    ]


def _last_attempt(job: JobStatus) -> list[Event]:
    events, _ = job.folder.events(job.number)
    begun = max((at for at, event in enumerate(events) if event.kind == "begin"), default=0)
    return [event for event in events[begun:] if event.kind in ("repeat", "cell") and event.at]


def _pace(attempts: Sequence[Sequence[Event]]) -> float | None:
    """Seconds for each repeat."""
    spans = [
        (each[0], each[-1]) for each in attempts if each and each[-1].repeats > each[0].repeats
    ]
    repeats = sum(last.repeats - first.repeats for first, last in spans)
    return sum(last.at - first.at for first, last in spans) / repeats if repeats else None


def _seconds_left(
    cells: Sequence[CellStatus], events: Sequence[Event], usual: float | None
) -> float | None:
    since = events[-1].at if events else time.time()
    due = [(each.cell, max(0, each.cell.repeats - each.repeats)) for each in cells]
    if any(cell.max_time for cell, _ in due):
        seconds, since = estimated_seconds(c for c, _ in due), events[0].at if events else since
    elif pace := _pace([events]) or usual:
        seconds = pace * sum(count for _, count in due)
    elif all(cell.duration for cell, _ in due):
        seconds = sum(count * repeat_seconds(cell) for cell, count in due)
    else:
        return None
    return max(0.0, seconds - (time.time() - since))

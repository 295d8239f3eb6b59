"""What became of jobs. squeue says whether they live; sacct, where there is one, only adds why."""

import contextlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from envscale.launcher.dispatch.runs import Job
from envscale.slurm.commands import SlurmError, ask

_ENDINGS = {
    "COMPLETED": "",
    "FAILED": "",
    "REVOKED": "",
    "CANCELLED": "cancelled",
    "TIMEOUT": "the job reached its time limit; resume with a longer slurm.time=",
    "DEADLINE": "the job missed its deadline",
    "OUT_OF_MEMORY": "the job ran out of memory; resume with a larger slurm.mem=",
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node failed to boot",
    "PREEMPTED": "the job was pre-empted",
}
# What Slurm writes in a job's log. After a few minutes, without accounting, nothing else is left.
_LAST_WORDS = {
    "OUT_OF_MEMORY": r"oom[-_]kill|(?i:exceeded (job |step )?memory limit)",
    "TIMEOUT": "DUE TO TIME LIMIT",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "PREEMPTED": "DUE TO PREEMPTION",
    "CANCELLED": r"CANCELLED AT \S+ \*\*\*",
}
_AT_ONCE = 500


@dataclass(frozen=True)
class JobState:
    name: str  # Slurm's word; empty once it has forgotten the job
    why_waiting: str = ""

    @property
    def is_alive(self) -> bool:
        return self.name != "" and self.name not in _ENDINGS


def _in_parts(items: Collection[str]) -> list[str]:
    listed = sorted(items)
    return [",".join(listed[at : at + _AT_ONCE]) for at in range(0, len(listed), _AT_ONCE)]


def job_states(jobs: Sequence[Job], with_history: bool = True) -> dict[Job, JobState]:
    """Raises SlurmError if the queue cannot be read, since the jobs may then still be alive."""
    listed = {}
    for names in _in_parts({job.array for job in jobs}):
        options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%T|%r")
        for line in ask("squeue", *options, f"--name={names}").splitlines():
            name, index, state, reason = line.split("|", 3)
            waiting = reason if state == "PENDING" and reason != "None" else ""
            listed[name, int(index) if index.isdigit() else 0] = JobState(state, waiting)
    states = {job: listed.get((job.array, job.index), JobState("")) for job in jobs}
    forgotten = [job for job, state in states.items() if job.slurm_id and not state.name]
    return states | (_from_accounting(forgotten) if with_history else {})


def _from_accounting(jobs: Sequence[Job]) -> dict[Job, JobState]:
    by_id = {(job.array, job.slurm_id): job for job in jobs}
    options = ("--noheader", "--allocations", "--parsable2", "--format=JobName,JobID,State")
    states = {}
    with contextlib.suppress(SlurmError):
        for ids in _in_parts({job.slurm_id.partition("_")[0] for job in jobs}):
            for line in ask("sacct", *options, f"--jobs={ids}").splitlines():
                name, slurm_id, state = line.rsplit("|", 2)
                state = state.partition(" ")[0]  # "CANCELLED by 1000"
                if (name, slurm_id) in by_id and state in _ENDINGS:
                    states[by_id[name, slurm_id]] = JobState(state)
    return states


def why_ended(state: JobState, log: Path | None) -> str:
    """Slurm's part in a job's end, if it had one."""
    if reason := _ENDINGS.get(state.name):
        return reason
    last_attempt = log_tail(log).rpartition("Starting with JobEnvironment")[2]
    found = (name for name, words in _LAST_WORDS.items() if re.search(words, last_attempt))
    return _ENDINGS[next(found, "FAILED")]


def log_tail(log: Path | None) -> str:
    if log is None:
        return ""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
        return file.read().decode(errors="replace")


def cancel_jobs(jobs: Sequence[Job]) -> None:
    for name in {job.array for job in jobs}:
        ask("scancel", f"--name={name}")

"""What became of jobs. squeue says whether they live; sacct, where there is one, only adds why."""

import contextlib
import re
from collections.abc import Collection, Sequence

from envscale.conf.units import slurm_seconds
from envscale.launcher.dispatch.runs import Job, Run
from envscale.launcher.dispatch.scheduler import JobState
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


def _state(word: str, reason: str = "None", time_left: str = "") -> JobState:
    if word in _ENDINGS:
        return JobState("ended", _ENDINGS[word], listed=True)
    if word == "RUNNING":
        return JobState("running", "", True, slurm_seconds(time_left))
    why = reason if word == "PENDING" and reason != "None" else word.lower()
    return JobState("ending" if word == "COMPLETING" else "waiting", why, listed=True)


def _in_parts(items: Collection[str]) -> list[str]:
    listed = sorted(items)
    return [",".join(listed[at : at + _AT_ONCE]) for at in range(0, len(listed), _AT_ONCE)]


def job_states(runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
    jobs = [job for run in runs for job in run.jobs]
    listed = {}
    for names in _in_parts({job.array for job in jobs}):
        options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%T|%r|%L")
        try:
            lines = ask("squeue", *options, f"--name={names}").splitlines()
        except SlurmError as error:
            return dict.fromkeys(jobs, JobState("unknown", f"cannot ask Slurm: {error}"))
        for line in lines:
            name, index, *state = line.split("|", 4)
            listed[name, int(index) if index.isdigit() else 0] = _state(*state)
    states = {job: listed.get((job.array, job.index), JobState("ended")) for job in jobs}
    forgotten = [job for job, state in states.items() if job.slurm_id and not state.listed]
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
                    states[by_id[name, slurm_id]] = _state(state)
    return states


def last_words(log: str) -> str:
    last_attempt = log.rpartition("Starting with JobEnvironment")[2]
    found = (name for name, words in _LAST_WORDS.items() if re.search(words, last_attempt))
    return _ENDINGS[next(found, "FAILED")]


def cancel_jobs(jobs: Sequence[tuple[Run, Job]]) -> None:
    for name in {job.array for _, job in jobs}:
        ask("scancel", f"--name={name}")

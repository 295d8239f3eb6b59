"""What became of jobs. squeue says whether they live; sacct, where there is one, only adds why."""

import collections
import contextlib
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from envscale.errors import UsageError
from envscale.launcher.dispatch.runs import Job, Run, RunFolder
from envscale.launcher.dispatch.scheduler import JobState, Scheduler
from envscale.slurm.commands import SlurmError, ask, cluster_settings, rows_of
from envscale.slurm.request import request_of
from envscale.slurm.site import nodes_out_of_service
from envscale.slurm.times import slurm_seconds
from envscale.study.folder import log_tail
from envscale.system.proc import user_name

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
    "TIMEOUT": "DUE TO TIME LIMIT",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "PREEMPTED": "DUE TO PREEMPTION",
    "OUT_OF_MEMORY": r"oom[-_]kill|(?i:exceeded (job |step )?memory limit)",
    "CANCELLED": r"CANCELLED AT \S+ (DUE to SIGNAL .* )?\*\*\*",  # the second part since 25.05
}
# Reasons for waiting that no other job's end will lift: anywhere, and in one partition.
_FOR_EVER = re.compile(r"^(InvalidQOS|DependencyNeverSatisfied)$")
_FOR_EVER_THERE = re.compile(
    r"Max\w*Per(Job|Node)(Limit)?$|^Partition(TimeLimit|NodeLimit|Config)$|^QOSMin"
    r"|^(BadConstraints|InvalidAccount|QOSNotAllowed)$"
)
_AT_ONCE = 500


class _Queue(NamedTuple):
    """Where some jobs were sent, and by whom."""

    user: str
    cluster: str | None  # for --clusters
    home: str  # without that, the name of the submitter's default cluster, if it was recorded


def _by_queue(jobs: Iterable[tuple[Run, Job]]) -> dict[_Queue, list[Job]]:
    queues = collections.defaultdict(list)
    for run, job in jobs:
        reachable = run.cluster if run.cluster == os.environ.get("SLURM_CLUSTERS") else None
        cluster = request_of(run, job).cluster or reachable
        queues[_Queue(run.user, cluster, "" if cluster else run.cluster)].append(job)
    return queues


class SlurmScheduler(Scheduler):
    while_dispatching = JobState("waiting", "being submitted")

    def states(self, runs: Sequence[Run], with_history: bool) -> dict[Job, JobState]:
        states: dict[Job, JobState] = {}
        for queue, jobs in _by_queue((run, job) for run in runs for job in run.jobs).items():
            try:
                states |= _states_in(queue, jobs, with_history)
            except SlurmError as error:
                states |= dict.fromkeys(jobs, JobState("unknown", f"cannot ask Slurm: {error}"))
        with contextlib.suppress(SlurmError):
            for run in runs:
                states |= _without_their_node(run, states)
        return states

    def why_ended(self, folder: RunFolder, job: Job, state: JobState, own_reason: str) -> str:
        log = folder.log_of(job)
        last_attempt = log_tail(log).rpartition("Starting with JobEnvironment")[2]
        logged = (name for name, words in _LAST_WORDS.items() if re.search(words, last_attempt))
        if reason := state.reason or _ENDINGS[next(logged, "FAILED")] or own_reason:
            return reason
        if not (job.slurm_id or state.listed):
            return "it was never submitted"
        if not log.exists():
            hint = "; can the nodes see the study's folder?" if state.listed else ""
            return f"the job ended before it started{hint}"
        lines = reversed(last_attempt.splitlines())  # srun only adds that the task ended
        last_line = next((line for line in lines if line and not line.startswith("srun: ")), "")
        return f"the job ended early ({last_line[:200]}); see {log}"

    def cancel(self, jobs: Sequence[tuple[Run, Job]]) -> None:
        queues = _by_queue(jobs)
        if others := {queue.user for queue in queues} - {user_name()}:
            raise UsageError(f"the study's jobs belong to {min(others)}, who can cancel them")
        for queue, sent in queues.items():
            for name in {job.array for job in sent}:
                ask("scancel", f"--user={queue.user}", f"--name={name}", cluster=queue.cluster)


def _states_in(queue: _Queue, jobs: Sequence[Job], with_history: bool) -> dict[Job, JobState]:
    by_place = {(job.array, job.index): job for job in jobs}
    options = ["--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%T|%r|%L|%P"]
    options.append(f"--user={queue.user}")  # or squeue fetches every job of the cluster
    states = {}
    for names in _in_parts({job.array for job in jobs}):
        answer = ask("squeue", *options, f"--name={names}", cluster=queue.cluster)
        for name, index, *state in rows_of(answer, 6):
            if job := by_place.get((name, int(index) if index.isdigit() else 0)):
                states[job] = _state(*state)
    if unlisted := [job for job in jobs if job not in states]:
        hidden = _why_hidden(queue)
        states |= dict.fromkeys(unlisted, JobState("unknown" if hidden else "ended", hidden))
        if with_history:
            states |= _from_accounting(queue, [job for job in unlisted if job.slurm_id])
    return states


def _without_their_node(run: Run, states: dict[Job, JobState]) -> dict[Job, JobState]:
    """Slurm holds a job for a named node however long that is down, and its reason may not say."""
    lost, stuck = {}, {}
    for job in (job for job in run.jobs if states[job].phase == "waiting"):
        if (slurm := request_of(run, job)).nodelist:
            if slurm.cluster not in lost:
                lost[slurm.cluster] = nodes_out_of_service(slurm)
            if slurm.nodelist in lost[slurm.cluster]:
                reason = f"{slurm.nodelist}, which is out of service; cancel, or wait for it"
                stuck[job] = JobState("stuck", reason, listed=True)
    return stuck


def _state(word: str, reason: str = "None", time_left: str = "", partitions: str = "") -> JobState:
    if word in _ENDINGS:
        return JobState("ended", _ENDINGS[word], listed=True)
    if word == "RUNNING":
        return JobState("running", "", True, slurm_seconds(time_left))
    # Of a job for any of several partitions, Slurm keeps only the reason of the last that it tried.
    is_hopeless = _FOR_EVER.search(reason) or (
        "," not in partitions and _FOR_EVER_THERE.search(reason)
    )
    if word == "PENDING" and is_hopeless:
        advice = "Slurm will never start it as it is; cancel, then resume with another request"
        return JobState("stuck", f"{reason}: {advice}", listed=True)
    why = reason if word == "PENDING" and reason != "None" else word.lower()
    return JobState("ending" if word == "COMPLETING" else "waiting", why, listed=True)


def _why_hidden(queue: _Queue) -> str:
    """Why a job that squeue does not list may live all the same."""
    if queue.home and queue.home != (here := cluster_settings(None).get("ClusterName")):
        return f"its job was sent to the cluster {queue.home}, and this is {here}; ask there"
    if queue.user != user_name():
        return f"its job belongs to {queue.user}, and Slurm does not show it to you"
    return ""


def _from_accounting(queue: _Queue, jobs: Sequence[Job]) -> dict[Job, JobState]:
    by_id = {(job.array, job.slurm_id): job for job in jobs}
    options = ("--noheader", "--allocations", "--parsable2", "--format=JobName,JobID,State")
    states = {}
    with contextlib.suppress(SlurmError):
        for ids in _in_parts({job.slurm_id.partition("_")[0] for job in jobs}):
            answer = ask("sacct", *options, f"--jobs={ids}", cluster=queue.cluster)
            for name, slurm_id, state in rows_of(answer, 3):
                word = state.partition(" ")[0]  # "CANCELLED by 1000"
                doubt = JobState("unknown", f"squeue does not show its job, but sacct says {word}")
                if job := by_id.get((name, slurm_id)):
                    states[job] = _state(word) if word in _ENDINGS else doubt
    return states


def _in_parts(items: Collection[str]) -> list[str]:
    listed = sorted(items)
    return [",".join(listed[at : at + _AT_ONCE]) for at in range(0, len(listed), _AT_ONCE)]

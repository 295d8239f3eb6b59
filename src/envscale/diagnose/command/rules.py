"""From a watched command's samples to its causes. Pure functions."""

import statistics
from collections.abc import Sequence

from envscale.diagnose import machine_rules
from envscale.diagnose.causes import MIN_USUAL_LOSS, ranked
from envscale.diagnose.command.timeline import Sample, Watched, mean_load
from envscale.diagnose.split import INFERENCE_ADVICE, LEARNER_ADVICE, ParallelSplit, split_causes
from envscale.study.sample import Cause
from envscale.system.text import counted

MIN_SAMPLES = 5
_USE_TIMER = "This is inferred from outside; `envscale.diagnose.Timer` in the loop measures it."
_TIMER_ADVICE = "Split the loop with `envscale.diagnose.Timer`."
_THREADS_PER_PROCESS = 1.5
_MORE_THAN_START_UP = 0.8  # every run has one process until its workers start
_SETTLED_BY_TIMER = ("learner_bound", "inference_bound", "mostly_idle")

# What was seen (of the process {who}), and the advice.
_MEANINGS = {
    "learner_bound": (
        f"{{who}} computed in long stretches while its workers slept. {_USE_TIMER}",
        LEARNER_ADVICE,
    ),
    "inference_bound": (
        f"{{who}} computed between short steps of its workers. {_USE_TIMER}",
        INFERENCE_ADVICE,
    ),
    "env_too_cheap": (
        "the processes woke each other thousands of times a second, with little work between.",
        f"{machine_rules.CHEAP_ADVICE}: `envscale.make(env, num_envs=256)`.",
    ),
    "stragglers": (
        "one worker, most often {who}, ran while the others waited.",
        "Run `envscale diagnose ENV` to tell slow steps from slow resets and locks. Take the envs "
        "that are ready first: `envscale.make(env, num_envs=64, batch_size=16)`.",
    ),
    "serial_lock": (
        "several workers ran, but only one at a time.",
        f"Check that the loop sends to every worker before it waits. {machine_rules.LOCK_ADVICE}",
    ),
    "single_process": (
        "{who} was the only process, and kept one core busy.",
        "If the envs take the time, use `envscale.make`; if you do already, raise `num_threads`. "
        f"{_TIMER_ADVICE}",
    ),
    "mostly_idle": (
        "almost no CPU was asked for: it waits for a GPU, a disk, a server or a `sleep`.",
        f"More CPUs cannot help. {_TIMER_ADVICE}",
    ),
}


def command_causes(run: Watched) -> list[Cause]:
    timed = split_causes(run.split) if run.split else []
    if len(run.samples) < MIN_SAMPLES:
        return timed
    ruled_out = [*_SETTLED_BY_TIMER] if run.split else []
    ruled_out += ["single_process"] if timed or isinstance(run.split, ParallelSplit) else []
    seen = [_seen(run, name) for name in _MEANINGS if name not in ruled_out]
    load = mean_load(run.samples)
    # A throttled thread does not count as waiting on every kernel, so there count the threads.
    wanted = statistics.fmean(
        max(1, sample.threads) if sample.load.throttled else _wanted(sample)
        for sample in run.samples
    )
    quota = machine_rules.cpu_quota(run.machine, load, wanted)
    usual_cpus = statistics.mode(len(sample.mask) or 1 for sample in run.samples)
    neighbours = machine_rules.busy_machine(run.machine, load, usual_cpus)
    crowded = [sample for sample in run.samples if _wanted(sample) > len(sample.mask) > 0]
    crowding = [_during(run.share(crowded), cause) for cause in _crowding(run, crowded) if cause]
    return ranked([*timed, *seen, quota, *crowding, neighbours])


def _seen(run: Watched, name: str) -> Cause | None:
    samples = [sample for sample in run.samples if sample.cause == name]
    share = run.share(samples)
    if share < (_MORE_THAN_START_UP if name == "single_process" else MIN_USUAL_LOSS):
        return None
    seen, advice = _MEANINGS[name]
    process = run.processes[statistics.mode(sample.busiest for sample in samples)]
    who = f"process {process.pid} ({process.command[:60]})"
    return Cause(name, share, f"For {share:.0%} of the run, {seen.format(who=who)}", advice)


def _crowding(run: Watched, crowded: Sequence[Sample]) -> list[Cause | None]:
    """The causes of the samples in which more threads wanted a CPU than could have one."""
    if not crowded:
        return []
    mask = statistics.mode(sample.mask for sample in crowded)
    wanted = statistics.fmean(map(_wanted, crowded))
    processes = statistics.fmean(sample.processes for sample in crowded)
    threads = statistics.fmean(sample.threads for sample in crowded)
    if threads < _THREADS_PER_PROCESS * processes:
        too_many = machine_rules.too_many_workers(run.machine, wanted)
        return [machine_rules.cpu_mask(run.machine, mask, wanted), too_many]
    loss, cpus = 1 - len(mask) / wanted, counted(len(mask), "CPU")
    evidence = f"{counted(round(processes), 'process')} kept {threads:.0f} threads busy on {cpus}."
    return [
        machine_rules.cpu_mask(run.machine, mask, min(wanted, max(processes, 2))),
        Cause("thread_oversubscription", loss, evidence, machine_rules.THREADS_ADVICE),
    ]


def _wanted(sample: Sample) -> float:
    return min(sample.load.own + sample.load.waiting, sample.threads)


def _during(share: float, cause: Cause) -> Cause:
    evidence = f"{cause.evidence} That held for {share:.0%} of the run."
    return Cause(cause.name, share * cause.loss, evidence, cause.advice)

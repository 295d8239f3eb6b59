"""From a watched command's samples to its causes. Pure functions."""

import statistics
from collections.abc import Sequence

from envscale.diagnose import machine_rules
from envscale.diagnose.causes import MIN_USUAL_LOSS, ranked
from envscale.diagnose.command.timeline import Moment, Sample, Watched, mean_load
from envscale.diagnose.split import INFERENCE_ADVICE, LEARNER_ADVICE, split_causes
from envscale.study.sample import Cause
from envscale.system.text import counted

MIN_SAMPLES = 5
_USE_TIMER = "This is inferred from outside; `envscale.diagnose.Timer` in the loop measures it."
_TIMER_ADVICE = "Split the loop with `envscale.diagnose.Timer`."
_THREADS_PER_PROCESS = 1.5
_MORE_THAN_START_UP = 0.8  # every run has one process until its workers start

# The name, what was seen (of the process {who}), and the advice.
_MEANINGS = {
    Moment.APART: (
        "learner_bound",
        f"{{who}} computed alone, in long stretches, while the other processes slept. {_USE_TIMER}",
        LEARNER_ADVICE,
    ),
    Moment.BETWEEN_STEPS: (
        "inference_bound",
        f"{{who}} kept one core busy between short steps of its workers. {_USE_TIMER}",
        INFERENCE_ADVICE,
    ),
    Moment.POOL_ASLEEP: (
        "learner_bound",
        f"{{who}} computed in long stretches while its envscale pool slept. {_USE_TIMER}",
        LEARNER_ADVICE,
    ),
    Moment.POOL_WAITING: (
        "inference_bound",
        "{who} computed between short steps of its envscale pool, for the policy or for short "
        f"updates. {_USE_TIMER}",
        INFERENCE_ADVICE,
    ),
    Moment.HANDING_OVER: (
        "env_too_cheap",
        "the processes woke each other thousands of times a second, with little work between.",
        f"{machine_rules.CHEAP_ADVICE}: `envscale.make(env, num_envs=256)`.",
    ),
    Moment.ONE_WORKER: (
        "stragglers",
        "one worker, most often {who}, ran while the others waited.",
        "Run `envscale diagnose ENV` to tell slow steps from slow resets and locks. Take the envs "
        "that are ready first: `envscale.make(env, num_envs=64, batch_size=16)`.",
    ),
    Moment.IN_TURN: (
        "serial_lock",
        "several workers ran, but only one at a time.",
        f"Check that the loop sends to every worker before it waits. {machine_rules.LOCK_ADVICE}",
    ),
    Moment.SINGLE: (
        "single_process",
        "{who} was the only process, and kept one core busy.",
        f"If the envs take the time, step them in workers with `envscale.make`. {_TIMER_ADVICE}",
    ),
    Moment.IDLE: (
        "mostly_idle",
        "almost no CPU was asked for: it waits for a GPU, a disk, a server or a `sleep`.",
        f"More CPUs cannot help. {_TIMER_ADVICE}",
    ),
}
_SETTLED_BY_TIMER = {Moment.APART, Moment.BETWEEN_STEPS, Moment.IDLE}
_SETTLED_BY_TIMER |= {Moment.POOL_ASLEEP, Moment.POOL_WAITING}
_ONE_THREAD_ADVICE = (
    "It uses envscale, but on the calling thread alone. If the envs take the time, raise "
    f"`num_threads`. {_TIMER_ADVICE}"
)


def command_causes(run: Watched) -> list[Cause]:
    timed = split_causes(run.split) if run.split else []
    if len(run.samples) < MIN_SAMPLES:
        return timed
    moments = [m for m in _MEANINGS if not (run.split and m in _SETTLED_BY_TIMER)]
    alone = [sample for sample in run.samples if sample.moment is Moment.SINGLE]
    if timed or run.share(alone) < _MORE_THAN_START_UP:
        moments.remove(Moment.SINGLE)
    usual_cpus = statistics.mode(len(sample.mask) or 1 for sample in run.samples)
    return ranked(
        [
            *timed,
            *(_moment_cause(run, moment) for moment in moments),
            *_shortages(run),
            machine_rules.busy_machine(run.machine, mean_load(run.samples), usual_cpus),
        ]
    )


def _moment_cause(run: Watched, moment: Moment) -> Cause | None:
    samples = [sample for sample in run.samples if sample.moment is moment]
    share = run.share(samples)
    if share < MIN_USUAL_LOSS:
        return None
    name, seen, advice = _MEANINGS[moment]
    if moment is Moment.SINGLE and run.has_library:
        advice = _ONE_THREAD_ADVICE
    process = run.processes.get(statistics.mode(sample.busiest for sample in samples))
    who = f"process {process.pid} ({process.command[:60]})" if process else "a process"
    return Cause(name, share, f"For {share:.0%} of the run, {seen.format(who=who)}", advice)


def _shortages(run: Watched) -> list[Cause]:
    """The causes of the time in which more threads wanted a CPU than could have one."""
    # A throttled thread does not count as waiting on every kernel, so there count the threads.
    wanted = statistics.fmean(
        max(1, sample.threads) if sample.load.throttled else _wanted(sample)
        for sample in run.samples
    )
    causes = [machine_rules.cpu_quota(run.machine, mean_load(run.samples), wanted)]
    if crowded := [sample for sample in run.samples if _wanted(sample) > len(sample.mask) > 0]:
        causes += [_during(run.share(crowded), cause) for cause in _crowding(run, crowded)]
    return [cause for cause in causes if cause is not None]


def _crowding(run: Watched, crowded: Sequence[Sample]) -> list[Cause | None]:
    mask = statistics.mode(sample.mask for sample in crowded)
    wanted = statistics.fmean(map(_wanted, crowded))
    processes = statistics.fmean(sample.processes for sample in crowded)
    threads = statistics.fmean(sample.threads for sample in crowded)
    if threads < _THREADS_PER_PROCESS * processes:
        return [
            machine_rules.cpu_mask(run.machine, mask, wanted),
            machine_rules.too_many_workers(run.machine, wanted),
        ]
    evidence = (
        f"{counted(round(processes), 'process')} kept {threads:.0f} threads busy on "
        f"{counted(len(mask), 'CPU')}."
    )
    return [
        machine_rules.cpu_mask(run.machine, mask, min(wanted, max(processes, 2))),
        Cause(
            "thread_oversubscription",
            1 - len(mask) / wanted,
            evidence,
            machine_rules.THREADS_ADVICE,
        ),
    ]


def _wanted(sample: Sample) -> float:
    return min(sample.load.own + sample.load.waiting, sample.threads)


def _during(share: float, cause: Cause | None) -> Cause | None:
    if cause is None:
        return None
    evidence = f"{cause.evidence} That held for {share:.0%} of the run."
    return Cause(cause.name, share * cause.loss, evidence, cause.advice)

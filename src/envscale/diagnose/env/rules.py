"""From an env's measurements to its causes. Pure functions.

The time of one lock-step batch is built up from parts: the mean step, and a part for each cause.
A cause's loss is its part of the sum; until `env_causes` divides, it is in seconds.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from envscale.diagnose import machine_rules
from envscale.diagnose.causes import MIN_USUAL_LOSS, ranked, size_text, time_text
from envscale.diagnose.env.measurements import EnvMeasurements, Seconds
from envscale.study.sample import Cause

_STANDARD_ERRORS = 3
_THROTTLED_PERIODS = 0.05
# Below this, a higher clock for one busy core, or a virtual machine's neighbours, may be all.
_MIN_SLOWDOWN = 1.6
_BATCH_TO_HAND_OFF = 20
# What smaller ones cost is part of any hand-off, and shrinking them would not save it.
_LARGE_OBSERVATION_BYTES, _LARGE_INFO_BYTES = 16_000, 1000


def env_causes(found: EnvMeasurements) -> list[Cause]:
    parts = [*_of_the_hand_off(found), *_of_uneven_calls(found), *_of_running_together(found)]
    total = float(_steps(found).mean()) + sum(part.loss for part in parts)
    causes = [replace(part, loss=part.loss / total) for part in parts]
    causes = [c for c in causes if c.name != "env_too_cheap" or c.loss >= MIN_USUAL_LOSS]
    machine = found.machine
    wanted = found.workers if found.workers_given else max(2, machine.granted_cores)
    cpu_share = found.alone.cpu.sum() / found.alone.own.sum()
    of_the_machine = [
        machine_rules.cpu_mask(machine, machine.mask, wanted),
        machine_rules.cpu_quota(machine, found.load, wanted),
        machine_rules.too_many_workers(machine, float(found.workers * cpu_share)),
        machine_rules.busy_machine(machine, found.load, len(machine.mask), found.workers),
    ]
    return ranked([*causes, *of_the_machine])


def expected_slowest(samples: Seconds, count: int) -> float:
    """The mean of the largest of `count` draws from `samples`."""
    at_most = np.linspace(0, 1, len(samples) + 1) ** count
    return float(np.sort(samples) @ np.diff(at_most))


def sure_growth(before: Seconds, after: Seconds) -> float:
    """How much the mean has grown beyond what chance explains."""
    error = math.sqrt(before.var() / len(before) + after.var() / len(after))
    return max(0.0, float(after.mean() - before.mean()) - _STANDARD_ERRORS * error)


def envs_per_worker(found: EnvMeasurements) -> int:
    """Enough to make the hand-off small, and to have others to step while one is slow."""
    needed = _BATCH_TO_HAND_OFF * _fixed_hand_off(found) / max(float(found.alone.own.mean()), 1e-9)
    return 1 << min(8, max(2, math.ceil(math.log2(max(needed, 1)))))


def _of_the_hand_off(found: EnvMeasurements) -> Iterator[Cause]:
    step, fixed = time_text(_steps(found).mean()), _fixed_hand_off(found)
    envs = found.workers * envs_per_worker(found)
    yield Cause(
        "env_too_cheap",
        fixed,
        f"A step takes {step}, and handing a batch to {found.workers} workers and back takes "
        f"{time_text(fixed)}.",
        f"{machine_rules.CHEAP_ADVICE}: `envscale.make({found.env}, num_envs={envs})`.",
    )
    if found.observation_bytes >= _LARGE_OBSERVATION_BYTES:
        yield Cause(
            "large_observations",
            found.hand_off.observations,
            f"An observation has {size_text(found.observation_bytes)}. Moving a batch of them "
            f"takes {time_text(found.hand_off.observations)}, against {step} for a step.",
            "Shrink them inside the env: uint8 for float, `gymnasium.wrappers.ResizeObservation`, "
            "frames stacked by the learner. `envscale.make(..., copy=False)` saves a copy.",
        )
    if found.info_bytes >= _LARGE_INFO_BYTES:
        yield Cause(
            "large_infos",
            found.hand_off.infos,
            f"A step's info pickles to {size_text(found.info_bytes)}. Moving a batch of them takes "
            f"{time_text(found.hand_off.infos)}, against {step} for a step.",
            "Return `{}` from most steps, and fetch the rest with `envs.get_attr(name)`.",
        )


def _of_uneven_calls(found: EnvMeasurements) -> Iterator[Cause]:
    steps, costs, is_reset = _steps(found), _costs(found), found.alone.is_reset
    step, slowest = time_text(steps.mean()), expected_slowest(steps, found.workers)
    median, p99 = map(time_text, np.quantile(steps, [0.5, 0.99]))
    envs = found.workers * envs_per_worker(found)
    advice = (
        f"Take the envs that are ready first: `envscale.make({found.env}, "
        f"num_envs={envs}, batch_size={envs // 4})` with `recv` and `send`."
    )
    yield Cause(
        "stragglers",
        slowest - float(steps.mean()),
        f"Steps vary: the median is {median} and the 99th percentile {p99}. A batch waits for the "
        f"slowest of {found.workers}, which takes {time_text(slowest)} against a mean of {step}.",
        advice,
    )
    if is_reset.any():
        yield Cause(
            "slow_reset",
            max(0.0, expected_slowest(costs, found.workers) - slowest),
            f"A reset takes {time_text(costs[is_reset].mean())} against {step} for a step, and "
            f"comes every {len(steps) / is_reset.sum():,.0f} steps. The other workers wait for it.",
            f"Load files and build the simulator in `__init__`, not in `reset`. {advice}",
        )


def _of_running_together(found: EnvMeasurements) -> Iterator[Cause]:
    alone, together, workers = found.alone, found.together, found.workers
    threads, cpus = found.busy_threads, len(found.machine.mask)

    def compared(name: str) -> str:
        first, second = (time_text(getattr(calls, name).mean()) for calls in (alone, together))
        return f"{first} alone and {second} beside the others"

    if threads > 1 and workers * threads > cpus:  # which would also look like the two below
        yield Cause(
            "thread_oversubscription",
            max(0.0, float(together.wall.mean() - alone.wall.mean())),
            f"One env keeps {threads} threads busy, so {workers} workers put {workers * threads} "
            f"on {cpus} CPUs. A step takes {compared('wall')}.",
            machine_rules.THREADS_ADVICE,
        )
        return
    if not _is_throttled(found):  # a quota also puts a thread to sleep
        # In a queue the last waits twice as long as the average, and at most for all the others.
        longest = (workers - 1) * float(alone.own.mean())
        yield Cause(
            "serial_lock",
            min(2 * sure_growth(alone.blocked, together.blocked), longest),
            f"A step sleeps for {compared('blocked')}: they take turns at something.",
            machine_rules.LOCK_ADVICE,
        )
    if (growth := sure_growth(alone.cpu, together.cpu)) >= (_MIN_SLOWDOWN - 1) * alone.cpu.mean():
        yield Cause(
            "shared_hardware",
            growth,
            f"A step's CPU time is {compared('cpu')}: they share memory bandwidth, a cache or a "
            "core, or they spin on a lock.",
            "Use one thread of each core, spread over the caches: "
            "`envscale exec --smt off --order scatter -- COMMAND`.",
        )


def _is_throttled(found: EnvMeasurements) -> bool:
    return found.load.throttled > _THROTTLED_PERIODS


def _costs(found: EnvMeasurements) -> Seconds:
    """A quota stalls a step now and then, which is not the env's doing."""
    return found.alone.cpu if _is_throttled(found) else found.alone.own


def _steps(found: EnvMeasurements) -> Seconds:
    return _costs(found)[~found.alone.is_reset]


def _fixed_hand_off(found: EnvMeasurements) -> float:
    """The part that more envs in a worker would share."""
    seconds = found.hand_off.bare
    if found.observation_bytes < _LARGE_OBSERVATION_BYTES:
        seconds += found.hand_off.observations
    if found.info_bytes < _LARGE_INFO_BYTES:
        seconds += found.hand_off.infos
    return seconds

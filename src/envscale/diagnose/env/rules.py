"""From an env's measurements to its causes. Pure functions.

The time of one lock-step batch is built up from parts: the mean step, and a part for each cause.
A cause's loss is its part of the sum.
"""

import math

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

Part = tuple[float, str, str] | None  # seconds a batch, evidence, advice


def env_causes(found: EnvMeasurements) -> list[Cause]:
    parts = {rule.__name__: part for rule in _RULES if (part := rule(found))}
    total = float(_steps(found).mean()) + sum(seconds for seconds, _, _ in parts.values())
    causes = [
        Cause(name, seconds / total, evidence, advice)
        for name, (seconds, evidence, advice) in parts.items()
        if name != "env_too_cheap" or seconds / total >= MIN_USUAL_LOSS
    ]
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


def env_too_cheap(found: EnvMeasurements) -> Part:
    hand_off, envs = _fixed_hand_off(found), found.workers * envs_per_worker(found)
    return (
        hand_off,
        f"A step takes {_mean_step(found)}, and handing a batch to {found.workers} workers and "
        f"back takes {time_text(hand_off)}.",
        f"{machine_rules.CHEAP_ADVICE}: `envscale.make({found.env}, num_envs={envs})`.",
    )


def large_observations(found: EnvMeasurements) -> Part:
    if found.observation_bytes < _LARGE_OBSERVATION_BYTES:
        return None
    return (
        found.hand_off.observations,
        f"An observation has {size_text(found.observation_bytes)}. Moving a batch of them takes "
        f"{time_text(found.hand_off.observations)}, against {_mean_step(found)} for a step.",
        "Shrink them inside the env: uint8 for float, `gymnasium.wrappers.ResizeObservation`, "
        "frames stacked by the learner. `envscale.make(..., copy=False)` saves one copy of two.",
    )


def large_infos(found: EnvMeasurements) -> Part:
    if found.info_bytes < _LARGE_INFO_BYTES:
        return None
    return (
        found.hand_off.infos,
        f"A step's info pickles to {size_text(found.info_bytes)}. Moving a batch of them takes "
        f"{time_text(found.hand_off.infos)}, against {_mean_step(found)} for a step.",
        "Return `{}` from most steps, and fetch the rest when needed with `envs.get_attr(name)`.",
    )


def stragglers(found: EnvMeasurements) -> Part:
    steps = _steps(found)
    slowest = expected_slowest(steps, found.workers)
    return (
        slowest - float(steps.mean()),
        f"Steps vary: the median is {time_text(float(np.median(steps)))} and the 99th percentile "
        f"{time_text(float(np.quantile(steps, 0.99)))}. A batch waits for the slowest of "
        f"{found.workers}, which takes {time_text(slowest)} against a mean of {_mean_step(found)}.",
        _async_advice(found),
    )


def slow_reset(found: EnvMeasurements) -> Part:
    costs, is_reset = _costs(found), found.alone.is_reset
    if not is_reset.any():
        return None
    without_resets = expected_slowest(_steps(found), found.workers)
    return (
        max(0.0, expected_slowest(costs, found.workers) - without_resets),
        f"A reset takes {time_text(float(costs[is_reset].mean()))} against {_mean_step(found)} "
        f"for a step, and comes every {(~is_reset).sum() / is_reset.sum():,.0f} steps. The other "
        "workers wait for it.",
        f"Load files and build the simulator in `__init__`, not in `reset`. {_async_advice(found)}",
    )


def thread_oversubscription(found: EnvMeasurements) -> Part:
    if not _is_oversubscribed(found):
        return None
    alone, together = float(found.alone.wall.mean()), float(found.together.wall.mean())
    return (
        max(0.0, together - alone),
        f"One env keeps {found.busy_threads} threads busy, so {found.workers} workers put "
        f"{found.workers * found.busy_threads} on {len(found.machine.mask)} CPUs. A step takes "
        f"{time_text(alone)} alone and {time_text(together)} beside the others.",
        machine_rules.THREADS_ADVICE,
    )


def serial_lock(found: EnvMeasurements) -> Part:
    if _is_oversubscribed(found) or _is_throttled(found):  # both also put a thread to sleep
        return None
    alone, together = found.alone.blocked, found.together.blocked
    # In a queue the last waits twice as long as the average, and at most for all the others.
    longest = (found.workers - 1) * float(found.alone.own.mean())
    return (
        min(2 * sure_growth(alone, together), longest),
        f"A step sleeps for {time_text(float(alone.mean()))} when its env runs alone, and for "
        f"{time_text(float(together.mean()))} beside the others: they take turns at something.",
        machine_rules.LOCK_ADVICE,
    )


def shared_hardware(found: EnvMeasurements) -> Part:
    alone, together = found.alone.cpu, found.together.cpu
    growth = sure_growth(alone, together)
    if _is_oversubscribed(found) or growth < (_MIN_SLOWDOWN - 1) * alone.mean():
        return None
    return (
        growth,
        f"A step needs {time_text(float(alone.mean()))} of CPU time alone and "
        f"{time_text(float(together.mean()))} beside the others: they share memory bandwidth, a "
        "cache or a core, or they spin on a lock.",
        "Use one thread of each core, spread over the caches: "
        "`envscale exec --smt off --order scatter -- COMMAND`.",
    )


_RULES = [
    env_too_cheap,
    large_observations,
    large_infos,
    stragglers,
    slow_reset,
    thread_oversubscription,
    serial_lock,
    shared_hardware,
]


def _is_throttled(found: EnvMeasurements) -> bool:
    return found.load.throttled > _THROTTLED_PERIODS


def _is_oversubscribed(found: EnvMeasurements) -> bool:
    return found.busy_threads > 1 and found.workers * found.busy_threads > len(found.machine.mask)


def _costs(found: EnvMeasurements) -> Seconds:
    """A quota stalls a step now and then, which is not the env's doing."""
    return found.alone.cpu if _is_throttled(found) else found.alone.own


def _steps(found: EnvMeasurements) -> Seconds:
    return _costs(found)[~found.alone.is_reset]


def _mean_step(found: EnvMeasurements) -> str:
    return time_text(float(_steps(found).mean()))


def _fixed_hand_off(found: EnvMeasurements) -> float:
    """The part that more envs in a worker would share."""
    large = filter(None, [large_observations(found), large_infos(found)])
    return found.hand_off.total - sum(seconds for seconds, _, _ in large)


def _async_advice(found: EnvMeasurements) -> str:
    envs = found.workers * envs_per_worker(found)
    return (
        f"Take the envs that are ready first: `envscale.make({found.env}, "
        f"num_envs={envs}, batch_size={envs // 4})` with `recv` and `send`."
    )

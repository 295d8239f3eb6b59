"""The pool's own costs, and how well two threads use two CPUs: python benchmarks/pool.py

Prints the Markdown tables of docs/benchmarks.md, "The pool's own cost". Needs an idle machine.
With the argument `quick`, it leaves out the last table, which takes minutes.
"""

import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

import envscale

CPUS = sorted(os.sched_getaffinity(0))[:2]
MANY = 16384
REPEATS = 7
TURNS = 100
SCALING_CASES = [
    ("CartPole-v1", "native", 16384),
    ("Ant-v5", "native", 64),
    ("ALE/Pong-v5", "native", 32),
    ("Ant-v5", "lanes", 256),
]


def seconds_per_call(call: Callable[[], object], duration: float) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration:
        call()
        calls += 1
    return elapsed / calls


def median_ns(statement: str, names: dict[str, Any]) -> float:
    timer = timeit.Timer(statement, globals=names)
    calls = 1 + int(0.05 / (timer.timeit(20) / 20))
    return 1e9 * statistics.median(timer.repeat(REPEATS, calls)) / calls


def stepping(envs: Any, pause: float = 0) -> Callable[[], None]:
    """One step with varied actions, after a busy pause. Its result lives on, as a user's would."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches, latest = itertools.cycle([envs.action_space.sample() for _ in range(31)]), [None]

    def step() -> None:
        until = time.perf_counter() + pause
        while time.perf_counter() < until:
            pass
        latest[0] = envs.step(next(batches))

    return step


def empty_step_ns(env: envscale.CEnv, num_envs: int, threads: int) -> float:
    with envscale.make(env, num_envs, cpus=CPUS[:threads]) as envs:
        envs.reset(seed=0)
        names = {"envs": envs, "actions": np.zeros(num_envs, np.int64)}
        return median_ns("result = envs.step(actions)", names)


def empty_async_ns(env: envscale.CEnv, batch_size: int) -> float:
    with envscale.make(env, 2 * batch_size, batch_size=batch_size, cpus=CPUS[:1]) as envs:
        envs.async_reset(seed=0)
        names = {"envs": envs, "actions": np.zeros(batch_size, np.int64)}
        return median_ns("envs.send(actions, envs.recv()[4]['env_id'])", names)


def ants_ns(statement: str) -> float:
    with envscale.make("Ant-v5", 1024, engine="lanes", cpus=CPUS) as envs:
        envs.reset(seed=0)
        return median_ns(statement, {"envs": envs, "state": envs.get_state([0])})


def costs_of(env: envscale.CEnv) -> dict[str, float]:
    one, overlapped = empty_step_ns(env, 1, 1), empty_async_ns(env, 1)
    return {
        "Per empty `step`, one thread": one,
        "Per empty `step`, two threads": empty_step_ns(env, 2, 2),
        "Per empty `send` and `recv`": overlapped,
        "Per empty env in a `step`": (empty_step_ns(env, MANY, 1) - one) / MANY,
        "Per empty env in `send` and `recv`": (empty_async_ns(env, MANY) - overlapped) / MANY,
        "One state copied into 1,024 Ants on lanes": ants_ns("envs.set_state(state)"),
        "Those Ants seeded and reset": ants_ns("envs.reset(seed=0)"),
    }


def print_costs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder) / "empty.so", Path(__file__).with_name("empty_env.c")
        flags = ["-O2", "-shared", "-fPIC", f"-I{envscale.get_include()}"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        env = envscale.CEnv(library, "empty", spaces.Box(0, 1, (1,)), spaces.Discrete(2))
        rounds = [costs_of(env) for _ in range(REPEATS)]
    print("| Cost, ns | Median | Range |\n|---|--:|--:|")
    for name in rounds[0]:
        costs = [each[name] for each in rounds]
        middle, low, high = (rounded(of(costs)) for of in (statistics.median, min, max))
        print(f"| {name} | {middle} | {low} to {high} |")


def rounded(cost: float) -> str:
    return f"{float(f'{cost:.2g}'):,.{int(cost < 10)}f}"


def print_ratios() -> None:
    """All rows take turns, so that each is spread over the host's changing load."""
    pairs = {}
    for threads, words in ((1, "one thread"), (2, "two")):
        pairs[f"4,096 CartPoles, same-step over next-step, {words}"] = [
            stepping(envscale.make("CartPole-v1", 4096, cpus=CPUS[:threads], autoreset_mode=mode))
            for mode in ("same_step", "next_step")
        ]
    for pause, words in ((500e-6, "a 500 µs pause"), (0, "no pause")):
        pairs[f"64 Ants with {words}, one thread over two"] = [
            stepping(envscale.make("Ant-v5", 64, cpus=CPUS[:threads]), pause) for threads in (1, 2)
        ]
    ratios: dict[str, list[float]] = {name: [] for name in pairs}
    for _ in range(TURNS):
        for name, (top, bottom) in pairs.items():
            ratios[name].append(seconds_per_call(top, 0.03) / seconds_per_call(bottom, 0.03))
    print("\n| Ratio of times | Median | Middle half |\n|---|--:|--:|")
    for name, turns in ratios.items():
        low, middle, high = statistics.quantiles(turns)
        print(f"| {name} | {middle:.2f} | {low:.2f} to {high:.2f} |")


def measure(case: tuple[str, str, int], cpus: list[int], barrier: Any, rates: Any) -> None:
    env_id, engine, envs_per_thread = case
    envs = envscale.make(env_id, envs_per_thread * len(cpus), engine=engine, cpus=cpus)
    os.sched_setaffinity(0, cpus[:1])
    step = stepping(envs)
    for duration in (0.4, 1.0):  # the first is the warm-up
        barrier.wait()
        rate = envs.num_envs / seconds_per_call(step, duration)
    rates.put(rate)


def total_rate(case: tuple[str, str, int], cpus_by_process: list[list[int]]) -> float:
    """Steps per second of fresh processes that run side by side."""
    barrier, rates = multiprocessing.Barrier(len(cpus_by_process)), multiprocessing.Queue()
    processes = [
        multiprocessing.Process(target=measure, args=(case, cpus, barrier, rates))
        for cpus in cpus_by_process
    ]
    for process in processes:
        process.start()
    total: float = sum(rates.get(timeout=120) for _ in processes)
    for process in processes:
        process.join()
    return total


def print_scaling() -> None:
    print("\n| Env | Engine | Envs per thread | Two threads / two processes | Range |")
    print("|---|---|--:|--:|--:|")
    for case in SCALING_CASES:
        ratios = [
            total_rate(case, [CPUS]) / total_rate(case, [CPUS[:1], CPUS[1:]])
            for _ in range(REPEATS)
        ]
        spread = f"{min(ratios):.0%} to {max(ratios):.0%}"
        print("| {} | {} | {:,} |".format(*case), f"{statistics.median(ratios):.0%} | {spread} |")


if __name__ == "__main__":
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    # Keeps a pool open on both CPUs, so that later ones get them though this thread is pinned.
    with envscale.make("CartPole-v1", 2, cpus=CPUS):
        os.sched_setaffinity(0, CPUS[:1])
        print_costs()
        print_ratios()
    os.sched_setaffinity(0, CPUS)
    if sys.argv[1:] != ["quick"]:
        print_scaling()

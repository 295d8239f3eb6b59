"""The pool's own costs, and how well two threads use two CPUs: python benchmarks/pool.py

Prints the Markdown tables of docs/benchmarks.md, "The pool's own cost". Needs an idle machine.
"""

import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

import envscale

CPUS = sorted(os.sched_getaffinity(0))[:2]
MANY = 16384
REPEATS = 7
SCALING_CASES = [
    ("CartPole-v1", "native", 16384),
    ("Ant-v5", "native", 64),
    ("ALE/Pong-v5", "native", 32),
    ("Ant-v5", "lanes", 256),
]


def seconds_per_call(call: Callable[[], object], duration: float = 0.1) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration:
        call()
        calls += 1
    return elapsed / calls


def median_ns(call: Callable[[], object]) -> float:
    return 1e9 * statistics.median(seconds_per_call(call) for _ in range(REPEATS))


def empty_env(library: Path, symbol: str) -> envscale.CEnv:
    return envscale.CEnv(library, symbol, spaces.Box(0, 1, (1,)), spaces.Discrete(2))


def empty_env_costs(library: Path, symbol: str, num_envs: int, threads: int) -> dict[str, float]:
    env = empty_env(library, symbol)
    actions = np.zeros(num_envs, np.int64)
    with envscale.make(env, num_envs, cpus=CPUS[:threads]) as envs:
        envs.reset(seed=0)
        return {
            "step": median_ns(lambda: envs.step(actions)),
            # The one part of a step that only the calling thread can do.
            "check": median_ns(lambda: envs._stage_actions(actions, None)),
        }


def async_cost(library: Path, batch_size: int) -> float:
    env = empty_env(library, "in_chunks")
    actions = np.zeros(batch_size, np.int64)
    with envscale.make(env, 2 * batch_size, batch_size=batch_size, cpus=CPUS[:1]) as envs:
        envs.async_reset(seed=0)
        return median_ns(lambda: envs.send(actions, envs.recv()[4]["env_id"]))


def print_costs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder) / "empty.so", Path(__file__).with_name("empty_env.c")
        flags = ["-O2", "-shared", "-fPIC", f"-I{envscale.get_include()}"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        one = empty_env_costs(library, "in_chunks", 1, 1)
        many = empty_env_costs(library, "in_chunks", MANY, 1)
        singly = empty_env_costs(library, "one_by_one", MANY, 2)
        pair = empty_env_costs(library, "one_by_one", 2, 2)
        async_one, async_many = async_cost(library, 1), async_cost(library, MANY)
    print("| Cost with an empty env | ns |\n|---|--:|")
    for name, cost in {
        "Per `step`, one thread": one["step"],
        "Per `step`, two threads": pair["step"],
        "Per `send` and `recv`": async_one,
        "Per env, on the calling thread alone": (many["check"] - one["check"]) / MANY,
        "Per env in all, in chunks": (many["step"] - one["step"]) / MANY,
        "Per env in all, one by one on two threads": 2 * (singly["step"] - pair["step"]) / MANY,
        "Per env in all, with `send` and `recv`": (async_many - async_one) / MANY,
    }.items():
        print(f"| {name} | {cost:,.1f} |")


def task_costs(env_id: str, engine: str, num_envs: int) -> tuple[float, float]:
    """The ns of a step on one thread, and of the part of it that no other thread can take."""
    envs: Any = envscale.make(env_id, num_envs, engine=engine, num_threads=1)
    with envs:
        envs.reset(seed=0)
        actions = envs.action_space.sample()

        def serial_part() -> None:
            envs._stage_actions(actions, None)
            envs._finish(envs._supply.attach(envs._batch), envs._details)

        return median_ns(lambda: envs.step(actions)), median_ns(serial_part)


def print_projection() -> None:
    """Cores are fed to 90% while the serial time is at most a ninth of each core's work."""
    print("\n| Env | Engine | Envs per core | Work per env, ns | Serial per step, ns", end=" ")
    print("| Serial per env, ns | Cores fed |\n|---|---|--:|--:|--:|--:|--:|")
    for env_id, engine, count in SCALING_CASES:
        whole, serial = task_costs(env_id, engine, count)
        more = max(2 * count, 2048)
        per_env = (task_costs(env_id, engine, more)[1] - serial) / (more - count)
        per_step, work = serial - count * per_env, whole - serial
        cores = (work / 9 - per_step) / (count * per_env)
        figures = f"{work / count:,.0f} | {per_step:,.0f} | {per_env:.1f} | {cores:,.0f}"
        print(f"| {env_id} | {engine} | {count:,} | {figures} |")


def measure(case: tuple[str, str, int], cpus: list[int], barrier: Any, rates: Any) -> None:
    env_id, engine, envs_per_thread = case
    envs = envscale.make(env_id, envs_per_thread * len(cpus), engine=engine, cpus=cpus)
    os.sched_setaffinity(0, cpus[:1])
    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches = [envs.action_space.sample() for _ in range(31)]

    def step() -> None:
        batches.append(batches.pop(0))
        envs.step(batches[0])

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
    print_costs()
    print_projection()
    print_scaling()

"""The process engine on two workers, against Gymnasium's vector envs: python benchmarks/process.py

Prints the Markdown tables of docs/benchmarks.md, "Python envs". Needs an idle machine and the
`test` extra. The sides of a ratio take turns, and each figure is a median with its range.
Name some of five, cartpole, efficiency and busy to get only those tables.
"""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, ClassVar

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from pettingzoo import ParallelEnv

import envscale

CPUS = sorted(os.sched_getaffinity(0))[:2]
REPEATS = 7
SECONDS = 0.4


def cartpole() -> gymnasium.Env[Any, Any]:
    return gymnasium.make("CartPole-v1")


class Millisecond(gymnasium.Env[Any, Any]):
    """Burns 1 ms of CPU time a step, so that it gains nothing from a shared CPU."""

    observation_space = spaces.Box(0, 1, (4,))
    action_space = spaces.Discrete(2)

    def reset(self, **arguments: Any) -> Any:
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> Any:
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            pass
        return np.zeros(4, np.float32), 1.0, False, False, {}


class TwoAgents(ParallelEnv):
    """Does nothing but count to 100."""

    possible_agents: ClassVar[list[str]] = ["left", "right"]

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(0, 1, (4,))

    def action_space(self, agent: str) -> spaces.Discrete[Any]:
        return spaces.Discrete(2)

    def reset(self, **arguments: Any) -> Any:
        self.agents, self.steps = list(self.possible_agents), 0
        return self.each(np.zeros(4, np.float32)), self.each({})

    def step(self, actions: Any) -> Any:
        self.steps += 1
        over = self.steps == 100
        result = tuple(map(self.each, (np.zeros(4, np.float32), 1.0, False, over, {})))
        if over:
            self.agents = []
        return result

    def each(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.agents, value)


def stepping(envs: VectorEnv[Any, Any, Any]) -> Iterator[int]:
    """Steps with varied actions for ever, and yields how many envs each call has stepped."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for actions in itertools.cycle([envs.action_space.sample() for _ in range(31)]):
        envs.step(actions)
        yield envs.num_envs


def rate(loop: Iterator[int], window: float = SECONDS) -> float:
    """Env steps per second, after a warm-up."""
    for seconds in (window / 4, window):
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            steps += next(loop)
    return steps / elapsed


def rates_in_turn(
    loops: dict[str, Iterator[int]], repeats: int = REPEATS, seconds: float = SECONDS
) -> dict[str, np.ndarray[Any, Any]]:
    rounds = [[rate(loop, seconds) for loop in loops.values()] for _ in range(repeats)]
    return dict(zip(loops, np.array(rounds).T, strict=True))


def summary(values: Any, style: str) -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def plain_loop(num_envs: int) -> Iterator[int]:
    """The least that a script can do: no batch is gathered, and the actions are Python's ints."""
    envs = [cartpole() for _ in range(num_envs)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    batches = np.random.default_rng(0).integers(2, size=(31, num_envs)).tolist()
    for actions in itertools.cycle(batches):
        for env, action in zip(envs, actions, strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        yield num_envs


def print_five() -> None:
    with (
        envscale.make(cartpole, 5, engine="process") as two,
        envscale.make(cartpole, 5, engine="process", num_threads=1) as one,
    ):
        loops = {
            "A bare loop": plain_loop(5),
            "`SyncVectorEnv`": stepping(SyncVectorEnv([cartpole] * 5)),
            "process engine": stepping(two),
            "process engine, one worker": stepping(one),
        }
        rates = rates_in_turn(loops, repeats=25, seconds=0.04)
    print("| Five Python CartPoles | µs a step | x the bare loop's time | x `SyncVectorEnv`'s |")
    print("|---|--:|--:|--:|")
    for name, own in rates.items():
        ratios = [summary(rates[other] / own, ".2f") for other in list(loops)[:2]]
        print(f"| {name} | {5e6 / statistics.median(own):.0f} | {' | '.join(ratios)} |")


def print_cartpole() -> None:
    with (
        closing(SyncVectorEnv([cartpole] * 64)) as for_loop,
        closing(AsyncVectorEnv([cartpole] * 64, context="fork")) as subprocesses,
        envscale.make(cartpole, 64, engine="process", num_threads=2) as plain,
        envscale.make(cartpole, 64, engine="process", cpus=CPUS) as pinned,
    ):
        pools = {
            "`SyncVectorEnv`": for_loop,
            "`AsyncVectorEnv`": subprocesses,
            "process engine": plain,
            "process engine, `cpus=`": pinned,
        }
        rates = rates_in_turn({name: stepping(envs) for name, envs in pools.items()})
    print("\n| Python CartPole, 64 envs | Steps/s | x `SyncVectorEnv` | x `AsyncVectorEnv` |")
    print("|---|--:|--:|--:|")
    for name, own in rates.items():
        ratios = [summary(own / rates[other], ".2f") for other in list(pools)[:2]]
        print(f"| {name} | {statistics.median(own):,.0f} | {' | '.join(ratios)} |")


def print_efficiency() -> None:
    print("\n| Envs of 1 ms a step | Steps/s | Share of twice `SyncVectorEnv` |\n|--:|--:|--:|")
    for num_envs in (2, 16, 64):
        with envscale.make(Millisecond, num_envs, cpus=CPUS) as envs:
            for_loop = SyncVectorEnv([Millisecond] * num_envs)
            rates = rates_in_turn({"ours": stepping(envs), "for-loop": stepping(for_loop)})
        efficiency = summary(rates["ours"] / (2 * rates["for-loop"]), ".1%")
        print(f"| {num_envs} | {statistics.median(rates['ours']):,.0f} | {efficiency} |")


def print_busy_workers() -> None:
    """Busy time includes a worker's brief spin, so the gain over one worker stands beside it."""
    print("\n| Trivial two-agent envs | Steps/s | x one worker | Workers busy | Caller busy |")
    print("|--:|--:|--:|--:|--:|")
    for num_envs in (64, 256):
        with (
            envscale.make(TwoAgents, num_envs, cpus=CPUS[:1]) as one,
            envscale.make(TwoAgents, num_envs, cpus=CPUS) as two,
        ):
            loops = {"one": stepping(one), "two": stepping(two)}
            rates = rates_in_turn(loops)
            processes = [psutil.Process(worker.task_id) for worker in two.placement()]
            processes.append(psutil.Process())
            for process in processes:
                process.cpu_percent()
            for _ in range(4):
                rate(loops["two"])
            first, second, caller = (f"{process.cpu_percent():.0f}%" for process in processes)
        gain = summary(rates["two"] / rates["one"], ".2f")
        median = statistics.median(rates["two"])
        print(f"| {num_envs} | {median:,.0f} | {gain} | {first}, {second} | {caller} |")


if __name__ == "__main__":
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    os.sched_setaffinity(0, CPUS)
    tables = {
        "five": print_five,
        "cartpole": print_cartpole,
        "efficiency": print_efficiency,
        "busy": print_busy_workers,
    }
    for chosen in sys.argv[1:] or tables:
        tables[chosen]()

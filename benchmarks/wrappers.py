"""What vector wrappers add to a pool's step on two threads: python benchmarks/wrappers.py

Prints the Markdown table of docs/training.md, "Vector wrappers". Needs an idle machine, and
Stable-Baselines3 for the last rows. All sides take short turns, and each figure is the median of
the turns' ratios, with its quartiles.
"""

import importlib.util
import itertools
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import vector

import envscale

POOLS = {
    "Lanes Ant, 256": {"env": "Ant-v5", "num_envs": 256, "engine": "lanes", "num_threads": 2},
    "CartPole, 4,096": {"env": "CartPole-v1", "num_envs": 4096, "num_threads": 2},
}
TURNS = 40
SECONDS = 0.02


def for_training(wrappers: ModuleType, envs: Any) -> Any:
    """Episode statistics, both normalisations, clipped actions and rewards, and float32."""
    envs = wrappers.RecordEpisodeStatistics(envs)
    if isinstance(envs.single_action_space, spaces.Box):
        envs = wrappers.ClipAction(envs)
    envs = wrappers.DtypeObservation(wrappers.NormalizeObservation(envs), np.float32)
    return wrappers.ClipReward(wrappers.NormalizeReward(envs), -10, 10)


def sides(arguments: dict[str, Any]) -> dict[str, Any]:
    found = {
        "bare": envscale.make(**arguments),
        "`envscale.wrappers`": for_training(envscale.wrappers, envscale.make(**arguments)),
        "`gymnasium.wrappers.vector`": for_training(vector, envscale.make(**arguments)),
    }
    if importlib.util.find_spec("stable_baselines3"):
        from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

        found["`PoolVecEnv`"] = envscale.sb3.PoolVecEnv(**arguments)
        found["`PoolVecEnv` in `VecMonitor` and `VecNormalize`"] = VecNormalize(
            VecMonitor(envscale.sb3.PoolVecEnv(**arguments))
        )
    return found


def timer(envs: Any, batches: list[Any]) -> Callable[[], float]:
    """A function that gives the seconds per step of one turn."""
    actions = itertools.cycle(batches)
    envs.reset()
    for _ in range(200):  # until episodes end at their usual rate
        envs.step(next(actions))

    def turn() -> float:
        envs.step(next(actions))
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            envs.step(next(actions))
            steps += 1
        return elapsed / steps

    return turn


def column(arguments: dict[str, Any]) -> dict[str, str]:
    pools = sides(arguments)
    batches = [pools["bare"].action_space.sample() for _ in range(31)]
    timers = [timer(envs, batches) for envs in pools.values()]
    seconds = np.array([[turn() for turn in timers] for _ in range(TURNS)])
    for envs in pools.values():
        envs.close()
    cells = {"The bare step": f"{np.median(seconds[:, 0]) * 1e6:.0f} µs"}
    for name, ratios in zip(list(pools)[1:], (seconds[:, 1:] / seconds[:, :1]).T, strict=True):
        cells[name] = "{1:.2f} ({0:.2f} to {2:.2f})".format(*np.quantile(ratios, [0.25, 0.5, 0.75]))
    return cells


if __name__ == "__main__":
    columns = [column(arguments) for arguments in POOLS.values()]
    print(f"| Multiple of the bare step | {' | '.join(POOLS)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(cells[row] for cells in columns)} |")

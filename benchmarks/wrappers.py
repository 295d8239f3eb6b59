"""What vector wrappers add to a pool's step on two threads: python benchmarks/wrappers.py

Needs an idle machine, and Stable-Baselines3 for the last rows.
"""

import argparse
import importlib.util
from types import ModuleType
from typing import Any

import harness
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import vector

import envscale
from envscale.study.notation import plain

BARE = "The bare step, µs"
POOLS = {
    "Lanes Ant, 256": {"env": "Ant-v5", "num_envs": 256, "engine": "lanes", "num_threads": 2},
    "CartPole, 4,096": {"env": "CartPole-v1", "num_envs": 4096, "num_threads": 2},
}


def for_training(wrappers: ModuleType, envs: Any) -> Any:
    """Episode statistics, both normalisations, clipped actions and rewards, and float32."""
    envs = wrappers.RecordEpisodeStatistics(envs)
    if isinstance(envs.single_action_space, spaces.Box):
        envs = wrappers.ClipAction(envs)
    envs = wrappers.DtypeObservation(wrappers.NormalizeObservation(envs), np.float32)
    return wrappers.ClipReward(wrappers.NormalizeReward(envs), -10, 10)


def pools_of(arguments: dict[str, Any]) -> dict[str, Any]:
    found = {
        BARE: envscale.make(**arguments),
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


def measure(args: argparse.Namespace) -> dict[tuple[str, str], float]:
    """The microseconds of a step, by row and column."""
    microseconds = {}
    for column, arguments in POOLS.items():
        pools = pools_of(arguments)
        sides = {}
        for row, envs in pools.items():
            envs.reset()
            sides[row] = harness.stepping(envs, pools[BARE].single_action_space)
            sides[row](args.warmup_steps)
        for row, rate in harness.take_turns(sides, args.duration).items():
            microseconds[row, column] = 1e6 * pools[row].num_envs / rate
        for envs in pools.values():
            envs.close()
    return microseconds


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=0.3)
    parser.add_argument(
        "--warmup-steps", type=int, default=200, help="until episodes end at their usual rate"
    )
    args = parser.parse_args()
    times = harness.repeated(measure, args)
    harness.print_header("Multiple of the bare step", *POOLS)
    for row in dict.fromkeys(row for row, _ in times):
        if row == BARE:
            cells = [harness.median(times[row, column], plain) for column in POOLS]
        else:
            cells = [harness.ratio(times[row, column], times[BARE, column]) for column in POOLS]
        harness.print_row(row, *cells)
    harness.print_method(args)


if __name__ == "__main__":
    main()

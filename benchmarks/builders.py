"""A training script's own `make_env`, in SyncVectorEnv and in C: python benchmarks/builders.py"""

import argparse
import warnings
from typing import Any

import gymnasium
import harness
import mujoco
import numpy as np
from gymnasium import wrappers

import envscale


def make_env() -> gymnasium.Env[Any, Any]:
    env = gymnasium.make("HalfCheetah-v4")
    env = wrappers.FlattenObservation(env)
    env = wrappers.RecordEpisodeStatistics(env)
    env = wrappers.ClipAction(env)
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), None)
    env = wrappers.NormalizeReward(env, gamma=0.99)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


def make_opaque_env() -> gymnasium.Env[Any, Any]:
    """The same, with functions that cannot be seen to be elementwise, so each env's is called."""
    env: Any = make_env()
    env.func = env.env.env.func = lambda value: np.clip(value, *[-10, 10])
    return env


def measure(args: argparse.Namespace) -> dict[str, float]:
    warnings.simplefilter("ignore")
    mujoco.set_mju_user_warning(lambda _: None)  # each HalfCheetah has a deprecation to tell of
    pools: dict[str, Any] = {
        "SyncVectorEnv": gymnasium.vector.SyncVectorEnv([make_env] * args.num_envs)
    }
    for builder, note in ((make_env, ""), (make_opaque_env, ", a call per env")):
        for engine in ("native", "lanes"):
            pool = envscale.make(builder, args.num_envs, num_threads=args.threads, engine=engine)
            pools[engine + note] = pool
    for envs in pools.values():
        envs.reset(seed=0)
    sides = {name: harness.stepping(envs) for name, envs in pools.items()}
    return harness.take_turns(sides, args.duration)


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=0.5)
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    rates = harness.repeated(measure, args)
    harness.print_header("Stepped by", "Steps/s", "Ratio")
    for name, own in rates.items():
        harness.print_row(name, harness.median(own), harness.ratio(own, rates["SyncVectorEnv"]))
    harness.print_method(args)


if __name__ == "__main__":
    main()

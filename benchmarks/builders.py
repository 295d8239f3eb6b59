"""A training script's own `make_env`, stepped by SyncVectorEnv and by envscale.

The sides take short turns in one process. Each ratio is the median over the turns, with quartiles.
"""

import argparse
import time
import warnings
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import wrappers

import envscale

TURN_SECONDS = 0.1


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


def rate(envs: Any, actions: Any) -> float:
    start, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        envs.step(actions[steps % len(actions)])
        steps += 1
    return steps * int(envs.num_envs) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=15)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    mujoco.set_mju_user_warning(lambda _: None)  # each HalfCheetah has a deprecation to tell of

    sides: dict[str, Any] = {
        "SyncVectorEnv": gymnasium.vector.SyncVectorEnv([make_env] * args.num_envs)
    }
    for builder, note in ((make_env, ""), (make_opaque_env, ", a call per env")):
        for engine in ("native", "lanes"):
            pool = envscale.make(builder, args.num_envs, num_threads=args.threads, engine=engine)
            sides[engine + note] = pool
    actions = np.random.default_rng(0).normal(size=(64, args.num_envs, 6)).astype(np.float32)
    for envs in sides.values():
        envs.reset(seed=0)
        rate(envs, actions)
    rates = np.array([[rate(envs, actions) for envs in sides.values()] for _ in range(args.turns)])

    print("| Stepped by | Steps/s | Ratio |\n|---|--:|--:|")
    for name, own in zip(sides, rates.T, strict=True):
        low, ratio, high = np.percentile(own / rates[:, 0], [25, 50, 75])
        print(f"| {name} | {np.median(own):,.0f} | {ratio:.1f}x [{low:.1f}, {high:.1f}] |")


if __name__ == "__main__":
    main()

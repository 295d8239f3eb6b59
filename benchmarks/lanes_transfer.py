"""Train on lanes, then score the policy there and in Gymnasium.

python benchmarks/lanes_transfer.py [EPISODES] [--steps N]

The trainer is examples/ppo.py. Both sides play the same starts, without exploration.
"""

import argparse
import sys
from pathlib import Path

import harness
import numpy as np
import torch

import envscale

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import ppo

STEPS = {"Hopper-v5": 500_000, "Humanoid-v5": 1_000_000}
NUM_ENVS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", nargs="?", type=int, default=32)
    parser.add_argument("--steps", type=int, help=f"by default {STEPS}")
    args = parser.parse_args()
    episodes = args.episodes
    torch.set_num_threads(1)
    harness.print_header("Task", "Steps trained", "Return on lanes", "Return in Gymnasium")
    for env_id, usual_steps in STEPS.items():
        steps = args.steps or usual_steps
        torch.manual_seed(0)
        with envscale.make(env_id, NUM_ENVS, engine="lanes", num_threads=1) as envs:
            agent = ppo.Agent(env_id, envs.single_observation_space, envs.single_action_space)
            next(done for done, _ in ppo.train(envs, agent, envs.reset(seed=0)[0]) if done >= steps)
        sides = (
            envscale.make(env_id, episodes, engine="lanes"),
            ppo.gymnasium_envs(env_id, episodes),
        )
        scores = (ppo.episode_returns(side, agent, NUM_ENVS) for side in sides)
        means = [f"{s.mean():,.0f} ± {s.std(ddof=1) / np.sqrt(episodes):,.0f}" for s in scores]
        harness.print_row(env_id, f"{steps:,}", *means)


if __name__ == "__main__":
    main()

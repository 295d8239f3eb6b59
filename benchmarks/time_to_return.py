"""CPU seconds until examples/ppo.py reaches a return, on each way of stepping the envs.

Every side runs the same trainer, with the same settings and seed, on 64 envs and one thread. The
sides take turns of one update, so that the host's noise hits all alike. The clock counts the
process's CPU time in stepping, inference and learning; not imports, making the envs or evaluating.

Every 10 updates a side's policy plays 8 episodes on lanes. If their mean reaches the target, it
plays 5 others in Gymnasium, and the side has finished if their mean reaches it too.
"""

import argparse
import importlib
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import harness
import mujoco
import torch

import envscale
from envscale.study.notation import percent, plain

sys.path.append(str(Path(__file__).parent.parent / "examples"))
ppo = importlib.import_module("ppo")

TARGETS = {"HalfCheetah-v5": 3000, "Ant-v5": 2500}
SIDES = ("gymnasium", "envpool", "native", "lanes")
NUM_ENVS, UPDATES_PER_CHECK = 64, 10


def started_envs(side: str, env_id: str, seed: int) -> tuple[Any, Any]:
    """The envs, and their first observations."""
    if side == "envpool":
        import envpool

        envs = envpool.make_gymnasium(env_id, num_envs=NUM_ENVS, num_threads=1, seed=seed)
        return envs, envs.reset()[0]
    if side == "gymnasium":
        envs = ppo.gymnasium_envs(env_id, NUM_ENVS)
    else:
        envs = envscale.make(env_id, NUM_ENVS, num_threads=1, engine=side)
    return envs, envs.reset(seed=seed)[0]


class Run:
    """One side's training. It stands in for the envs, to time their steps."""

    def __init__(self, side: str, env_id: str, seed: int, spaces: tuple[Any, Any]) -> None:
        torch.manual_seed(seed)
        self.side, self.env_id, self.seed = side, env_id, seed
        self.agent = ppo.Agent(env_id, *spaces)
        self.envs, observations = started_envs(side, env_id, seed)
        self.updates = ppo.train(self, self.agent, observations)
        self.generator = torch.get_rng_state()
        self.steps, self.seconds, self.env_seconds = 0, 0.0, 0.0

    def step(self, actions: Any) -> Any:
        start = time.process_time()
        result = self.envs.step(actions)
        self.env_seconds += time.process_time() - start
        return result

    def update(self) -> None:
        torch.set_rng_state(self.generator)
        start = time.process_time()
        self.steps, _ = next(self.updates)
        self.seconds += time.process_time() - start
        self.generator = torch.get_rng_state()

    def print_result(self, score: float, has_finished: bool) -> None:
        harness.print_row(
            self.env_id,
            self.seed,
            self.side,
            plain(self.seconds) if has_finished else f"over {plain(self.seconds)}",
            f"{self.steps:,}",
            plain(1e6 * self.seconds / self.steps),
            percent(self.env_seconds / self.seconds),
            plain(score),
        )


def race(env_id: str, seed: int, sides: list[str], target: float, limit: float) -> None:
    screen = envscale.make(env_id, 8, num_threads=1, engine="lanes")
    judge = ppo.gymnasium_envs(env_id, 5)
    spaces = screen.single_observation_space, screen.single_action_space
    runs = [Run(side, env_id, seed, spaces) for side in sides]
    while runs:
        for run in runs * UPDATES_PER_CHECK:
            run.update()
        for run in runs.copy():
            is_out_of_time = run.seconds >= limit
            if not is_out_of_time and ppo.evaluate(screen, run.agent, 10_000) < target:
                continue
            score = ppo.evaluate(judge, run.agent, 20_000)
            if score >= target or is_out_of_time:
                run.print_result(score, has_finished=score >= target)
                runs.remove(run)
                run.envs.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--envs", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--target", type=float, help=f"by default {TARGETS}")
    parser.add_argument("--limit", type=float, default=200, help="CPU seconds for each run")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="gymnasium")
    mujoco.set_mju_user_warning(lambda _: None)  # each HalfCheetah has a deprecation to tell of
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)]).step()  # the first optimizer spends seconds on imports
    titles = "CPU s", "Steps", "µs a step", "In envs", "Return in Gymnasium"
    harness.print_header("Env", "Seed", "Side", *titles)
    for env_id in args.envs:
        for seed in args.seeds:
            race(env_id, seed, args.sides, args.target or TARGETS[env_id], args.limit)


if __name__ == "__main__":
    main()

"""The rules of the race, which are the same for every trainer.

The clock is wall time from the first env step. What comes before, such as imports and starting
workers, is recorded as `startup`. The clock stands still while a policy is evaluated.

A policy is evaluated after each update that leaves the clock a tenth later than at the last
evaluation. So a slow trainer and a fast one are timed equally finely. It plays in Gymnasium's env
without exploration: 3 episodes, and if their mean reaches the target, 10 new ones, which decide.
"""

import json
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

TARGETS = {"HalfCheetah-v5": 3000, "Ant-v5": 2500, "CartPole-v1": 475}
# Ant's contact forces are three quarters of its observation, and only slow its learning.
ENV_KWARGS = {"Ant-v5": {"include_cfrc_ext_in_observation": False}}
SPACING = 1.1
# Evaluating costs more than training, and no trainer is near the target with fewer steps.
FIRST_EVALUATION_STEPS = {"HalfCheetah-v5": 10_000, "Ant-v5": 60_000, "CartPole-v1": 0}
SCREENING_EPISODES, DECIDING_EPISODES = 3, 10
FIRST_EVALUATION_SEED = 1_000_000  # far from any that trains

Policy = Callable[[np.ndarray], np.ndarray]

warnings.filterwarnings("ignore", module="gymnasium")
mujoco.set_mju_user_warning(lambda _: None)  # each HalfCheetah has a deprecation to tell of


@dataclass(frozen=True)
class Run:
    env_id: str
    variant: str
    workers: int
    seed: int
    limit: float
    settings: dict[str, Any]
    launched: float

    @property
    def env_kwargs(self) -> dict[str, Any]:
        return ENV_KWARGS.get(self.env_id, {})


class Judge:
    """Make it just before training starts, since that starts the clock."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._startup = time.time() - run.launched
        self._screening, self._deciding = (
            gymnasium.make_vec(run.env_id, count, "sync", **run.env_kwargs)
            for count in (SCREENING_EPISODES, DECIDING_EPISODES)
        )
        self._next_seed = FIRST_EVALUATION_SEED
        self._seconds = self._evaluate_at = 0.0
        self._resumed = time.perf_counter()

    def has_finished(self, steps: int, make_policy: Callable[[], Policy]) -> bool:
        """Call it after every update, with the env steps so far."""
        self._seconds += time.perf_counter() - self._resumed
        is_over = self._seconds > self._run.limit
        has_reached = False
        is_due = self._seconds >= self._evaluate_at
        if is_over or (is_due and steps >= FIRST_EVALUATION_STEPS[self._run.env_id]):
            self._evaluate_at = self._seconds * SPACING
            policy, target = make_policy(), TARGETS[self._run.env_id]
            if (score := self._mean_return(self._screening, policy)) >= target:
                score = self._mean_return(self._deciding, policy)
            has_reached = score >= target and not is_over
            self._record(steps, score, has_reached)
        self._resumed = time.perf_counter()
        return has_reached or is_over

    def _mean_return(self, envs: gymnasium.vector.VectorEnv, policy: Policy) -> float:
        """Of one episode in each env, from seeds that no earlier evaluation had."""
        observations, _ = envs.reset(seed=self._next_seed)
        self._next_seed += envs.num_envs
        space = envs.single_action_space
        totals, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
        while running.any():
            actions = policy(observations)
            if isinstance(space, gymnasium.spaces.Box):
                actions = actions.clip(space.low, space.high)
            observations, rewards, terminated, truncated, _ = envs.step(actions)
            totals += rewards * running
            running &= ~(terminated | truncated)
        return float(totals.mean())

    def _record(self, steps: int, score: float, has_reached: bool) -> None:
        metrics = {
            "seconds": self._seconds,
            "reached": int(has_reached),
            "startup": self._startup,
            "steps": steps,
            "steps_per_second": steps / self._seconds,
            "return": score,
        }
        print(json.dumps(metrics), flush=True)
        if path := os.environ.get("ENVSCALE_METRICS"):
            with Path(path).open("a") as file:
                print(json.dumps(metrics), file=file)

"""The loop of `envscale train`, with its presets. race.py has started a rank for each worker."""

import json
import os

from judge import Judge, Run

from envscale.train.config import compose
from envscale.train.loop import Trainer
from envscale.train.world import MpiWorld, World

_FORUM = {"hidden": [256, 256], "activation": "tanh", "target_kl": None, "anneal": False}
SETTINGS = {
    "HalfCheetah-v5": {"engine": "lanes"},
    "Ant-v5": {"engine": "lanes"},
    "CartPole-v1": {},
    # As with_rllib.py has them.
    "forum": _FORUM
    | {
        "num_envs": 2,
        "rollout_steps": 5000,
        "minibatches": 80,
        "epochs": 30,
        "learning_rate": 5e-5,
    },
    "advised": _FORUM
    | {
        "num_envs": 50,
        "rollout_steps": 200,
        "minibatches": 20,
        "epochs": 10,
        "learning_rate": 1e-3,
    },
    # The trainer's own epochs, minibatches and learning rate.
    "default": _FORUM | {"num_envs": 500, "rollout_steps": 20},
}


def train(run: Run) -> None:
    world = MpiWorld() if run.workers > 1 else World()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[world.rank]])
    settings = run.settings | {f"kwargs.{name}": value for name, value in run.env_kwargs.items()}
    overrides = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    with Trainer(compose(run.env_id, [*overrides, f"seed={run.seed}"]), world) as trainer:
        judge = Judge(run) if world.rank == 0 else None
        has_finished = False
        while not world.broadcast(has_finished):  # no rank works while the clock stands still
            trainer.iterate()
            has_finished = judge is not None and judge.has_finished(trainer.steps, trainer.policy)

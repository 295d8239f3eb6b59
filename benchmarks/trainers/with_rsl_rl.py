"""rsl_rl's PPO. It has no envs of its own, so it gets envscale's fastest."""

import contextlib
import sys
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.wrappers.vector import TransformAction, TransformReward
from judge import Judge, Policy, Run
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

import envscale
from envscale.rsl_rl import PoolVecEnv

_MUJOCO = {
    "engine": "lanes",
    "num_envs": 128,
    "threads": 1,
    "rollout_steps": 16,
    "init_std": 0.4,
    "reward_scale": 0.1,
    "num_learning_epochs": 4,
    "num_mini_batches": 4,
    "gamma": 0.98,
    "lam": 0.9,
    "schedule": "fixed",  # its adaptive rate was slower, or did not get there
    "learning_rate": 3e-3,
    "entropy_coef": 0.0,
    "use_clipped_value_loss": False,
}
SETTINGS = {
    "HalfCheetah-v5": _MUJOCO | {"num_learning_epochs": 2, "learning_rate": 6e-3},
    "Ant-v5": _MUJOCO,
    "CartPole-v1": _MUJOCO
    | {"engine": "native", "env_threads": 1, "num_envs": 32, "init_std": 1.0},
}


class Finished(Exception):
    """The runner has no other way to stop early."""


def train(run: Run) -> None:
    settings = dict(run.settings)
    torch.set_num_threads(settings.pop("threads"))
    torch.manual_seed(run.seed)
    count, scale = settings.pop("num_envs"), settings.pop("reward_scale")
    pool = envscale.make(
        run.env_id,
        count,
        engine=settings.pop("engine"),
        num_threads=settings.pop("env_threads", run.workers),
        autoreset_mode="SameStep",
        **run.env_kwargs,
    )
    # Its actions are continuous, so their sign is CartPole's choice of two.
    is_discrete = isinstance(pool.single_action_space, spaces.Discrete)
    space = spaces.Box(-1, 1, (1,)) if is_discrete else pool.single_action_space

    def to_env(actions: np.ndarray) -> np.ndarray:
        return (actions[:, 0] > 0).astype(int) if is_discrete else actions.clip(-1, 1)

    envs = TransformAction(pool, to_env, single_action_space=space)
    envs = TransformReward(envs, lambda rewards: rewards * scale)
    network = {"class_name": "MLPModel", "hidden_dims": [64, 64], "obs_normalization": True}
    distribution = {"class_name": "GaussianDistribution", "init_std": settings.pop("init_std")}
    config = {
        "num_steps_per_env": settings.pop("rollout_steps"),
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": network | {"distribution_cfg": distribution | {"std_type": "log"}},
        "critic": network,
        "algorithm": {"class_name": "PPO", **settings},
    }
    runner = OnPolicyRunner(PoolVecEnv(envs, seed=run.seed), config)
    for parameter in runner.alg.actor.mlp[-1].parameters():
        parameter.data *= 0.01  # actions near zero at first, as the other sides have

    def policy() -> Policy:
        @torch.no_grad()
        def act(observations: np.ndarray) -> np.ndarray:
            seen = TensorDict({"policy": torch.from_numpy(observations).float()})
            return to_env(runner.alg.get_policy()(seen).numpy())

        return act

    def after_update(_runner: Any, iteration: int, *_: Any) -> None:
        if judge.has_finished((iteration + 1) * count * config["num_steps_per_env"], policy):
            raise Finished

    runner.iteration_callbacks.append(after_update)
    judge = Judge(run)
    with pool, contextlib.suppress(Finished):
        runner.learn(sys.maxsize)

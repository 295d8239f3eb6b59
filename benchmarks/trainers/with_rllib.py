"""RLlib's PPO, with an env runner for each worker. race.py has taken Ray off the network."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import ray
import torch
from judge import Judge, Policy, Run
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.tune.registry import register_env

from envscale.jobs.methods.frameworks.rllib import share_among_learners, start_ray

_MUJOCO = {
    "num_envs": 64,
    "normalize": True,
    "reward_scale": 0.05,
    "log_std": -1.0,
    "model": {"fcnet_hiddens": [64, 64], "fcnet_activation": "elu", "free_log_std": True},
    "train_batch_size": 2048,
    "minibatch_size": 256,
    "num_epochs": 4,
    "lr": 1e-3,
    "gamma": 0.98,
    "lambda_": 0.9,
    "clip_param": 0.2,
    "use_kl_loss": False,
    "vf_clip_param": math.inf,
    "grad_clip": 1.0,
}
SETTINGS = {
    "HalfCheetah-v5": _MUJOCO,
    "Ant-v5": _MUJOCO,
    "CartPole-v1": {key: value for key, value in _MUJOCO.items() if key != "log_std"}
    | {"model": {"fcnet_hiddens": [64, 64], "fcnet_activation": "elu"}}
    | {"num_envs": 32, "train_batch_size": 512, "lr": 3e-3},  # as suited Stable-Baselines3
    # docs/diagnose.md: RLlib's defaults, with one env for each runner, and what it advises.
    "forum": {"train_batch_size": 10_000, "minibatch_size": 128},
    "advised": {
        "num_envs": 50,
        "train_batch_size": 10_000,
        "minibatch_size": 500,
        "num_epochs": 10,
        "lr": 1e-3,
    },
}


def train(run: Run) -> None:
    settings = dict(run.settings)
    torch.set_num_threads(1)
    runners = settings.pop("env_runners", run.workers)
    learners = run.workers if run.variant == "learners" else 0
    normalize, log_std = settings.pop("normalize", False), settings.pop("log_std", None)
    env_id, kwargs, scale = run.env_id, run.env_kwargs, settings.pop("reward_scale", 1)

    def make_env(_config: Any) -> gymnasium.Env:
        env = gymnasium.make(env_id, disable_env_checker=True, **kwargs)
        if scale == 1:
            return env
        return gymnasium.wrappers.TransformReward(env, lambda reward: reward * scale)

    config = PPOConfig().environment("race").debugging(seed=run.seed)
    config.rl_module(model_config=settings.pop("model", {}))
    config.env_runners(
        num_env_runners=runners,
        num_envs_per_env_runner=settings.pop("num_envs", runners) // max(runners, 1),
        env_to_module_connector=(lambda *_: MeanStdFilter()) if normalize else None,
        sample_timeout_s=None,
    )
    batch, minibatch = settings.pop("train_batch_size"), settings.pop("minibatch_size")
    share_among_learners(config, learners, batch, minibatch)
    config.training(**settings)
    start_ray(Path.home(), runners + learners)
    register_env("race", make_env)
    algorithm = config.build_algo()
    if log_std is not None:
        start_gently(algorithm, log_std)

    judge, has_finished = Judge(run), False
    while not has_finished:
        steps = int(algorithm.train()["num_env_steps_sampled_lifetime"])
        has_finished = judge.has_finished(steps, lambda: policy(algorithm, normalize))
    ray.shutdown()


def start_gently(algorithm: Any, log_std: float) -> None:
    """Actions near zero with little noise, as the other sides start. RLlib has no such setting."""
    weights = algorithm.learner_group.get_weights()
    module = weights["default_policy"]
    for name in [name for name in module if name.startswith("pi.net.")]:
        module[name] = module[name] * 0.01
    module["pi.log_std"] = np.full_like(module["pi.log_std"], log_std)
    algorithm.learner_group.set_weights(weights)
    algorithm.env_runner_group.sync_weights(
        from_worker_or_learner_group=algorithm.learner_group, inference_only=True
    )


def policy(algorithm: Any, normalize: bool) -> Policy:
    module = algorithm.get_module()
    distribution = module.get_inference_action_dist_cls()
    if normalize:
        [connector] = algorithm.env_runner._env_to_module[MeanStdFilter]
        [standardize] = connector._filters.values()

    def act(observations: np.ndarray) -> np.ndarray:
        seen = standardize(observations, update=False) if normalize else observations
        outputs = module.forward_inference({"obs": torch.from_numpy(seen).float()})
        chosen = distribution.from_logits(outputs["action_dist_inputs"]).to_deterministic()
        return chosen.sample().numpy()

    return act

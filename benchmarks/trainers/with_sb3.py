"""Stable-Baselines3's PPO, on its own vector envs of Gymnasium's."""

import sys

import torch
from judge import Judge, Policy, Run
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

_MUJOCO = {
    "num_envs": 64,
    "threads": 1,
    "normalize": True,
    "log_std": -1.0,
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 4,
    "learning_rate": 2e-3,
    "gamma": 0.98,
    "gae_lambda": 0.9,
    "max_grad_norm": 1.0,
}
SETTINGS = {
    "HalfCheetah-v5": _MUJOCO | {"n_steps": 16, "learning_rate": 3e-3},
    "Ant-v5": _MUJOCO | {"num_envs": 32, "n_steps": 64, "batch_size": 256, "learning_rate": 1e-3},
    # Sooner than RL Zoo's settings, those above, or a discount of 0.99.
    "CartPole-v1": _MUJOCO
    | {"num_envs": 32, "n_steps": 16, "batch_size": 256, "learning_rate": 3e-3},
}


class Judged(BaseCallback):
    def __init__(self, run: Run, envs: VecNormalize) -> None:
        super().__init__()
        self.run, self.envs, self.has_finished = run, envs, False

    def _on_training_start(self) -> None:
        self.judge = Judge(self.run)

    def _on_rollout_start(self) -> None:
        if self.num_timesteps:
            self.has_finished = self.judge.has_finished(self.num_timesteps, self.policy)

    def _on_step(self) -> bool:
        return not self.has_finished

    def policy(self) -> Policy:
        return lambda seen: self.model.predict(self.envs.normalize_obs(seen), deterministic=True)[0]


def train(run: Run) -> None:
    settings = dict(run.settings)
    torch.set_num_threads(settings.pop("threads"))
    torch.distributions.Distribution.set_default_validate_args(False)
    has_subprocesses, normalize = run.variant == "subprocesses", settings.pop("normalize")
    envs = make_vec_env(
        run.env_id,
        settings.pop("num_envs"),
        seed=run.seed,
        env_kwargs=run.env_kwargs,
        vec_env_cls=SubprocVecEnv if has_subprocesses else DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if has_subprocesses else {},
    )
    envs = VecNormalize(envs, norm_obs=normalize, norm_reward=normalize, gamma=settings["gamma"])
    network = {
        "activation_fn": torch.nn.ELU,
        "log_std_init": settings.pop("log_std"),
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }
    model = PPO("MlpPolicy", envs, policy_kwargs=network, seed=run.seed, device="cpu", **settings)
    model.learn(sys.maxsize, Judged(run, envs))
    envs.close()

"""Drives Sample Factory's sampling API. Its workers import this file too."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sample_factory.algo.sampling.simplified_sampling_api import SyncSamplingAPI
from sample_factory.algo.utils.context import global_model_factory
from sample_factory.algo.utils.env_info import extract_env_info
from sample_factory.algo.utils.make_env import make_env_func_batched
from sample_factory.algo.utils.rl_utils import samples_per_trajectory
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.encoder import Encoder
from sample_factory.utils.utils import log

from envscale.jobs.envs.families import family_of
from envscale.jobs.methods.python_envs import shared_reset_seconds, single_agent_env
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import EnvSpec, RankSpec

_ROLLOUT_STEPS = 8  # short, so that a window holds many trajectories


class Sampler(Stepper):
    def __init__(self, rank: RankSpec, policy: str, home: Path) -> None:
        self.episode_ends = []
        self._rank = rank
        log.setLevel(logging.WARNING)
        register_env("envscale", functools.partial(_make_env, rank.cell.env))
        if policy == "minimal":
            global_model_factory().register_encoder_factory(_BlindEncoder)
        config = _config(rank, policy, home)
        env = make_env_func_batched(config, env_config=None)
        env_info = extract_env_info(env, config)
        env.close()
        self._sampler = SyncSamplingAPI(config, env_info)
        self._sampler.start()
        self.run(config.num_workers * config.worker_num_splits)  # until its workers are up
        self.episode_ends.clear()

    def run(self, calls: int) -> int:
        steps = 0
        for _ in range(calls):
            trajectories = self._sampler.get_trajectories_sync()
            steps += samples_per_trajectory(trajectories)
            if self.episode_ends is not None:
                self.episode_ends.append(int(trajectories["dones"].sum()))
        return steps

    def time_reset(self) -> float:
        return shared_reset_seconds(_make_env(self._rank.cell.env), self._rank)

    def window_opens(self) -> None:
        """It samples ahead on its own. What has piled up was not made in the window."""
        self.run(self._sampler.traj_queue.qsize())
        if self.episode_ends:  # of steps that the timing loop has not made
            self.episode_ends.clear()

    def close(self) -> None:
        self._sampler.stop()


class _BlindEncoder(Encoder):  # type: ignore[misc]
    """The least inference that the sampler allows: a constant, so actions are random."""

    def __init__(self, config: Any, observation_space: Any) -> None:
        super().__init__(config)

    def forward(self, observations: dict[str, Any]) -> Any:
        return torch.zeros(len(next(iter(observations.values()))), 1)

    def get_out_size(self) -> int:
        return 1


class _WholeFrames(gym.ObservationWrapper):
    """That Gymnasium stacks frames lazily, and the sampler needs arrays."""

    def observation(self, observation: Any) -> Any:
        return np.asarray(observation)


def _config(rank: RankSpec, policy: str, home: Path) -> Any:
    workers = rank.placement.workers
    envs_per_worker = rank.num_envs // workers
    settings = {
        "env": "envscale",
        "train_dir": home,
        "log_to_file": False,
        "with_wandb": False,
        "device": "cpu",
        "seed": rank.seed,
        "num_workers": workers,
        "num_envs_per_worker": envs_per_worker,
        "worker_num_splits": 1 if envs_per_worker % 2 else 2,
        "policy_workers_per_policy": max(1, workers // 8),
        "batched_sampling": True,
        "rollout": _ROLLOUT_STEPS,
        "recurrence": 1,
        "use_rnn": False,
        "normalize_input": policy == "default",
        "decorrelate_envs_on_one_worker": False,
        "benchmark": True,
    }
    words = [f"--{name}={value}" for name, value in settings.items()]
    return parse_full_cfg(parse_sf_args(words)[0], words)


def _make_env(spec: EnvSpec, *_: Any, **__: Any) -> Any:
    if family_of(spec.id) == "mujoco" and spec.id not in gym.registry:
        spec = dataclasses.replace(spec, id=spec.id.replace("-v5", "-v4"))
    if family_of(spec.id) != "atari":
        return single_agent_env(spec)
    from ale_py.registration import register_v5_envs

    if spec.id not in gym.registry:  # under so old a Gymnasium, importing ale_py does not
        register_v5_envs()  # type: ignore[no-untyped-call]
    return _WholeFrames(single_agent_env(spec))

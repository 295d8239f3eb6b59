"""Drives RLlib. Import it only after `take_ray_offline`."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig, ppo
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.tune.registry import register_env

from envscale.jobs.envs.families import family_of
from envscale.jobs.envs.reference import make_env
from envscale.jobs.evidence import observe
from envscale.jobs.methods.python_envs import shared_reset_seconds
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import EnvSpec, RankSpec
from envscale.system.proc import process_tree

_FRAGMENT_STEPS = 64  # of each env, in one round of sampling alone
_PHASES = ("sampling", "learning", "sync")


def start_ray(home: Path, actors: int) -> None:
    ray.init(
        address="local",
        num_cpus=actors + 1,  # a reservation; the affinity mask decides what is used
        num_gpus=0,
        resources={"TPU": 0},  # or Ray may ask Google's metadata address about them
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(home),
    )


def share_among_learners(config: Any, learners: int, batch: int, minibatch: int) -> None:
    """RLlib's sizes are each learner's, so more learners would otherwise change the algorithm."""
    shares = max(1, learners)
    config.learners(num_learners=learners)
    config.training(
        train_batch_size_per_learner=batch // shares, minibatch_size=minibatch // shares
    )


class _Cluster(Stepper):
    """A Ray cluster of this one machine, with a PPO algorithm on it."""

    def __init__(self, rank: RankSpec, options: Mapping[str, Any], home: Path) -> None:
        self.options = options
        self.episode_ends = []
        self._rank = rank
        runners = options["env_runners"] or rank.placement.workers
        build = functools.partial(_rllib_env, rank.cell.env, options.get("inference", True))
        config = _config(build(), runners, rank.num_envs // runners, rank.seed)
        start_ray(home, runners + options.get("num_learners", 0))
        register_env("envscale", build)
        self.algorithm = self.configure(config).build_algo()

    def configure(self, config: Any) -> Any:
        return config

    def time_reset(self) -> float:
        return shared_reset_seconds(make_env(self._rank.cell.env), self._rank)

    def close(self) -> None:
        ray.shutdown()


class Sampling(_Cluster):
    def configure(self, config: Any) -> Any:
        round_steps = config.num_env_runners * config.num_envs_per_env_runner * _FRAGMENT_STEPS
        config.training(train_batch_size_per_learner=round_steps, minibatch_size=_FRAGMENT_STEPS)
        return config.env_runners(rollout_fragment_length=_FRAGMENT_STEPS)

    def run(self, calls: int) -> int:
        steps = 0
        for _ in range(calls):
            episodes = synchronous_parallel_sample(
                worker_set=self.algorithm.env_runner_group,
                concat=False,
                random_actions=not self.options["inference"],
                sample_timeout_s=None,
                _uses_new_env_runners=True,
            )
            steps += sum(episode.env_steps() for runner in episodes for episode in runner)
            if self.episode_ends is not None:
                self.episode_ends.append(sum(e.is_done for runner in episodes for e in runner))
        return steps


class Training(_Cluster):
    """Times the phases itself: RLlib's timers are slow moving averages."""

    def __init__(self, rank: RankSpec, options: Mapping[str, Any], home: Path) -> None:
        torch.set_num_threads(max(1, options["learner_threads"]))
        super().__init__(rank, options, home)
        self.call_limit = options["iterations"] or math.inf
        self._pids = process_tree()
        self._totals: dict[str, float] = defaultdict(float)
        self._steps = 0
        self._time("sampling", ppo, "synchronous_parallel_sample")
        self._time("learning", self.algorithm.learner_group, "update")
        self._time("sync", self.algorithm.env_runner_group, "sync_weights")
        self._time("iteration", self.algorithm, "train")

    def configure(self, config: Any) -> Any:
        sizes = self.options["train_batch_size"], self.options["minibatch_size"]
        share_among_learners(config, self.options["num_learners"], *sizes)
        config.training(num_epochs=self.options["num_epochs"], lr=self.options["lr"])
        if self.options["eval_episodes"]:
            # One env, as the first episodes to end among several would be the shortest ones.
            config.evaluation(
                evaluation_interval=1 << 30,
                evaluation_duration=self.options["eval_episodes"],
                evaluation_config=PPOConfig.overrides(num_envs_per_env_runner=1, explore=True),
            )
        return config

    def run(self, calls: int) -> int:
        before = self._steps
        for _ in range(calls):
            result = self.algorithm.train()
            self._steps = int(result["num_env_steps_sampled_lifetime"])
            if self.episode_ends is not None:
                self.episode_ends.append(int(result["env_runners"].get("num_episodes", 0)))
            self._totals["iterations"] += 1
        return self._steps - before

    def window_opens(self) -> None:
        self._totals.clear()

    def extras(self) -> dict[str, float]:
        totals = self._totals.copy()
        iterations = totals["iterations"]
        figures = {f"{name}_seconds": totals[name] / iterations for name in ("iteration", *_PHASES)}
        other = totals["iteration"] - sum(totals[phase] for phase in _PHASES)
        figures |= {"other_seconds": other / iterations, "iterations": iterations}
        for phase in ("sampling", "learning"):
            figures[f"{phase}_busy_cpus"] = totals[f"{phase}_cpu"] / totals[phase]
        if self.options["eval_episodes"]:
            reached = self.algorithm.evaluate()["env_runners"].get("episode_return_mean", math.nan)
            figures |= {"return": reached} if math.isfinite(reached) else {}
        return {name: float(value) for name, value in figures.items()}

    def _time(self, phase: str, owner: Any, name: str) -> None:
        function: Callable[..., Any] = getattr(owner, name)
        totals = self._totals

        def timed(*arguments: Any, **keywords: Any) -> Any:
            clocks, before = observe.cpu_clocks(self._pids), time.perf_counter()
            result = function(*arguments, **keywords)
            totals[phase] += time.perf_counter() - before
            totals[f"{phase}_cpu"] += observe.cpu_seconds_since(clocks)
            return result

        setattr(owner, name, timed)


def _config(env: Any, runners: int, envs_per_runner: int, seed: int) -> Any:
    config = (
        PPOConfig()
        .environment("envscale")
        .env_runners(
            num_env_runners=runners, num_envs_per_env_runner=envs_per_runner, sample_timeout_s=None
        )
        .fault_tolerance(restart_failed_env_runners=False)
        .debugging(seed=seed)
    )
    if agents := getattr(env, "possible_agents", None):
        config.multi_agent(
            policies=set(map(str, agents)), policy_mapping_fn=lambda agent, *_, **__: str(agent)
        )
    env.close()
    return config


def _rllib_env(spec: EnvSpec, for_network: bool, env_config: Any = None) -> Any:
    """The env, with observations in a form that RLlib's default networks take."""
    env = make_env(spec)
    if hasattr(env, "possible_agents"):
        return env if isinstance(env, gym.Env) else ParallelPettingZooEnv(env)
    if family_of(spec.id) == "atari":
        return _channels_last(env, for_network)
    flat = (
        isinstance(env.observation_space, gym.spaces.Box) and len(env.observation_space.shape) == 1
    )
    return env if flat else gym.wrappers.FlattenObservation(env)


def _channels_last(env: Any, scaled: bool) -> Any:
    def convert(stack: Any) -> Any:
        image = np.moveaxis(stack, 0, -1).reshape(*stack.shape[1:3], -1)
        return image / np.float32(255) if scaled else image

    brightest = convert(env.observation_space.high)
    space = gym.spaces.Box(np.zeros_like(brightest), brightest, dtype=brightest.dtype)
    return gym.wrappers.TransformObservation(env, convert, space)

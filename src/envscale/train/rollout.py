"""A rank's envs, and the batches that it collects from them.

Every draw goes by an env's number among all ranks' envs, so the ranks collect what one would.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor

from envscale.diagnose.timer import Timer
from envscale.pool.infos import floats_of_step
from envscale.train.config import Config
from envscale.train.networks import Agent
from envscale.train.spaces import Array, rows_of
from envscale.train.world import World


@dataclass
class Batch:
    """Each has the axes [step, env, ...]."""

    actor_rows: Tensor
    critic_rows: Tensor
    choices: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


def estimate_advantages(
    rewards: Array, values: Array, ended: Array, final_values: Array, config: Config
) -> Array:
    """GAE. `values` has one more step. Where an episode ended, its future is `final_values`."""
    advantages: Array = rewards + config.discount * np.where(ended, final_values, values[1:])
    advantages -= values[:-1]
    carried = ~ended * np.float32(config.discount * config.gae_lambda)
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += carried[step] * advantages[step + 1]
    return advantages


class Collector:
    """`envs` have the numbers `env_ids`, and restart in the step that ends an episode."""

    def __init__(
        self,
        envs: Any,
        env_ids: range,
        agent: Agent,
        config: Config,
        world: World,
    ) -> None:
        self.envs, self.env_ids, self.agent, self.config = envs, env_ids, agent, config
        self.world, self.timer = world, Timer(parallel=True)
        self.finished_returns: list[float] = []  # of the last batch
        self.last_floats: dict[str, Array] = {}  # the infos of its last step

    def reset(self, steps: int) -> None:
        """A run that goes on from `steps` gets new episodes and new noise."""
        seeds = [np.random.SeedSequence([self.config.seed, steps, each]) for each in self.env_ids]
        self._generators = [np.random.default_rng(seed.spawn(1)[0]) for seed in seeds]
        env_seeds = [int(seed.generate_state(1)[0] >> 1) for seed in seeds]  # ALE takes 31 bits
        self._observations = self.envs.reset(seed=env_seeds)[0]
        self._totals = np.zeros(len(self.env_ids))

    def collect(self) -> Batch:
        agent, policy, config = self.agent, self.agent.policy, self.config
        critic_parts = agent.architecture.critic_parts
        shape = config.rollout_steps, len(self.env_ids)
        rewards, final_values = np.zeros((2, *shape), np.float32)
        ended = np.zeros(shape, bool)
        actor_rows, critic_rows, outputs = [], [], []
        noise = self._noise()
        self.finished_returns = []
        for step in range(config.rollout_steps):
            with self.timer.inference:
                actor_rows.append(torch.from_numpy(rows_of(policy.parts, self._observations)))
                if agent.is_privileged:
                    critic_rows.append(torch.from_numpy(rows_of(critic_parts, self._observations)))
                outputs.append(policy.mlp.activations(policy.encoder(actor_rows[-1]))[-1])
                if not np.isfinite(outputs[-1].numpy()).all():
                    raise FloatingPointError("an observation or a weight is not finite")
                actions = policy.for_env(outputs[-1] + noise[step]).numpy()
            with self.timer.env:
                result = self.envs.step(actions)
            self.world.beat()
            self._observations, reward, terminated, truncated, info = result
            rewards[step], ended[step] = reward, terminated | truncated
            self._totals += reward
            if ended[step].any():
                self.finished_returns += self._totals[ended[step]].tolist()
                self._totals[ended[step]] = 0
                if (was_cut := truncated & ~terminated).any():
                    final_values[step, was_cut] = self._final_values(info["final_obs"][was_cut])
        self.last_floats = floats_of_step(info, ended[-1])

        with self.timer.inference:
            seen = torch.stack(actor_rows)
            critic_seen = torch.stack(critic_rows) if agent.is_privileged else seen
            last = torch.from_numpy(rows_of(critic_parts, self._observations))
            values = torch.cat([agent.values(critic_seen.flatten(0, 1)), agent.values(last)])
            values = values.view(-1, shape[1])
            means = torch.stack(outputs)
            choices = (means + noise).argmax(2) if agent.is_discrete else means + noise
            log_probs = agent.log_probs(means.flatten(0, 1), choices.flatten(0, 1)).view(shape)
        if config.clip_rewards:
            rewards = rewards.clip(-1, 1)
        gae = estimate_advantages(rewards, values.numpy(), ended, final_values, config)
        advantages = torch.from_numpy(gae)
        return Batch(seen, critic_seen, choices, log_probs, advantages, advantages + values[:-1])

    def _noise(self) -> Tensor:
        """To add to the actor's outputs. The largest logit plus Gumbel noise is a fair sample."""
        shape = self.config.rollout_steps, self.agent.architecture.actions.width
        if self.agent.is_discrete:
            return torch.from_numpy(np.stack([g.gumbel(size=shape) for g in self._generators], 1))
        draws = np.stack([g.standard_normal(shape, np.float32) for g in self._generators], 1)
        return torch.from_numpy(draws) * self.agent.log_std.exp()

    def _final_values(self, finals: Array) -> Array:
        """Of the last observations of episodes that a time limit cut short."""
        space = self.envs.single_observation_space
        empty: Any = create_empty_array(space, len(finals))
        rows = rows_of(self.agent.architecture.critic_parts, concatenate(space, finals, empty))
        return np.asarray(self.agent.values(torch.from_numpy(rows)))

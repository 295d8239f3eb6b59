"""Train with PPO on an envscale pool: python examples/ppo.py CartPole-v1"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

import envscale

DISCOUNT, GAE_LAMBDA, CLIP = 0.99, 0.95, 0.2
ROLLOUT_STEPS, EPOCHS, MINIBATCHES = 128, 4, 8


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    hidden = (nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


def convolutions(frames: int) -> nn.Sequential:
    """From frames of 84 x 84 to 256 features."""
    layers = (nn.Conv2d(frames, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU())
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 9 * 9, 256), nn.ReLU())


class Agent(nn.Module):
    def __init__(self, shape: tuple[int, ...], actions: spaces.Box | spaces.Discrete) -> None:
        super().__init__()
        self.sees_pixels = len(shape) == 3
        self.is_discrete = isinstance(actions, spaces.Discrete)
        self.trunk = convolutions(shape[0]) if self.sees_pixels else nn.Identity()
        features, outputs = 256 if self.sees_pixels else shape[0], spaces.flatdim(actions)
        self.actor, self.critic = perceptron(features, outputs), perceptron(features, 1)
        self.actor[-1].weight.data *= 0.01  # start with no preference
        self.log_spread = nn.Parameter(torch.full((outputs,), -1.0))

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        features = self.trunk(observations / 255 if self.sees_pixels else observations.float())
        choices, values = self.actor(features), self.critic(features).squeeze(1)
        if self.is_discrete:
            return Categorical(logits=choices), values
        return Independent(Normal(choices, self.log_spread.exp()), 1), values


@torch.no_grad()
def rollouts(envs: VectorEnv, agent: Agent, seed: int) -> Iterator[list[Tensor]]:
    """Batches of observations, actions, their log probabilities, advantages and returns.

    The step after an episode's last only resets the env, so it is left out. Its observation is the
    episode's last, whose value stands for the future that a time limit cut off.
    """
    observations = torch.as_tensor(envs.reset(seed=seed)[0])
    ended = torch.zeros(envs.num_envs, dtype=torch.bool)
    space = envs.single_action_space
    while True:
        steps = []
        for _ in range(ROLLOUT_STEPS):
            policy, values = agent(observations)
            actions = policy.sample()
            sent = (
                actions.numpy()
                if agent.is_discrete
                else actions.numpy().clip(space.low, space.high)
            )
            following, rewards, terminated, truncated = map(torch.as_tensor, envs.step(sent)[:4])
            taken = (observations, actions, policy.log_prob(actions))
            steps.append((*taken, values, rewards.float(), terminated, ~ended))
            observations, ended = following, terminated | truncated

        *taken, values, rewards, terminated, is_real = map(torch.stack, zip(*steps, strict=True))
        next_values = torch.cat([values[1:], agent(observations)[1][None]])
        advantages = (rewards + DISCOUNT * next_values * ~terminated - values) * is_real
        for step in reversed(range(ROLLOUT_STEPS - 1)):
            advantages[step] += DISCOUNT * GAE_LAMBDA * advantages[step + 1] * is_real[step]
        yield [each[is_real] for each in (*taken, advantages, advantages + values)]


def improve(agent: Agent, optimizer: torch.optim.Optimizer, batch: list[Tensor]) -> None:
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(batch[0])).tensor_split(MINIBATCHES):
            observations, actions, old_log_probs, advantages, returns = (x[rows] for x in batch)
            policy, values = agent(observations)
            ratios = (policy.log_prob(actions) - old_log_probs).exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            gain = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
            bonus = 0.01 * policy.entropy() if agent.sees_pixels else 0
            optimizer.zero_grad()
            (0.5 * (values - returns) ** 2 - gain - bonus).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()


def train(env_id: str, steps: int, num_envs: int, seed: int) -> None:
    torch.manual_seed(seed)
    with envscale.make(env_id, num_envs) as pool:
        agent = Agent(pool.single_observation_space.shape, pool.single_action_space)
        envs = scores = RecordEpisodeStatistics(pool, buffer_length=20)
        if not agent.sees_pixels:
            envs = NormalizeReward(NormalizeObservation(envs), DISCOUNT)
        rate = 2.5e-4 if agent.sees_pixels else 1e-3
        optimizer = torch.optim.Adam(agent.parameters(), rate, eps=1e-5)
        batches, batch_steps = rollouts(envs, agent, seed), ROLLOUT_STEPS * num_envs
        start = time.perf_counter()
        for done in range(0, steps, batch_steps):
            optimizer.param_groups[0]["lr"] = rate * (1 - done / steps)
            improve(agent, optimizer, next(batches))
            score = f"{np.mean(scores.return_queue):.1f}" if scores.return_queue else "-"
            print(
                f"{done + batch_steps} steps, {time.perf_counter() - start:.0f} s, return {score}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_id", help="such as CartPole-v1, Ant-v5 or ALE/Pong-v5")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--num-envs", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--torch-threads", type=int, default=1)
    arguments = vars(parser.parse_args())
    torch.set_num_threads(arguments.pop("torch_threads"))
    train(**arguments)

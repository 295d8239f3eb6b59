"""Train with PPO on an envscale pool: python examples/ppo.py HalfCheetah-v5 --engine lanes"""

import argparse
import json
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from torch import Tensor, nn

import envscale

DISCOUNT, GAE_LAMBDA, CLIP = 0.98, 0.9, 0.2
BATCH_STEPS, EPOCHS, MINIBATCHES = 2048, 4, 4
WANTED_KL = 0.03  # the learning rate follows this, so it needs no schedule
LOG_SPREAD = -1.0
INPUTS = {"Ant-v5": 27}  # the rest are contact forces, which only slow its learning


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    hidden = (nn.Linear(inputs, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU())
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


def convolutions(frames: int) -> nn.Sequential:
    """From frames of 84 x 84 to 256 features."""
    layers = (nn.Conv2d(frames, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU())
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 9 * 9, 256), nn.ReLU())


class Moments:
    """The mean and standard deviation of all the rows that it has seen."""

    def __init__(self) -> None:
        self.rows, self.mean, self.std = 0, torch.tensor(0.0), torch.tensor(1.0)

    def update(self, batch: Tensor) -> None:
        self.rows += len(batch)
        share, shift = len(batch) / self.rows, batch.mean(0) - self.mean
        variance = torch.lerp(self.std**2, batch.var(0), share) + share * (1 - share) * shift**2
        self.mean, self.std = self.mean + share * shift, variance.sqrt().clamp(min=1e-3)


class Agent(nn.Module):
    def __init__(self, env_id: str, observations: spaces.Space, actions: spaces.Space) -> None:
        super().__init__()
        self.actions = actions
        self.is_discrete = isinstance(actions, spaces.Discrete)
        self.sees_pixels = len(observations.shape) == 3
        self.inputs = INPUTS.get(env_id, observations.shape[0])
        self.seen, self.returns = Moments(), Moments()
        self.trunk = convolutions(self.inputs) if self.sees_pixels else nn.Identity()
        features, outputs = 256 if self.sees_pixels else self.inputs, spaces.flatdim(actions)
        self.actor, self.critic = perceptron(features, outputs), perceptron(features, 1)
        for parameter in self.actor[-1].parameters():
            parameter.data *= 0.01  # start with no preference
        self.log_spread = nn.Parameter(torch.full((outputs,), LOG_SPREAD))

    def look(self, observations: np.ndarray) -> Tensor:
        seen = torch.from_numpy(observations[:, : self.inputs])
        return seen.clone() if self.sees_pixels else seen.to(torch.float32, copy=True)

    def features(self, seen: Tensor) -> Tensor:
        if self.sees_pixels:
            return self.trunk(seen / 255)
        return ((seen - self.seen.mean) / self.seen.std).clamp(-5, 5)

    def act(self, seen: Tensor, explore: bool = True) -> Tensor:
        outputs = self.actor(self.features(seen))
        if self.is_discrete:
            return outputs.softmax(1).multinomial(1)[:, 0] if explore else outputs.argmax(1)
        return outputs + self.log_spread.exp() * torch.randn_like(outputs) if explore else outputs

    def to_env(self, actions: Tensor) -> np.ndarray:
        chosen = actions.numpy()
        return chosen if self.is_discrete else chosen.clip(self.actions.low, self.actions.high)

    def forward(self, seen: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The actions' log probabilities, but for a constant, and the standardised values."""
        features = self.features(seen)
        outputs, values = self.actor(features), self.critic(features)[:, 0]
        if self.is_discrete:
            return outputs.log_softmax(1).gather(1, actions[:, None])[:, 0], values
        errors = (actions - outputs) / self.log_spread.exp()
        return -0.5 * errors.square().sum(1) - self.log_spread.sum(), values


@torch.no_grad()
def rollouts(
    envs: VectorEnv, agent: Agent, observations: np.ndarray, scores: deque[float]
) -> Iterator[list[Tensor]]:
    """Batches of observations, actions, their log probabilities, advantages and returns.

    The step after an episode's last only resets the env, so it is left out. Its observation is the
    episode's last, whose value stands for the future that a time limit cut off.
    """
    seen, count = agent.look(observations), len(observations)
    ended, totals = np.zeros(count, bool), np.zeros(count)
    while True:
        taken, results = [], []
        for _ in range(rollout_steps(count)):
            taken.append((seen, actions := agent.act(seen)))
            observations, rewards, terminated, truncated, _ = envs.step(agent.to_env(actions))
            results.append((rewards.astype(np.float32), ~terminated, ~ended))
            seen, ended = agent.look(observations), terminated | truncated
            totals += rewards
            scores.extend(totals[ended])
            totals[ended] = 0

        all_seen, all_actions = map(torch.cat, zip(*taken, (seen, actions), strict=True))
        log_probs, values = agent(all_seen, all_actions)
        values = (values * agent.returns.std + agent.returns.mean).view(-1, count).numpy()
        rewards, goes_on, is_real = map(np.stack, zip(*results, strict=True))
        advantages = (rewards + DISCOUNT * values[1:] * goes_on - values[:-1]) * is_real
        for step in reversed(range(len(rewards) - 1)):
            advantages[step] += DISCOUNT * GAE_LAMBDA * advantages[step + 1] * is_real[step]
        targets = (torch.from_numpy(x).flatten() for x in (advantages, advantages + values[:-1]))
        rows = torch.from_numpy(np.flatnonzero(is_real))
        yield [each[rows] for each in (all_seen, all_actions, log_probs, *targets)]


def rollout_steps(num_envs: int) -> int:
    return max(16, BATCH_STEPS // num_envs)


def improve(agent: Agent, optimizer: torch.optim.Optimizer, batch: list[Tensor]) -> None:
    seen, actions, old_log_probs, advantages, returns = batch
    agent.returns.update(returns)
    returns = (returns - agent.returns.mean) / agent.returns.std
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    if agent.sees_pixels:
        advantages -= 0.01 * old_log_probs  # favour entropy, since rewards are rare
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(seen)).tensor_split(MINIBATCHES):
            log_probs, values = agent(seen[rows], actions[rows])
            ratios, gains = (log_probs - old_log_probs[rows]).exp(), advantages[rows]
            gain = torch.min(ratios * gains, ratios.clamp(1 - CLIP, 1 + CLIP) * gains)
            optimizer.zero_grad()
            ((values - returns[rows]).square() - gain).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 1.0, foreach=True)
            optimizer.step()
    kl = (ratios - 1 - ratios.log()).mean().item()
    settings = optimizer.param_groups[0]
    rate = settings["lr"] * (1.1 if kl < WANTED_KL else 1 / 1.1)
    settings["lr"] = min(rate, 2.5e-4 if agent.sees_pixels else 3e-3)
    if not agent.sees_pixels:
        agent.seen.update(seen)


def train(envs: VectorEnv, agent: Agent, observations: np.ndarray) -> Iterator[tuple[int, float]]:
    """After each update: the steps so far, and the mean return of the last 20 episodes."""
    rate = 2.5e-4 if agent.sees_pixels else 1e-3
    optimizer = torch.optim.Adam(agent.parameters(), rate, eps=1e-5, fused=True)
    scores: deque[float] = deque(maxlen=20)
    batch_steps = len(observations) * rollout_steps(len(observations))
    for updates, batch in enumerate(rollouts(envs, agent, observations, scores), 1):
        improve(agent, optimizer, batch)
        yield updates * batch_steps, float(np.mean(scores)) if scores else math.nan


@torch.no_grad()
def episode_returns(envs: VectorEnv, agent: Agent, seed: int) -> np.ndarray:
    """Of one episode in each env, without exploration."""
    observations, _ = envs.reset(seed=seed)
    totals, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while running.any():
        actions = agent.to_env(agent.act(agent.look(observations), explore=False))
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        totals += rewards * running
        running &= ~(terminated | truncated)
    return totals


def evaluate(envs: VectorEnv, agent: Agent, seed: int) -> float:
    return float(episode_returns(envs, agent, seed).mean())


def gymnasium_envs(env_id: str, count: int) -> VectorEnv:
    if env_id.startswith("ALE/"):
        return gymnasium.make_vec(f"ale_py:{env_id}", count)
    return gymnasium.make_vec(env_id, count, "sync")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_id", help="such as CartPole-v1, Ant-v5 or ALE/Pong-v5")
    parser.add_argument("--engine", default="auto", help="lanes is the fastest, where it applies")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--workers", type=int, help="threads that step envs (default: all CPUs)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--torch-threads", type=int, default=1)
    parser.add_argument("--evaluate", type=int, default=0, metavar="N", help="episodes at the end")
    args = parser.parse_args()
    torch.set_num_threads(args.torch_threads)
    torch.manual_seed(args.seed)

    with envscale.make(
        args.env_id, args.num_envs, num_threads=args.workers, engine=args.engine
    ) as envs:
        agent = Agent(args.env_id, envs.single_observation_space, envs.single_action_space)
        start = time.perf_counter()
        for steps, score in train(envs, agent, envs.reset(seed=args.seed)[0]):
            shown = "-" if math.isnan(score) else f"{score:.1f}"
            print(f"{steps} steps, {time.perf_counter() - start:.0f} s, return {shown}")
            if steps >= args.steps:
                break
    metrics = {"steps": steps} if math.isnan(score) else {"steps": steps, "return": score}
    if args.evaluate:
        envs = gymnasium_envs(args.env_id, args.evaluate)
        metrics["evaluation"] = evaluate(envs, agent, args.seed + args.num_envs)
        print(f"{args.evaluate} episodes in Gymnasium, return {metrics['evaluation']:.1f}")
    if path := os.environ.get("ENVSCALE_METRICS"):
        with Path(path).open("a") as file:
            print(json.dumps(metrics), file=file)


if __name__ == "__main__":
    main()

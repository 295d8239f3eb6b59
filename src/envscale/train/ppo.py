"""PPO's update, of which each rank computes its envs' share.

All parameters are views of one flat tensor, and so are their gradients. The ranks sum that once a
minibatch, and each then takes the same step.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from envscale.train.config import Config
from envscale.train.networks import Agent, Moments
from envscale.train.rollout import Batch
from envscale.train.world import World

_CHUNK = 1024  # rows that go through the networks at once, so that they stay in the cache
_BETAS, _EPSILON = (0.9, 0.999), 1e-5  # Adam's


class Learner:
    def __init__(self, agent: Agent, env_ids: range, config: Config, world: World) -> None:
        self.agent, self.env_ids, self.config, self.world = agent, env_ids, config, world
        parameters = list(agent.parameters())
        self.weights = torch.cat([each.detach().flatten() for each in parameters])
        self.gradient = torch.zeros_like(self.weights)
        sizes = [each.numel() for each in parameters]
        views = zip(parameters, self.weights.split(sizes), self.gradient.split(sizes), strict=True)
        for parameter, weights, gradient in views:
            parameter.data, parameter.grad = weights.view_as(parameter), gradient.view_as(parameter)
        self.adam_moments = torch.zeros(2, len(self.weights))
        self.adam_steps = 0
        self.rate_factor = 1.0  # it follows the KL divergence

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("adam_moments", "adam_steps", "rate_factor")}

    def update(self, batch: Batch, steps: int) -> dict[str, float]:
        """Learn from the batch that follows `steps` earlier steps."""
        config = self.config
        samples = self._standardised(batch)
        rate = config.learning_rate * (self.rate_factor if config.target_kl else 1)
        if config.anneal:
            rate *= max(0, 1 - steps / config.steps)
        generator = np.random.default_rng([config.seed, steps])  # the same on all ranks
        sums = np.zeros(3)
        for _ in range(config.epochs):
            sums[:] = 0
            for rows in self._minibatches(generator):
                self.gradient.zero_()
                for start in range(0, len(rows), _CHUNK):
                    chunk = torch.from_numpy(rows[start : start + _CHUNK])
                    sums += self.add_gradient(*(each.index_select(0, chunk) for each in samples))
                self.world.sum(self.gradient.numpy())
                self._step(rate)
                self.world.beat()
        self.world.sum(sums)
        kl, value_loss, entropy = (sums / config.batch_size).tolist()
        if config.target_kl is not None:
            change = (config.target_kl / max(kl, 1e-12)) ** 0.25
            self.rate_factor = min(1.0, max(1e-3, self.rate_factor * min(max(change, 0.7), 1.2)))
        return {"kl": kl, "value_loss": value_loss, "entropy": entropy, "learning_rate": rate}

    def _standardised(self, batch: Batch) -> list[Tensor]:
        """The arguments of `add_gradient`, by the statistics of all ranks."""
        agent, world = self.agent, self.world
        inputs = [batch.actor_rows.flatten(0, 1)]
        encoders = [] if agent.policy.sees_image else [agent.policy.encoder]
        if agent.is_privileged:
            inputs.append(batch.critic_rows.flatten(0, 1))
            encoders.append(agent.critic_encoder)
        for index, moments in enumerate(encoders):
            moments.update(inputs[index], world)
            inputs[index] = moments(inputs[index])
        agent.returns.update(batch.returns.view(-1, 1), world)
        returns = (batch.returns.flatten() - agent.returns.mean) / agent.returns.std
        spread = Moments(1)
        spread.update(batch.advantages.view(-1, 1), world)
        advantages = (batch.advantages.flatten() - spread.mean) / spread.std
        numbers = torch.stack([batch.log_probs.flatten(), advantages, returns], 1)
        return [batch.choices.flatten(0, 1), numbers, *inputs]

    def _minibatches(self, generator: np.random.Generator) -> list[Any]:
        """This rank's rows of each. Every env gives each minibatch as many steps, within one."""
        config = self.config
        by_step = generator.permutation(config.rollout_steps)
        by_env = generator.permutation(config.num_envs)[self.env_ids.start : self.env_ids.stop]
        numbers = (by_step[:, None] + by_env) % config.minibatches
        return [np.flatnonzero(numbers == each) for each in range(config.minibatches)]

    def add_gradient(self, choices: Tensor, numbers: Tensor, *inputs: Tensor) -> list[float]:
        """Of the sum of these samples' losses: the clipped surrogate, half the squared error of
        the value, and the entropy's bonus. Returns the sums of KL, squared error and entropy.
        """
        agent, config, actor = self.agent, self.config, self.agent.policy.mlp
        old_log_probs, advantages, returns = numbers.numpy().T
        if agent.policy.sees_image:
            features = agent.policy.encoder(inputs[0])
            inputs = (features.detach(),)

        activations = actor.activations(inputs[0])
        if agent.is_discrete:
            all_log_probs = activations[-1].T.log_softmax(0).numpy()  # [choice, sample]
            chosen = choices.numpy(), np.arange(len(choices))
            log_probs = all_log_probs[chosen]
        else:
            log_std = agent.log_std.numpy()
            precision = np.exp(-2 * log_std)
            errors = (choices - activations[-1]).numpy()
            log_probs = np.square(errors) @ (-0.5 * precision) - log_std.sum()
        log_ratios = np.minimum(log_probs - old_log_probs, 20)
        ratios = np.exp(log_ratios)
        is_clipped = (ratios - 1) * np.sign(advantages) > config.clip
        slopes = np.where(is_clipped, 0, -ratios * advantages)  # of the loss, by the log_prob
        if agent.is_discrete:
            probs = np.exp(all_log_probs)
            entropies = -(probs * all_log_probs).sum(0)
            by_logit = probs * (config.entropy * (all_log_probs + entropies) - slopes)
            by_logit[chosen] += slopes
            by_output, entropy = by_logit.T, entropies.sum()
        else:
            by_output = errors * slopes[:, None] * precision
            by_log_std = slopes @ np.square(errors) * precision - slopes.sum()
            agent.log_std.grad.numpy()[:] += by_log_std - config.entropy * len(slopes)
            entropy = len(slopes) * (log_std + math.log(2 * math.pi * math.e) / 2).sum()
        from_actor = actor.backward(activations, torch.from_numpy(by_output))

        activations = agent.critic.activations(inputs[-1])
        misses = activations[-1].numpy()[:, 0] - returns
        from_critic = agent.critic.backward(activations, torch.from_numpy(misses[:, None]))
        if agent.policy.sees_image:
            first_weights = actor.layers[0][0], agent.critic.layers[0][0]
            features.backward(from_actor @ first_weights[0] + from_critic @ first_weights[1])
        return [(ratios - 1 - log_ratios).sum(), misses @ misses, entropy]

    def _step(self, rate: float) -> None:
        """Adam, on the clipped mean gradient. Importing torch.optim would take over a second."""
        config, gradient, (mean, square) = self.config, self.gradient, self.adam_moments
        samples = config.batch_size / config.minibatches
        norm = math.sqrt(gradient.dot(gradient)) / samples
        if not math.isfinite(norm):
            raise FloatingPointError("the loss is not finite")
        gradient *= config.max_grad_norm / max(norm, config.max_grad_norm) / samples
        self.adam_steps += 1
        first, second = (1 - beta**self.adam_steps for beta in _BETAS)
        mean.lerp_(gradient, 1 - _BETAS[0])
        square.lerp_(gradient.square_(), 1 - _BETAS[1])
        scale = torch.sqrt(square, out=gradient).add_(_EPSILON * math.sqrt(second))
        self.weights.addcdiv_(mean, scale, value=-rate * math.sqrt(second) / first)

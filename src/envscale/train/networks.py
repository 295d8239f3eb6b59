"""The actor and the critic, and the policy that is left when training ends."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from envscale.errors import UsageError, unknown_name
from envscale.train.spaces import Actions, Array, Part, rows_of
from envscale.train.world import World

_aten = torch.ops.aten
# Each works in place: the function, and the gradient `g` through it, from its output `y`.
_ACTIVATIONS: dict[str, Any] = {
    "relu": (torch.relu_, lambda g, y: _aten.threshold_backward.grad_input(g, y, 0, grad_input=g)),
    "tanh": (torch.tanh_, lambda g, y: _aten.tanh_backward.grad_input(g, y, grad_input=g)),
    "elu": (
        nn.functional.elu_,
        lambda g, y: _aten.elu_backward.grad_input(g, 1, 1, 1, True, y, grad_input=g),
    ),
}
_IMAGE_FEATURES = 256
_LARGEST_INPUT = 5.0  # in standard deviations


@dataclass
class Architecture:
    actor_parts: list[Part]
    critic_parts: list[Part]
    actions: Actions
    hidden: list[int]
    activation: str


class Mlp(nn.Module):  # type: ignore[misc]
    """A perceptron with its own backward pass, since autograd costs more than a small one does."""

    def __init__(self, widths: list[int], activation: str, last_gain: float) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise UsageError(unknown_name("activation", activation, _ACTIVATIONS))
        self.activate, self.through_activation = _ACTIVATIONS[activation]
        self.linears = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        self.requires_grad_(False)
        self.layers = [(linear.weight, linear.bias) for linear in self.linears]  # quicker to reach
        for parameter in self.layers[-1]:
            parameter *= last_gain

    def activations(self, inputs: Tensor) -> list[Tensor]:
        """The input of each layer, and then the output."""
        values = [inputs]
        for weight, bias in self.layers:
            if len(values) > 1:
                self.activate(values[-1])
            values.append(nn.functional.linear(values[-1], weight, bias))
        return values

    def forward(self, inputs: Tensor) -> Tensor:
        """Through the modules: an export would take `layers` for constants, not parameters."""
        for index, linear in enumerate(self.linears):
            inputs = linear(self.activate(inputs) if index else inputs)
        return inputs

    def backward(self, activations: list[Tensor], gradient: Tensor) -> Tensor:
        """Add to each parameter's `grad`. Returns the gradient at the first layer's output."""
        for index in reversed(range(len(self.layers))):
            (weight, bias), inputs = self.layers[index], activations[index]
            weight.grad.addmm_(gradient.T, inputs)
            bias.grad.add_(gradient.sum(0))
            if index:
                gradient = self.through_activation(gradient.mm(weight), inputs)
        return gradient


class Moments(nn.Module):  # type: ignore[misc]
    """The mean and standard deviation of all rows so far, on all ranks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(3, width, dtype=torch.float64))  # of 1, x and x²
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def update(self, rows: Tensor, world: World) -> None:
        sums = torch.zeros_like(self.sums)
        sums[0] = len(rows)
        for chunk in rows.split(512):
            exact = chunk.double()
            sums[1] += exact.sum(0)
            sums[2] += exact.square_().sum(0)
        world.sum(sums.numpy())
        self.sums += sums
        mean, mean_square = self.sums[1:] / self.sums[0]
        self.mean.copy_(mean)
        self.std.copy_((mean_square - mean**2).clamp(min=1e-8).sqrt())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean).div_(self.std).clamp_(-_LARGEST_INPUT, _LARGEST_INPUT)


class Convolutions(nn.Module):  # type: ignore[misc]
    """From rows of bytes to features, with the network of the first DQN paper."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__()
        self.shape = shape = shape if len(shape) == 3 else [1, *shape]
        self.axes = (0, 3, 1, 2) if shape[2] < shape[0] else (0, 1, 2, 3)  # channels come first
        example = torch.zeros(1, *shape).permute(self.axes)
        first, second = nn.Conv2d(example.shape[1], 16, 8, 4), nn.Conv2d(16, 32, 4, 2)
        last = nn.Linear(second(first(example)).numel(), _IMAGE_FEATURES)
        for layer in (first, second, last):
            nn.init.kaiming_normal_(layer.weight)
        self.layers = nn.Sequential(
            first, nn.ReLU(True), second, nn.ReLU(True), nn.Flatten(), last, nn.ReLU(True)
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(rows.unflatten(1, self.shape).permute(self.axes).float() / 255)


def _rounded_down(values: Any) -> Tensor:
    """To float32. The nearest one may be outside a Box of float64."""
    exact = torch.tensor(values, dtype=torch.float64)
    nearest = exact.float()
    return torch.where(nearest > exact, nearest.nextafter(torch.tensor(-math.inf)), nearest)


class Policy(nn.Module):  # type: ignore[misc]
    """The actor. Its `forward` takes rows, and gives the env's actions without exploration."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.parts, actions = architecture.actor_parts, architecture.actions
        self.start, self.sees_image = actions.start, self.parts[0].is_image
        width = _IMAGE_FEATURES if self.sees_image else sum(part.width for part in self.parts)
        self.encoder = Convolutions(self.parts[0].shape) if self.sees_image else Moments(width)
        widths = [width, *architecture.hidden, actions.width]
        self.mlp = Mlp(widths, architecture.activation, last_gain=0.01)
        if self.start is None:
            # Outputs of -1 and 1 are the bounds. Some envs write float32's limits for none.
            self.low, self.high = (
                -_rounded_down(np.negative(actions.low)),
                _rounded_down(actions.high),
            )
            is_bounded = self.high - self.low < 1e9
            least = torch.zeros_like(self.low).clamp(self.low, self.high)
            self.middle = torch.where(is_bounded, (self.high + self.low) / 2, least)
            self.reach = torch.where(is_bounded, (self.high - self.low) / 2, 1)

    def for_env(self, outputs: Tensor) -> Tensor:
        if self.start is not None:
            return outputs.argmax(1) + self.start
        shaped = outputs.reshape(-1, *self.low.shape)
        return torch.addcmul(self.middle, shaped, self.reach).clamp_(self.low, self.high)

    def forward(self, rows: Tensor) -> Tensor:
        return self.for_env(self.mlp(self.encoder(rows)))

    def act(self, observations: Any) -> Array:
        """From a batch of the env's observations to their actions."""
        with torch.no_grad():
            return np.asarray(self(torch.from_numpy(rows_of(self.parts, observations))))


class Agent(nn.Module):  # type: ignore[misc]
    """The policy, and what only training needs. The critic gives standardised returns."""

    def __init__(self, architecture: Architecture, initial_std: float = 1.0) -> None:
        super().__init__()
        self.architecture, self.policy = architecture, Policy(architecture)
        self.is_discrete = architecture.actions.start is not None
        self.is_privileged = architecture.critic_parts != architecture.actor_parts
        width = self.policy.mlp.linears[0].in_features
        if self.is_privileged:
            width = sum(part.width for part in architecture.critic_parts)
        self.critic_encoder = Moments(width) if self.is_privileged else self.policy.encoder
        self.critic = Mlp([width, *architecture.hidden, 1], architecture.activation, last_gain=1)
        self.returns = Moments(1)
        stds = [] if self.is_discrete else [math.log(initial_std)] * architecture.actions.width
        self.log_std = nn.Parameter(torch.tensor(stds), requires_grad=False)

    def values(self, rows: Tensor) -> Tensor:
        with torch.no_grad():
            outputs = [self.critic(self.critic_encoder(chunk)) for chunk in rows.split(512)]
        return torch.cat(outputs)[:, 0] * self.returns.std + self.returns.mean

    def log_probs(self, outputs: Tensor, choices: Tensor) -> Tensor:
        """But for a constant. A choice is an index, or the actor's outputs plus noise."""
        if self.is_discrete:
            return outputs.log_softmax(1).gather(1, choices[:, None])[:, 0]
        errors = (choices - outputs) / self.log_std.exp()
        return -0.5 * errors.square().sum(1) - self.log_std.sum()

"""The trainer in the test's own process. PyTorch is imported on use, since that takes seconds."""

from requirements import need_module

from envscale.train.config import compose
from envscale.train.world import World

SMALL = ["num_envs=4", "rollout_steps=8", "hidden=[8]", "epochs=2", "minibatches=2"]


def loop():
    need_module("torch")
    need_module("tensorboard")
    from envscale.train import loop

    return loop


def trainer(env, *overrides):
    return loop().Trainer(compose(env, [*SMALL, *overrides]), World())


def train(env, out, *overrides):
    return loop().train(compose(env, [*SMALL, f"out={out}", *overrides]), World())

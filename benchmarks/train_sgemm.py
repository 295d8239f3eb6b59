"""How near the trainer's update comes to the speed of sgemm, on one core and in CPU time.

The work counted is the matrix products of the actor and the critic, forwards and backwards.
The time is all of an update's: statistics, shuffling, activations, the loss and Adam too.
"""

import argparse
import time

import harness
import torch

from envscale.train.config import compose
from envscale.train.loop import Trainer
from envscale.train.world import World

CASES = {"64,64": 64, "128,128": 128, "256,256": 320, "512,256,128": 320}  # widths, and envs


def seconds(work) -> float:
    start = time.thread_time()
    work()
    return time.thread_time() - start


def measure(trainer: Trainer, repeats: int) -> list[str]:
    """The least time of each, since other work on the machine only adds to it."""
    config, agent, batch = trainer.config, trainer.agent, trainer.collect()
    flops = 0
    for mlp in (agent.policy.mlp, agent.critic):
        sizes = [weight.numel() for weight, _ in mlp.layers]
        flops += 6 * sum(sizes) - 2 * sizes[0]  # the inputs need no gradient
    square, product = torch.randn(512, 512), torch.empty(512, 512)
    works = (
        trainer.collect,
        lambda: trainer.update(batch),
        lambda: torch.mm(square, square, out=product),
    )
    times = [[seconds(work) for work in works] for _ in range(repeats)]
    collecting, updating, multiplying = map(min, zip(*times, strict=True))
    per_sample = updating / config.batch_size / config.epochs
    reached, limit = flops / per_sample, 2 * 512**3 / multiplying
    micros = [f"{1e6 * each:.2f}" for each in (collecting / config.batch_size, per_sample)]
    return [*micros, f"{reached / 1e9:.0f} of {limit / 1e9:.0f}", f"{reached / limit:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args()
    titles = (
        "Minibatch",
        "Collecting, µs a step",
        "Update, µs a sample and epoch",
        "GFLOP/s",
        "Share",
    )
    harness.print_header("HalfCheetah on lanes", *titles)
    for hidden, num_envs in CASES.items():
        settings = f"hidden=[{hidden}] num_envs={num_envs} rollout_steps=32 minibatches=4 epochs=4"
        config = compose("HalfCheetah-v5", ["engine=lanes", *settings.split()])
        with Trainer(config, World()) as trainer:
            figures = measure(trainer, args.repeats)
        harness.print_row(hidden.replace(",", "-"), f"{config.batch_size // 4:,}", *figures)


if __name__ == "__main__":
    main()

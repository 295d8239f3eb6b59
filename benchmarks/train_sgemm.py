"""How near the trainer's update comes to the speed of sgemm, on one core and in CPU time.

The work counted is the matrix products of the actor and the critic, forwards and backwards.
The time is all of an update's: statistics, shuffling, activations, the loss and Adam too.
"""

import argparse
import time

import harness
import torch

from envscale.study.notation import plain
from envscale.train.config import compose
from envscale.train.loop import Trainer
from envscale.train.world import World

CASES = {"64,64": 64, "128,128": 128, "256,256": 320, "512,256,128": 320}  # widths, and envs


def seconds(work) -> float:
    start = time.thread_time()
    work()
    return time.thread_time() - start


def figures_of(trainer: Trainer, turns: int) -> dict[str, float]:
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
    times = [[seconds(work) for work in works] for _ in range(turns)]
    collecting, updating, multiplying = map(min, zip(*times, strict=True))
    per_sample = updating / config.batch_size / config.epochs
    reached, limit = flops / per_sample, 2 * 512**3 / multiplying
    return {
        "Collecting, µs a step": 1e6 * collecting / config.batch_size,
        "Update, µs a sample and epoch": 1e6 * per_sample,
        "Update, % of sgemm's speed": 100 * reached / limit,
    }


def measure(args: argparse.Namespace) -> dict[tuple[str, str], float]:
    figures = {}
    for hidden, num_envs in CASES.items():
        settings = f"hidden=[{hidden}] num_envs={num_envs} rollout_steps=32 minibatches=4 epochs=4"
        config = compose("HalfCheetah-v5", ["engine=lanes", *settings.split()])
        row = f"{hidden.replace(',', '-')}, minibatches of {config.batch_size // 4:,}"
        with Trainer(config, World()) as trainer:
            found = figures_of(trainer, args.turns)
        figures |= {(row, title): value for title, value in found.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=6, help="fresh processes (%(default)s)")
    parser.add_argument("--turns", type=int, default=3, help="timings in each (%(default)s)")
    args = parser.parse_args()
    found = harness.repeated(measure, args)
    rows, titles = (dict.fromkeys(each) for each in zip(*found, strict=True))
    harness.print_header("Network", *titles)
    for row in rows:
        harness.print_row(row, *(harness.median(found[row, title], plain) for title in titles))
    harness.print_method(args)


if __name__ == "__main__":
    main()

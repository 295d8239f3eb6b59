"""What a model for each env costs: python benchmarks/own_models.py

Prints a Markdown table. Rates are env steps per second of CPU time, in short turns on one thread.
"""

import statistics
import time
from typing import Any

import numpy as np
import psutil

import envscale

TURNS, STEPS, TIMED_ENVS, MANY_ENVS = 60, 5, 64, 4096


def randomise(envs: Any) -> None:
    rng = np.random.default_rng(0)
    for name in ("body_mass", "geom_friction"):
        values = envs.expand(name)
        values *= rng.uniform(0.8, 1.2, values.shape)
    envs.set_const()


def memory_and_seconds() -> tuple[int, float]:
    """Of giving each of many Ants its own values."""
    with envscale.make("Ant-v5", MANY_ENVS, num_threads=1) as envs:
        envs.reset(seed=0)
        before, start = psutil.Process().memory_info().rss, time.process_time()
        randomise(envs)
        seconds = time.process_time() - start
        envs.reset(seed=0)
        return psutil.Process().memory_info().rss - before, seconds


def rate_ratios() -> list[float]:
    stock, varied = (envscale.make("Ant-v5", TIMED_ENVS, num_threads=1) for _ in range(2))
    rng, ratios = np.random.default_rng(0), []
    with stock, varied:
        randomise(varied)
        stock.reset(seed=0)
        varied.reset(seed=0)
        for _ in range(TURNS):
            actions, seconds = rng.uniform(-1, 1, (STEPS, TIMED_ENVS, 8)), []
            for envs in (stock, varied):
                start = time.process_time()
                for batch in actions:
                    envs.step(batch)
                seconds.append(time.process_time() - start)
            ratios.append(seconds[0] / seconds[1])
    return ratios


if __name__ == "__main__":
    memory, seconds = memory_and_seconds()
    low, median, high = statistics.quantiles(rate_ratios())
    print("| Ant with random masses and friction | Result |\n|---|---|")
    print(f"| Rate against stock Ants (quartiles) | {median:.0%} ({low:.0%} to {high:.0%}) |")
    print(f"| More memory for {MANY_ENVS:,} envs | {memory / 1e6:.0f} MB |")
    print(f"| `set_const`, for each env that changed | {seconds / MANY_ENVS * 1e6:.0f} µs |")

"""What a model for each env costs: python benchmarks/own_models.py

All is on one thread, and times are CPU time.
"""

import argparse
import time
from typing import Any

import harness
import numpy as np
import psutil

import envscale
from envscale.study.notation import plain

TIMED_ENVS, MANY_ENVS = 64, 4096


def randomise(envs: Any) -> None:
    rng = np.random.default_rng(0)
    for name in ("body_mass", "geom_friction"):
        values = envs.expand(name)
        values *= rng.uniform(0.8, 1.2, values.shape)
    envs.set_const()


def costs_of_randomising() -> dict[str, float]:
    with envscale.make("Ant-v5", MANY_ENVS, num_threads=1) as envs:
        envs.reset(seed=0)
        before = psutil.Process().memory_info().rss
        began = time.process_time()
        randomise(envs)
        seconds = time.process_time() - began
        envs.reset(seed=0)
        added = psutil.Process().memory_info().rss - before
    return {"megabytes": added / 1e6, "microseconds": 1e6 * seconds / MANY_ENVS}


def measure(args: argparse.Namespace) -> dict[str, float]:
    costs = costs_of_randomising()  # first, while the process has no freed memory to use again
    with (
        envscale.make("Ant-v5", TIMED_ENVS, num_threads=1) as unchanged,
        envscale.make("Ant-v5", TIMED_ENVS, num_threads=1) as varied,
    ):
        randomise(varied)
        unchanged.reset(seed=0)
        varied.reset(seed=0)
        sides = {"unchanged": harness.stepping(unchanged), "varied": harness.stepping(varied)}
        return costs | harness.take_turns(sides, args.duration, time.process_time)


def main() -> None:
    args = harness.argument_parser(__doc__, duration=1.0).parse_args()
    found = harness.repeated(measure, args)
    rows = {
        "Rate against unchanged Ants": harness.ratio(found["varied"], found["unchanged"]),
        f"More memory for {MANY_ENVS:,} envs, MB": harness.median(found["megabytes"], plain),
        "`set_const` for each env that changed, µs": harness.median(found["microseconds"], plain),
    }
    harness.print_header("Ant with random masses and friction", "Result")
    for name, figure in rows.items():
        harness.print_row(name, figure)
    harness.print_method(args)


if __name__ == "__main__":
    main()

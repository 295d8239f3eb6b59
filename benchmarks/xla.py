"""xla() beside EnvPool's, and beside calls from Python: python benchmarks/xla.py

Prints steps per CPU second, on one thread with 8 envs. Needs EnvPool and JAX.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

import harness
import numpy as np

import envscale
import envscale.envpool
from envscale.jobs.envs.actions import action_batches

NUM_ENVS = 8
SCAN_STEPS = {"Pong-v5": 128, "CartPole-v1": 4096}

Case = tuple[str, harness.Side, harness.Side]  # its name, envscale's side, and the other


def from_python(envs: Any) -> harness.Side:
    envs.reset()
    return harness.stepping(envs)


def inside_scan(envs: Any, steps: int) -> harness.Side:
    """Each call is one scan of so many steps."""
    import jax

    batches = np.array(action_batches(envs.single_action_space, NUM_ENVS, 1, 0), np.int32)
    starts = range(0, len(batches) - steps + 1, steps)
    blocks = itertools.cycle([batches[start : start + steps] for start in starts])
    envs.reset()
    handle, _, _, step = envs.xla()

    def scanned_step(handle: Any, actions: Any) -> tuple[Any, Any]:
        handle, (observations, rewards, *_) = step(handle, actions)
        return handle, (observations.ravel()[-1], rewards)

    scan = jax.jit(lambda actions: jax.lax.scan(scanned_step, handle, actions))

    def run(calls: int) -> int:
        for actions in itertools.islice(blocks, calls):
            jax.block_until_ready(scan(actions))
        return calls * steps * NUM_ENVS

    return run


def xla_cases(task_ids: list[str]) -> Iterator[Case]:
    import envpool

    shape = {"num_envs": NUM_ENVS, "num_threads": 1}
    for task_id in task_ids:
        steps = SCAN_STEPS[task_id]
        scanned = inside_scan(envscale.envpool.make_gymnasium(task_id, **shape), steps)
        others = {
            "EnvPool's `xla()`": inside_scan(envpool.make_gymnasium(task_id, **shape), steps),
            "`step` from Python": from_python(envscale.make(task_id, **shape)),
        }
        for name, other in others.items():
            yield f"{task_id}, against {name}", scanned, other


def measure(args: argparse.Namespace) -> dict[tuple[str, str], float]:
    rates = {}
    for name, ours, other in xla_cases(args.scans):
        sides = {(name, "ours"): ours, (name, "other"): other}
        rates |= harness.take_turns(sides, args.duration, time.process_time)
    return rates


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=0.2)
    parser.add_argument("--scans", nargs="*", choices=SCAN_STEPS, default=list(SCAN_STEPS))
    args = parser.parse_args()
    rates = harness.repeated(measure, args)
    harness.print_header("In `lax.scan`", "Steps/s", "The other's", "Ratio")
    for name in [name for name, side in rates if side == "ours"]:
        ours, other = rates[name, "ours"], rates[name, "other"]
        harness.print_row(
            name, harness.median(ours), harness.median(other), harness.ratio(ours, other)
        )
    harness.print_method(args)


if __name__ == "__main__":
    main()

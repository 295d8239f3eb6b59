"""What the pool's own calls cost: python benchmarks/pool.py

Needs a C compiler and an idle machine with two CPUs.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np
from gymnasium import spaces

import envscale

CPUS = sorted(os.sched_getaffinity(0))[:2]
MANY = 16384
THREADS = {"one thread": 1, "two threads": 2}
MODES = ("same_step", "next_step")


def build_empty_env(folder: Path) -> envscale.CEnv:
    source, library = Path(__file__).with_name("empty_env.c"), folder / "empty.so"
    flags = ["-O2", "-shared", "-fPIC", f"-I{envscale.get_include()}"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return envscale.CEnv(library, "empty", spaces.Box(0, 1, (1,)), spaces.Discrete(2))


def stepping(env: Any, num_envs: int, threads: int, **options: Any) -> harness.Side:
    envs = envscale.make(env, num_envs, cpus=CPUS[:threads], **options)
    envs.reset(seed=0)
    return harness.stepping(envs)


def sending_and_receiving(env: envscale.CEnv, batch_size: int) -> harness.Side:
    envs = envscale.make(env, 2 * batch_size, batch_size=batch_size, cpus=CPUS[:1])
    envs.async_reset(seed=0)
    actions = np.zeros(batch_size, np.int64)

    def run(calls: int) -> int:
        for _ in range(calls):
            envs.send(actions, envs.recv()[4]["env_id"])
        return calls * batch_size

    return run


def calling(function: Callable[[], object]) -> harness.Side:
    def run(calls: int) -> int:
        for _ in range(calls):
            function()
        return calls

    return run


def measure(args: argparse.Namespace) -> dict[str, float]:
    """The nanoseconds of each side's env step, or of its call."""
    with tempfile.TemporaryDirectory() as folder:
        empty = build_empty_env(Path(folder))
        sides = {
            "step": stepping(empty, 1, threads=1),
            "step of two": stepping(empty, 2, threads=2),
            "step of many": stepping(empty, MANY, threads=1),
            "send": sending_and_receiving(empty, 1),
            "send of many": sending_and_receiving(empty, MANY),
        }
    ants = envscale.make("Ant-v5", 1024, engine="lanes", cpus=CPUS)
    ants.reset(seed=0)
    state = ants.get_state([0])
    sides["set_state"] = calling(lambda: ants.set_state(state))
    sides["reset"] = calling(lambda: ants.reset(seed=0))
    for words, threads in THREADS.items():
        for mode in MODES:
            sides[f"{mode}, {words}"] = stepping("CartPole-v1", 4096, threads, autoreset_mode=mode)

    os.sched_setaffinity(0, CPUS[:1])  # only now, since a pool may use no CPU outside this mask
    times = {name: 1e9 / rate for name, rate in harness.take_turns(sides, args.duration).items()}
    times["call of two"] = 2 * times["step of two"]
    times["env in step"] = times["step of many"] - times["step"] / MANY
    times["env in send"] = times["send of many"] - times["send"] / MANY
    return times


COSTS = {
    "step": "Per empty `step`, one thread",
    "call of two": "Per empty `step`, two threads",
    "send": "Per empty `send` and `recv`",
    "env in step": "Per empty env in a `step`",
    "env in send": "Per empty env in `send` and `recv`",
    "set_state": "One state copied into 1,024 Ants on lanes",
    "reset": "Those Ants seeded and reset",
}


def main() -> None:
    args = harness.argument_parser(__doc__, duration=0.4).parse_args()
    if len(CPUS) < 2:
        raise SystemExit("this needs two CPUs")
    times = harness.repeated(measure, args)
    harness.print_header("Cost", "ns")
    for name, title in COSTS.items():
        harness.print_row(title, harness.median(times[name]))
    print()
    harness.print_header("4,096 CartPoles", "Same-step's time over next-step's")
    for words in THREADS:
        same, following = (times[f"{mode}, {words}"] for mode in MODES)
        harness.print_row(f"On {words}", harness.ratio(same, following))
    harness.print_method(args)


if __name__ == "__main__":
    main()

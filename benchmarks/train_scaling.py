"""Two workers of `envscale train` against one, and a cost model that projects to more.

An iteration on N workers is modelled as

    overhead + compute / N + sums * all_reduce(N)

`compute` and `overhead` are fitted to one rank that does 1/4 and 1/64 of the work, alone, so the
times of one and two workers check the model. All sides take turns in the same two bound processes.
"""

import json
import math
import os
import random
import statistics
import subprocess
import sys
import time

import harness
import numpy as np

from envscale.launcher.placement import PlacementRequest, place_each
from envscale.launcher.topology import detect
from envscale.study.estimates import signed_median
from envscale.study.notation import plain, rough
from envscale.system.math_threads import MATH_THREAD_VARIABLES
from envscale.train.config import compose
from envscale.train.launch import SHARED_MEMORY_ONLY, mpiexec_words
from envscale.train.world import MpiWorld, World

# For each network: the env, its engine, and the batch as envs and steps of each.
CASES = {
    "64x64": ("HalfCheetah-v5", "lanes", 256, 16),
    "256x256": ("CartPole-v1", "native", 500, 20),
    "512x256x128": ("HalfCheetah-v5", "lanes", 256, 40),
}
EPOCHS = MINIBATCHES = 4
LARGE, SMALL = 4, 64  # the model's two shares are one in so many
PROJECTED = (64, 256)


class Share(World):
    """The first of `size` ranks, with no others to wait for."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size


def seconds_of(call, *arguments) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def meet() -> None:
    """Asleep, since a rank that spins could slow the one that is timed."""
    from mpi4py import MPI

    request = MPI.COMM_WORLD.Ibarrier()
    while not request.Test():
        time.sleep(0.001)
    MPI.COMM_WORLD.Barrier()


def measure_case(network: str, both: MpiWorld, duration: float) -> dict[str, float]:
    """Seconds, on rank 0."""
    from envscale.train.loop import Trainer

    env, engine, num_envs, rollout_steps = CASES[network]
    settings = {"hidden": f"[{network.replace('x', ',')}]", "engine": engine, "num_envs": num_envs}
    settings |= {"rollout_steps": rollout_steps, "epochs": EPOCHS, "minibatches": MINIBATCHES}
    config = compose(env, [f"{key}={value}" for key, value in settings.items()])
    worlds = {"two": both}
    if both.rank == 0:
        worlds |= {"one": World(), "large": Share(LARGE), "small": Share(SMALL)}
    trainers = {side: Trainer(config, world) for side, world in worlds.items()}
    warm_up = {side: seconds_of(trainer.iterate) for side, trainer in trainers.items()}

    turns = {side: [] for side in both.broadcast(list(trainers))}
    for _ in range(both.broadcast(math.ceil(duration / warm_up.get("one", 1)))):
        for side in both.broadcast(random.sample(list(turns), len(turns))):
            if side in trainers:
                turns[side].append(seconds_of(trainers[side].iterate))
            meet()
    seconds = {side: statistics.fmean(turns[side]) for side in trainers}
    for name, size in (("sum", len(trainers["two"].learner.gradient)), ("latency", 1)):
        array = np.zeros(size, np.float32)
        # Adding writes the array, as a rank does before a sum, so the other's cache lacks it.
        times = [seconds_of(both.sum, np.add(array, 0, out=array)) for _ in range(200)]
        seconds[name] = statistics.median(times)
    for trainer in trainers.values():
        trainer.close()
    return seconds


def run_rank(args) -> None:
    both = MpiWorld()
    os.sched_setaffinity(0, place_each(detect(), PlacementRequest(), 2)[both.rank].cpus)
    seconds = {network: measure_case(network, both, args.duration) for network in args.networks}
    if both.rank == 0:
        print(json.dumps(seconds))


def modelled(seconds: dict[str, float]) -> dict[str, float]:
    compute = (seconds["large"] - seconds["small"]) / (1 / LARGE - 1 / SMALL)
    overhead = seconds["small"] - compute / SMALL

    def iteration(workers: int, batches: float = 1) -> float:
        # Recursive halving and doubling: log2(N) rounds, in which 2(N-1)/N gradients move.
        moving = (seconds["sum"] - seconds["latency"]) * 2 * (workers - 1) / workers
        all_reduce = seconds["latency"] * math.log2(workers) + moving
        return overhead + batches * compute / workers + EPOCHS * MINIBATCHES * all_reduce

    figures = {"compute": compute, "overhead": overhead}
    figures |= {"model one": iteration(1), "model two": iteration(2)}
    for workers in PROJECTED:
        figures[f"same {workers}"] = iteration(1) / iteration(workers)
        figures[f"grown {workers}"] = iteration(1) * workers / 4 / iteration(workers, workers / 4)
    return figures


def measure(args) -> dict[tuple[str, str], float]:
    command = [*mpiexec_words(2), sys.executable, __file__, "--rank", f"--duration={args.duration}"]
    command += ["--networks", *args.networks]
    environment = os.environ | SHARED_MEMORY_ONLY | dict.fromkeys(MATH_THREAD_VARIABLES, "1")
    output = subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL)
    return {
        (network, name): value
        for network, seconds in json.loads(output).items()
        for name, value in (seconds | modelled(seconds)).items()
    }


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=1.5)
    parser.add_argument("--networks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rank", action="store_true", help="be one of the two ranks")
    args = parser.parse_args()
    if args.rank:
        run_rank(args)
        return
    found = harness.repeated(measure, args)

    def row(title: str, cell) -> None:
        harness.print_row(title, *map(cell, args.networks))

    def milliseconds(name: str):
        return lambda network: plain.whole(signed_median(found[network, name].values).times(1e3))

    def ratio(top: str, bottom: str):
        return lambda network: harness.ratio(found[network, top], found[network, bottom])

    def speed_up(name: str):
        return lambda network: f"{rough(statistics.median(found[network, name].values))}x"

    harness.print_header("Network", *args.networks)
    row("Env", lambda network: CASES[network][0])
    row("Batch", lambda network: f"{math.prod(CASES[network][2:]):,}")
    row("An iteration on one worker, ms", milliseconds("one"))
    row("**Two workers against one**", ratio("one", "two"))
    row("Compute, ms an iteration", milliseconds("compute"))
    row("Call overhead and Adam, ms an iteration", milliseconds("overhead"))
    row("All-reduce of the gradient, ms", milliseconds("sum"))
    row("Measured time over the model's, one worker", ratio("one", "model one"))
    row("Measured time over the model's, two workers", ratio("two", "model two"))
    for workers in PROJECTED:
        row(f"Projected, {workers} cores, the same batch", speed_up(f"same {workers}"))
        row(f"Projected, {workers} cores, {workers // 4}x the batch", speed_up(f"grown {workers}"))
    harness.print_method(args)


if __name__ == "__main__":
    main()

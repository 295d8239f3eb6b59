"""What a task's own code costs on lanes, with Playground's Go1 on flat ground.

    python benchmarks/task_costs.py [--num-envs N] [--repeats N] [--duration SECONDS]

`envscale run sweep=playground` sets all six tasks against EnvPool.
"""

import argparse
import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import harness
import numpy as np

import envscale
from envscale.mujoco.playground import Go1JoystickFlatTerrain as Go1
from envscale.study.estimates import Repeats


class PhysicsOnly(Go1):
    """The same resets and endings. It reads a value of each output, so that all are computed."""

    def before_step(self, env: Any, action: Any) -> None:
        env.ctrl[:] = self.pose + 0.5 * action

    def after_step(self, env: Any) -> None:
        pass

    def reward(self, env: Any) -> Any:
        return 0.0

    def observe(self, env: Any) -> Any:
        names = ["local_linvel", "gyro", "accelerometer", "global_linvel", "global_angvel"]
        names += [
            f"{foot}_{kind}" for foot in self.feet for kind in ("floor_found", "global_linvel")
        ]
        sensors = [env.sensor(name).data[0] for name in names]
        return np.hstack(
            [*sensors, self.feet_heights(env), env.site("imu").xmat[8], env.actuator_force[0]]
        )

    def info(self, env: Any) -> Any:
        return {}


class NewMasses(Go1):
    def randomize(self, env: Any) -> None:
        env.body_mass[1:] *= env.uniform(0.9, 1.1, self.model.nbody - 1)


# What is added: the task with it, and the task without it.
COSTS = {
    "The task's own code, with its observations and infos": ("go1", "physics"),
    "New masses at each reset": ("masses", "go1"),
    "All of `randomize=True`": ("randomized", "go1"),
}


def side(task: envscale.Task, num_envs: int, **options: Any) -> harness.Side:
    envs = envscale.make(task, num_envs, engine="lanes", **options)
    envs.reset(seed=0)
    return harness.stepping(envs)


def serve(connection: Connection, cpu: int, num_envs: int) -> None:
    os.sched_setaffinity(0, [cpu])
    run = side(Go1(), num_envs, num_threads=1)
    while calls := connection.recv():
        connection.send(run(calls))


@contextlib.contextmanager
def processes(cpus: list[int], num_envs: int) -> Iterator[harness.Side]:
    """A one-thread pool on each CPU. They wait for each other only at the end of a turn."""
    context, connections = multiprocessing.get_context("spawn"), []
    for cpu in cpus:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, cpu, num_envs), daemon=True).start()
        connections.append(ours)

    def run(calls: int) -> int:
        for connection in connections:
            connection.send(calls)
        return sum(connection.recv() for connection in connections)

    yield run
    for connection in connections:
        connection.send(0)


def measure(args: argparse.Namespace) -> dict[Any, float]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    with processes(cpus, args.num_envs) as separate:
        tasks = {
            "go1": Go1(),
            "physics": PhysicsOnly(),
            "masses": NewMasses(randomize=True),
            "randomized": Go1(randomize=True),
        }
        sides = {name: side(task, args.num_envs, num_threads=1) for name, task in tasks.items()}
        threads = side(tasks["go1"], len(cpus) * args.num_envs, cpus=cpus)
        os.sched_setaffinity(0, cpus[:1])  # the calling thread is the pool's first
        separate(1)  # so that both have started
        rates: dict[Any, float] = harness.take_turns(sides, args.duration, time.thread_time)
        return rates | harness.take_turns(
            {"threads": threads, "processes": separate}, args.duration
        )


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=0.4)
    parser.add_argument("--num-envs", type=int, default=256, help="for each thread (%(default)s)")
    args = parser.parse_args()
    rates = harness.repeated(measure, args)

    def print_row(label: str, first: Repeats, second: Repeats) -> None:
        figures = harness.median(first), harness.median(second), harness.ratio(first, second)
        harness.print_row(label, *figures)

    harness.print_header(f"Go1, {args.num_envs} envs a thread", "Steps/s", "Without it", "Ratio")
    for label, (added, plain) in COSTS.items():
        print_row(label, rates[added], rates[plain])
    print_row("Two threads, in place of two processes", rates["threads"], rates["processes"])
    harness.print_method(args)


if __name__ == "__main__":
    main()

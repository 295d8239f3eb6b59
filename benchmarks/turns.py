"""Check paired measurement against known answers.

python benchmarks/turns.py coverage [STUDIES]
    Whole studies of a method, the same again, and a copy slowed by exactly 10%. Every other study
    runs beside a neighbour that takes the CPUs in bursts. How many intervals hold the truth?
python benchmarks/turns.py bias [--windows N] [ENV_ID [METHOD...]]
    Each method's rate in short turns, over its rate in long windows of the same process.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness

from envscale.jobs.availability import method_named, why_unavailable
from envscale.launcher.run.envs import EnvRepeat
from envscale.launcher.run.rank import wait_until
from envscale.launcher.run.repeat import Node
from envscale.launcher.topology import detect
from envscale.study import estimates
from envscale.study.notation import percent, times
from envscale.study.resultfile import read_summary
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec

SPEEDS = {"base": 1.0, "same": 1.0, "slowed": 0.9}
# An interpreter for `method.python`: it stretches every burst of steps, then runs the rank.
INTERPRETER = """#!{python}
import runpy, sys, time
from envscale.jobs.methods.stepper import PoolStepper
def run(self, calls, run=PoolStepper.run):
    began = time.perf_counter()
    steps = run(self, calls)
    until = began + (time.perf_counter() - began) / {speed}
    while time.perf_counter() < until:
        pass
    return steps
if sys.argv[1] == "-P":
    print("answer:")
else:
    PoolStepper.run = run
    runpy.run_path(sys.argv[1], run_name="__main__")
"""
NEIGHBOUR = """
import os, random, time
os.sched_setaffinity(0, [{cpu}])
while True:
    until = time.time() + random.expovariate(1 / 0.3)
    while time.time() < until:
        pass
    time.sleep(random.expovariate(1 / 0.5))
"""
METHODS = (
    "forloop",
    "subprocess",
    "process",
    "envpool_sync",
    "envpool_async",
    "native_sync",
    "native_async",
)
LONG_SECONDS = 0.5


def coverage(studies: int) -> None:
    found: dict[tuple[str, bool], list[estimates.Estimate]] = {}
    for number in range(studies):
        bursty = number % 2 == 1
        with neighbours() if bursty else contextlib.nullcontext():
            rates = planted_study()
        for name in ("same", "slowed"):
            found.setdefault((name, bursty), []).append(estimates.ratio(rates[name], rates["base"]))
    titles = "Truth", "Mean ratio", "Median half-width", "Intervals that hold it"
    harness.print_header("Copy", "Neighbour", *titles)
    for (name, bursty), ratios in found.items():
        held = sum((each.low or 0) <= SPEEDS[name] <= (each.high or 0) for each in ratios)
        mean = statistics.geometric_mean(each.value for each in ratios)
        margin = statistics.median(each.margin or 0 for each in ratios)
        figures = times(SPEEDS[name]), times(mean), percent(margin), f"{held} of {len(ratios)}"
        harness.print_row(name, "bursty" if bursty else "none", *figures)


def planted_study() -> dict[str, estimates.Repeats]:
    with tempfile.TemporaryDirectory() as folder:
        pythons = [Path(folder, name) for name in SPEEDS]
        for python in pythons:
            python.write_text(INTERPRETER.format(python=sys.executable, speed=SPEEDS[python.name]))
            python.chmod(0o755)
        overrides = "env=cartpole method=native_sync workers=1 duration=0.3 warmup=0.02 repeats=3"
        chosen = f"method.python={','.join(map(str, pythons))}", f"out={folder}/study"
        command = [sys.executable, "-m", "envscale", "run", *overrides.split(), *chosen]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return {
            Path(each.spec.method.python or "").name: estimates.Repeats(
                each.frames_per_second, each.sets
            )
            for each in map(read_summary, Path(folder).glob("study/results/*.h5"))
        }


@contextlib.contextmanager
def neighbours() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for cpu in os.sched_getaffinity(0):
            command = [sys.executable, "-c", NEIGHBOUR.format(cpu=cpu)]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def bias(env_id: str, methods: list[str], windows: int) -> None:
    harness.print_header(env_id, "Short turns / long windows")
    names = [str(number) for number in range(windows)]
    with started(cell_of(env_id, "native_sync")) as other:
        for method in methods:
            cell = cell_of(env_id, method)
            if reason := why_unavailable(cell):
                harness.print_row(method, reason)
                continue
            with started(cell) as side:
                pairs = [rates(side, other) for _ in range(windows)]
            short, long = (estimates.Repeats(each, names) for each in zip(*pairs, strict=True))
            harness.print_row(method, harness.ratio(short, long))


def rates(side: EnvRepeat, other: EnvRepeat) -> tuple[float, float]:
    """Calls per second in six short turns, and in a long window between them."""
    calls, seconds = {False: 0.0, True: 0.0}, {False: 0.0, True: 0.0}
    for is_long in (False, False, False, True, False, False, False):
        other.take_turn(0, other.cell.turn)
        before = side.counted.seconds
        if is_long:
            side.take_turn(0.1, LONG_SECONDS)
        else:
            side.take_turn(0, side.draw_turn_seconds())
        seconds[is_long] += side.counted.seconds - before
        calls[is_long] += (side.counted.seconds - before) / side.counted.call_seconds
    return calls[False] / seconds[False], calls[True] / seconds[True]


def cell_of(env_id: str, method: str) -> CellSpec:
    workers = 1 if method == "forloop" else detect().usable_cpu_count
    shape = method_named(method).shape(EnvSpec(env_id), workers)
    return CellSpec(EnvSpec(env_id), MethodSpec(method), workers, *shape, duration=20.0)


@contextlib.contextmanager
def started(cell: CellSpec) -> Iterator[EnvRepeat]:
    with (
        tempfile.TemporaryDirectory() as logs,
        EnvRepeat(cell, 0, Node(detect(), lambda *_: Path(logs, "cell/0")), True) as side,
    ):
        side.place()
        side.start()
        wait_until(lambda: side.is_ready(0), side.ranks, side.timeout)
        side.prepare()
        side.take_turn(cell.warmup, 0)
        yield side


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    checks = parser.add_subparsers(dest="check", required=True)
    checks.add_parser("coverage").add_argument("studies", nargs="?", type=int, default=40)
    of_bias = checks.add_parser("bias")
    of_bias.add_argument("env_id", nargs="?", default="Ant-v5")
    of_bias.add_argument("methods", nargs="*", default=list(METHODS))
    of_bias.add_argument("--windows", type=int, default=16)
    args = parser.parse_args()
    if args.check == "coverage":
        coverage(args.studies)
    else:
        bias(args.env_id, args.methods, args.windows)


if __name__ == "__main__":
    main()

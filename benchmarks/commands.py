"""What the suite adds to a run of a user's program: python benchmarks/commands.py

The program sleeps for the duration. The last row is the time to plan a large sweep of programs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness

from envscale.analysis import load
from envscale.study.notation import plain

ENVSCALE = (sys.executable, "-m", "envscale")


def seconds_of(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def study_seconds(program: tuple[str, ...], runs: int, folder: Path) -> float:
    return seconds_of(*ENVSCALE, "run", f"seed=range({runs})", f"out={folder}", "--", *program)


def planning_seconds(cells: int) -> float:
    axes = "hardware=laptop", "workers=range(1,11)", "seed=range(10)"
    program = "echo", "{workers}", "{seed}", "{params.lr}"
    return seconds_of(*ENVSCALE, "plan", *axes, f"params.lr=range({cells // 100})", "--", *program)


def measure(args: argparse.Namespace) -> dict[str, float]:
    program = ("sleep", f"{args.duration:g}")
    with tempfile.TemporaryDirectory() as folder:
        one = study_seconds(program, 1, Path(folder, "one"))
        many = study_seconds(program, 1 + args.runs, Path(folder, "many"))
        recorded = load(Path(folder, "many"))["seconds"].median()
    return {
        f"`{' '.join(program)}` by itself": seconds_of(*program),
        "Its time as a study records it": recorded,
        "From its start to the next run's": (many - one) / args.runs,
        "A study of one run, with its start and its tables": one,
        f"Planning {args.cells:,} cells": planning_seconds(args.cells),
    }


def main() -> None:
    parser = harness.argument_parser(__doc__, duration=0.5)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--cells", type=int, choices=(100, 1000, 10_000), default=10_000)
    args = parser.parse_args()
    times = harness.repeated(measure, args)
    harness.print_header("What", "Seconds")
    for name, seconds in times.items():
        harness.print_row(name, harness.median(seconds, plain))
    harness.print_method(args)


if __name__ == "__main__":
    main()

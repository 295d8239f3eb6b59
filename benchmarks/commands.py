"""What the suite adds to a run of a user's program, and how long 10,000 of them take to plan."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from envscale.analysis import load

RUNS, PROGRAM = 20, ("sleep", "0.5")


def seconds_of(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def study_seconds(runs: int, folder: Path) -> float:
    axes = (f"seed=range({runs})", f"out={folder / str(runs)}")
    return seconds_of(sys.executable, "-m", "envscale", "run", *axes, "--", *PROGRAM)


def main() -> None:
    bare = statistics.median(seconds_of(*PROGRAM) for _ in range(5))
    with tempfile.TemporaryDirectory() as folder:
        one, many = (study_seconds(runs, Path(folder)) for runs in (1, 1 + RUNS))
        recorded = load(Path(folder, str(1 + RUNS)))["seconds"].median()
    axes = ("hardware=laptop", "workers=range(1,11)", "seed=range(10)", "params.lr=range(100)")
    words = ("echo", "{workers}", "{seed}", "{params.lr}")
    planning = seconds_of(sys.executable, "-m", "envscale", "plan", *axes, "--", *words)
    print("| What | Seconds |\n|---|--:|")
    print(f"| Added to each run, between it and the next | {(many - one) / RUNS - bare:.2f} |")
    print(f"| Added to a run's recorded time | {recorded - bare:z.3f} |")
    print(f"| Added to a study once: its start and its tables | {one - bare:.1f} |")
    print(f"| Planning 10,000 cells | {planning:.1f} |")


if __name__ == "__main__":
    main()

"""Run RLlib sweeps, and print their Markdown tables for docs/more-workers.md.

    python benchmarks/more_workers.py FOLDER [SWEEP...] [OVERRIDE...]

Each study goes into FOLDER/SWEEP, and one that is already there is resumed. Needs `make peers`.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from envscale.jobs.methods import METHODS
from envscale.study.folder import is_study, read_study
from envscale.study.result import CellSummary
from envscale.study.resultfile import read_summary

TIMED_SWEEPS = ("rllib_cartpole", "rllib_two_agents")
Column = Callable[[CellSummary], str]


def settings(cell: CellSummary) -> str:
    defaults, options = METHODS["rllib_ppo"].options, cell.spec.method.options
    names = ("minibatch_size", "num_epochs", "lr", "learner_threads")
    changed = [name for name in names if options.get(name, defaults[name]) != defaults[name]]
    return ", ".join(f"`{name}={options[name]}`" for name in changed) or "defaults"


def median(name: str, digits: int = 1) -> Column:
    return lambda cell: f"{statistics.median(cell.extras[name]):.{digits}f}"


def runners(cell: CellSummary) -> str:
    count = cell.spec.method.options["env_runners"]
    return f"{count} x {cell.spec.num_envs // count}"


def cpu_seconds(cell: CellSummary) -> str:
    seconds = zip(cell.extras["iteration_seconds"], cell.extras["iterations"], strict=True)
    used = [each * n * busy for (each, n), busy in zip(seconds, cell.busy_cpus, strict=True)]
    return f"{statistics.median(used):.0f}"


TIME_COLUMNS: dict[str, Column] = {
    "Runners x envs": runners,
    "Settings": settings,
    "Iteration, s": median("iteration_seconds"),
    "Sampling, s": median("sampling_seconds"),
    "Learning, s": median("learning_seconds"),
    "Sync, s": median("sync_seconds", 2),
    "Busy CPUs, sampling": median("sampling_busy_cpus"),
    "Busy CPUs, learning": median("learning_busy_cpus"),
}
RETURN_COLUMNS: dict[str, Column] = {
    "Runners x envs": runners,
    "Settings": settings,
    "Iterations": median("iterations", 0),
    "CPU seconds": cpu_seconds,
    "Return of each seed": lambda cell: ", ".join(f"{each:.0f}" for each in cell.extras["return"]),
    "Mean": lambda cell: f"{statistics.fmean(cell.extras['return']):.0f}",
}


def print_table(folder: Path) -> None:
    study = read_study(folder)
    cells = [read_summary(study.result_path(cell.id)) for cell in study.cells]
    columns = RETURN_COLUMNS if "return" in cells[0].extras else TIME_COLUMNS
    rows = [[column(cell) for column in columns.values()] for cell in cells]
    print(f"\n{folder.name}\n")
    for row in (list(columns), ["---"] * len(columns), *rows):
        print(f"| {' | '.join(row)} |")


def measure(folder: Path, overrides: Sequence[str]) -> None:
    new = ["run", f"sweep={folder.name}", f"out={folder}", *overrides]
    arguments = ["resume", str(folder)] if is_study(folder) else new
    command = [sys.executable, "-m", "envscale", *arguments]
    if status := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        sys.exit(status)
    for path in read_study(folder).results_folder.glob("*.h5"):
        if (cell := read_summary(path)).status != "ok":
            sys.exit(cell.reason)


def main(root: str, *words: str) -> None:
    for sweep in [word for word in words if "=" not in word] or TIMED_SWEEPS:
        measure(Path(root, sweep), [word for word in words if "=" in word])
        print_table(Path(root, sweep))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

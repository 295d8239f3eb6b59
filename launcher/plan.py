"""The limits of a study, and the checks that each cell passes before anything starts."""

from envscale.errors import UsageError
from envscale.jobs.availability import check_cell
from envscale.launcher.placement import plan_ranks
from envscale.launcher.topology import Topology
from envscale.study.spec import CellSpec

MAX_CELLS = 100_000
MAX_ENVS = 2**24
MAX_REPEATS = 1_000
_DAY = 86_400


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise UsageError(
            f"the sweep has more than the limit of {MAX_CELLS:,} cells; split it into studies, "
            "which `envscale report` reads together"
        )


def check_amounts(cell: CellSpec) -> None:
    limits = {
        "duration": (0, 365 * _DAY) if cell.command else (0.001, _DAY),
        "warmup": (0, _DAY),
        "pause": (0, 60),
        "turn": (0.001 if cell.turn else 0, _DAY),
        "max_time": (0, 365 * _DAY),
        "repeats": (1, MAX_REPEATS),
        "num_envs": (1, MAX_ENVS),
        "seed": (0, 2**31 - 1),
    }
    for key, (least, most) in limits.items():
        if not least <= (value := getattr(cell, key)) <= most:
            raise UsageError(f"{key} must be from {least} to {most:,}, not {value}")
    if not 0 <= cell.precision < 1:
        raise UsageError(f"precision must be a share such as 5% or 0.05, not {cell.precision:g}")


def check_on(machine: Topology, cell: CellSpec, same_software: bool) -> None:
    """Without `same_software`, the machine may have modules and programs that this one lacks."""
    check_amounts(cell)
    check_cell(cell, same_software)
    if cell.concurrent:
        _check_concurrent(cell)
    ranks = len(plan_ranks(cell, machine))
    for key in ("num_envs", "batch_size"):
        if (count := getattr(cell, key)) < ranks:  # every rank steps an env
            raise UsageError(
                f"{key}={count} is too few for the {ranks} ranks of {cell.method.name} at "
                f"workers={cell.workers}; it counts all ranks together"
            )


def _check_concurrent(cell: CellSpec) -> None:
    if not cell.command:
        raise UsageError(
            "concurrent=true is for a program, as in `-- python train.py`; envs that are timed "
            "side by side would slow each other, so they take turns"
        )
    if cell.nodes > 1:
        raise UsageError(f"concurrent=true is for cells on one node, not nodes={cell.nodes}")
    if cell.max_time:
        raise UsageError(
            "precision= and max_time= refine times, which concurrent=true shares; give repeats="
        )

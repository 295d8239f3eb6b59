"""`envscale plan`: what `run` or `submit` would do. Nothing is written or queued."""

import argparse
import json
import math
from collections.abc import Iterator
from typing import Any

from envscale.cli._config import add_config_arguments, print_config
from envscale.conf.config import Config, load_config
from envscale.conf.plan import Plan, make_cluster_plan
from envscale.jobs.availability import why_unavailable
from envscale.jobs.program.command import words_for
from envscale.launcher.placement import plan_ranks
from envscale.launcher.run.binding import start_line
from envscale.launcher.wording import describe, identity, rough_time, say
from envscale.slurm.commands import SlurmError
from envscale.slurm.config import SlurmConfig
from envscale.slurm.request import checked
from envscale.slurm.site import Target, target_for, unchecked_target
from envscale.slurm.submission import Submission
from envscale.study.spec import CellSpec, PlannedPlacement, share_out
from envscale.system.text import counted


def configure_plan(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")


def execute_plan(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir, args.command)
    nodes = _Nodes(config)
    plan = make_cluster_plan(config, nodes.find)
    if args.cfg:
        return print_config(plan)
    submission = Submission.of(plan.as_study(checked(config.slurm)), plan.cells, find=nodes.find)
    if nodes.asks_slurm:
        submission = submission.checked_by_slurm()
    for notice in (*plan.notices, *submission.time_notices()):
        say(notice)
    if args.json:
        print(json.dumps(_as_json(plan, submission)))
    else:
        print("\n".join(_as_lines(plan, submission)))
    return 0


class _Nodes:
    """What each request would get. A plan for a cluster can be made away from it."""

    def __init__(self, config: Config) -> None:
        self.asks_slurm = config.names_a_cluster
        self._profile = config.hardware
        self._found: dict[str, Target] = {}

    def find(self, slurm: SlurmConfig, *_: object) -> Target:
        slurm = checked(slurm)
        if repr(slurm) not in self._found:
            self._found[repr(slurm)] = self._ask(slurm) or unchecked_target(slurm, self._profile)
        return self._found[repr(slurm)]

    def _ask(self, slurm: SlurmConfig) -> Target | None:
        try:
            return target_for(slurm, self._profile) if self.asks_slurm else None
        except SlurmError as error:
            say(f"Slurm has not checked this plan: {str(error).partition(';')[0]}")
            self.asks_slurm = False
            return None


def _rank_lines(cell: CellSpec, plan: Plan) -> list[str]:
    """How each rank starts: its binding, and a program's words."""
    ranks = plan_ranks(cell, plan.machine_of(cell))
    if not cell.command:
        return list(map(start_line, ranks))
    specs = share_out(cell, [PlannedPlacement(len(rank.cpus)) for rank in ranks])
    return [
        start_line(rank, words_for(spec, spec.rank, len(ranks) * cell.nodes))
        for rank, spec in zip(ranks, specs, strict=True)
    ]


def _finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def _as_json(plan: Plan, submission: Submission) -> dict[str, Any]:
    cells = [
        identity(cell)
        | {key: getattr(cell, key) for key in ("duration", "warmup", "repeats", "seed")}
        | {"placement": cell.placement, "axes": cell.axes, "hardware": cell.hardware}
        | {"numactl": _rank_lines(cell, plan), "unavailable": why_unavailable(cell)}
        for cell in plan.cells
    ]
    arrays = [
        {
            "jobs": [[cell.id for cell in job] for job in array.jobs],
            "nodes": array.nodes,
            "cpus": array.cpus,
            "minutes": _finite(array.minutes),
            "script": submission.script(name),
        }
        for name, array in submission.arrays.items()
    ]
    return {
        "hardware": plan.cells[0].hardware,
        "machine": plan.machine_of(plan.cells[0]).summary(),
        "machines": {label: machine.summary() for label, machine in plan.machines.items()},
        "node_hours": _finite(submission.node_hours),
        "cells": cells,
        "arrays": arrays,
    }


def _as_lines(plan: Plan, submission: Submission) -> Iterator[str]:
    yield from (f"{label}: {machine.summary()}" for label, machine in plan.machines.items())
    yield ""
    names = [describe(cell) for cell in plan.cells]
    width = max(map(len, names))
    reasons: dict[str, int] = {}
    for cell, name in zip(plan.cells, names, strict=True):
        first, *others = _rank_lines(cell, plan)
        if reason := why_unavailable(cell):
            first += f"  [{reasons.setdefault(reason, len(reasons) + 1)}]"
        yield f"{name:<{width}}  {first}"
        yield from (f"{'':<{width}}  {line}" for line in others)
    yield from (f"[{number}] unavailable here: {reason}" for reason, number in reasons.items())
    if is_concurrent := any(cell.concurrent for cell in plan.cells):
        yield "A concurrent cell is shown on an idle machine; it takes like cores that are free."
    for name, array in submission.arrays.items():
        yield f"\nUnder `submit`, {counted(len(array.jobs), 'job')} with this script:\n"
        yield submission.script(name).rstrip()
    arrays = submission.arrays.values()
    size = counted(len(plan.cells), "cell")
    if not any(array.is_open_ended for array in arrays):
        seconds = sum(seconds for array in arrays for seconds in array.job_seconds)
        how = "side by side" if is_concurrent else "one at a time"
        size += f": up to about {rough_time(seconds)} {how}"
    yield f"\n{size}. Under `submit`: {submission.cost()}"

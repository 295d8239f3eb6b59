"""Run one repeat of one cell on this machine."""

import dataclasses
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envscale.jobs import protocol
from envscale.jobs.availability import method_named
from envscale.launcher.binding import Binding, bind
from envscale.launcher.mismatches import find_mismatches
from envscale.launcher.placement import (
    PlacementError,
    PlacementRequest,
    RankPlacement,
    place,
    place_apart,
)
from envscale.launcher.processes import ProcessSet, describe_exit, with_thread_counts
from envscale.launcher.ranks import Rank, RankError, gather, wait_until
from envscale.launcher.topology import Topology
from envscale.study.result import Status
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec, PlannedPlacement, RankSpec, share_out

_EXIT_TIMEOUT_SECONDS = 30.0
# Slurm signals a job's processes one by one, so a rank can lose a worker just before we hear.
_SIGNAL_LAG_SECONDS = 0.25


@dataclass(frozen=True)
class RepeatOutcome:
    status: Status
    reason: str = ""  # one line, unless the status is ok
    samples: tuple[RankSample, ...] = ()  # one for each rank
    log: str = ""  # a failure's traceback, or the end of what the rank printed
    notices: tuple[str, ...] = ()  # fallbacks and the like, for the user to see once


def plan_ranks(cell: CellSpec, topology: Topology) -> tuple[RankPlacement, ...]:
    """Where the cell's ranks go on one machine. Raises PlacementError if they do not fit."""
    method, request = method_named(cell.method.name), PlacementRequest(**cell.placement)
    if method.rank_per_worker:
        return place_apart(topology, request, cell.workers)
    return place(topology, request, cell.workers, method.rank_per_numa_node)


def default_timeout(cell: CellSpec) -> float:
    """Long enough for a cold shared file system and for thousands of Python envs."""
    return max(120.0, 10 * method_named(cell.method.name).setup_seconds) + 0.05 * cell.num_envs


def run_repeat(
    cell: CellSpec,
    repeat: int,
    topology: Topology,
    *,
    node: int = 0,
    timeout: float | None = None,
    agree_start: Callable[[], float] | None = None,
) -> RepeatOutcome:
    """Place the ranks, start them together, and collect their samples.

    `timeout` bounds the set-up, and again the overrun of the window. `agree_start` is called once
    the ranks here are ready, and returns the Unix time at which every machine starts. Raises
    Interrupted if a rank is told to end. However this ends, no process is left.
    """
    try:
        placements = plan_ranks(cell, topology)
    except PlacementError as error:
        return RepeatOutcome("failed", str(error))
    bindings = [bind(placement) for placement in placements]
    notices = tuple(dict.fromkeys(binding.fallback for binding in bindings if binding.fallback))
    specs = share_out(cell, list(map(_planned, placements, bindings)), repeat, node)
    with ProcessSet() as processes:
        try:
            ranks = _start(processes, specs, bindings)
            samples = _measure(cell, ranks, timeout or default_timeout(cell), agree_start)
        except RankError as error:
            time.sleep(_SIGNAL_LAG_SECONDS)
            failure = error.failure
            return RepeatOutcome(failure.status, failure.reason, (), failure.traceback, notices)
        notices += _unclean_exits(cell, ranks)
    return RepeatOutcome("ok", samples=tuple(map(_checked, samples, specs)), notices=notices)


def _planned(placement: RankPlacement, binding: Binding) -> PlannedPlacement:
    policy = binding.placement.memory
    return PlannedPlacement(
        workers=len(placement.cpus),
        cpus=placement.cpus,
        pin_threads=placement.pin,
        # After a fallback, first touch should still put the pages there.
        memory_nodes=() if placement.memory == "none" else placement.nodes,
        memory_policy="default" if policy == "none" else policy,
        prefix=binding.prefix,
        notes=(binding.fallback,) if binding.fallback else (),
    )


def _start(
    processes: ProcessSet, specs: Sequence[RankSpec], bindings: Sequence[Binding]
) -> list[Rank]:
    # Each CPU already has a worker, so a math library's own threads could only get in the way.
    environment = with_thread_counts(os.environ, 1)
    ranks = []
    for spec, binding in zip(specs, bindings, strict=True):
        command = protocol.rank_command(spec.cell.method)
        process = processes.start(command, binding, environment, subprocess.PIPE, subprocess.PIPE)
        machine = f" of machine {spec.node}" if spec.cell.nodes > 1 else ""
        ranks.append(Rank(process, f"rank {spec.rank}{machine}"))
        ranks[-1].send(spec)
    return ranks


def _measure(
    cell: CellSpec, ranks: Sequence[Rank], timeout: float, agree_start: Callable[[], float] | None
) -> list[RankSample]:
    gather(ranks, protocol.Ready, "while setting up", timeout)
    try:
        start = (agree_start or time.time)()
    except TimeoutError as error:
        raise RankError(protocol.Failure("failed", str(error))) from None
    for rank in ranks:
        rank.send(protocol.Go(start))
    window = max(0.0, start - time.time()) + cell.warmup + cell.duration
    return gather(ranks, RankSample, "while stepping", window + timeout)


def _unclean_exits(cell: CellSpec, ranks: Sequence[Rank]) -> tuple[str, ...]:
    """The samples are whole by now, so trouble in closing is worth a notice and no more."""
    wait_until(lambda: all(rank.ended for rank in ranks), ranks, _EXIT_TIMEOUT_SECONDS)
    exit_codes = dict.fromkeys(rank.process.returncode for rank in ranks)
    endings = ("hung" if code is None else describe_exit(code) for code in exit_codes if code != 0)
    return tuple(f"after measuring, a rank of {cell.method.name} {ending}" for ending in endings)


def _checked(sample: RankSample, spec: RankSpec) -> RankSample:
    found = find_mismatches(spec.placement, sample.observed)
    named = tuple(f"rank {spec.rank}: {text}" for text in found)
    observed = dataclasses.replace(sample.observed, mismatches=sample.observed.mismatches + named)
    return dataclasses.replace(sample, planned=spec.placement, observed=observed)

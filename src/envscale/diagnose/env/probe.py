"""The process that measures an env: python -m envscale.diagnose.env.probe FOLDER

The user's code runs only here and below, so that the command survives whatever it does.
"""

import dataclasses
import faulthandler
import functools
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode

from envscale.diagnose.env.measurements import (
    BAD_ENV,
    REQUEST_FILE,
    RESULT_FILE,
    STAGE_FILE,
    Calls,
    EnvMeasurements,
    HandOff,
    Request,
    Rung,
)
from envscale.diagnose.env.meter import Metered, Row, Specimen, StandIn
from envscale.diagnose.env.pace import Pace, action_batches
from envscale.diagnose.env.rules import envs_per_worker
from envscale.diagnose.env.trials import Subject, Trials, affordable
from envscale.diagnose.usage import Snapshot
from envscale.errors import EnvError
from envscale.factory import python_env
from envscale.pool.process.engine import ProcessPool
from envscale.pool.process.recipe import builder_of, recipe_for
from envscale.pool.settings import check_settings
from envscale.system.cpus import cpu_limits
from envscale.tasks.resolving import resolve

# Shares of the measuring time.
_WARM_UP, _ALONE, _TOGETHER, _LADDER, _HAND_OFF, _TRIALS = 0.05, 0.25, 0.2, 0.15, 0.05, 0.3
_ENVS_ALONE = 4
_SMALL_OBSERVATION_BYTES = 1024
_NATIVE_TO_PYTHON_ENVS = 4


class Bench:
    """The usual set-up: a process for each env, with the math libraries left as they are."""

    def __init__(self, envs: ProcessPool, pace: Pace) -> None:
        self._envs = envs
        self._pace = pace

    def run(self, ids: Iterable[int], seconds: float) -> tuple[Rung, list[Row]]:
        """Step these envs in lock step, while the other workers sleep."""
        envs, chosen = self._envs, np.array(list(ids), np.int32)
        actions = action_batches(envs.single_action_space, len(chosen))

        def step() -> None:
            envs.send(next(actions), chosen)
            envs.recv(partial=True)

        window = self._pace.measure(step, seconds, least=3)
        by_worker = [rows for rows in envs.call("take_rows") if rows]
        busy = tuple(float(Calls.of(rows).own.sum() / window.seconds) for rows in by_worker)
        rung = Rung(len(chosen), len(chosen) * window.steps / window.seconds, busy)
        return rung, [row for rows in by_worker for row in rows]

    def run_alone(self, env_id: int, seconds: float) -> tuple[list[Row], int]:
        """The calls, and how many threads they kept busy, in programs that the env started too."""
        worker = self._envs.placement()[env_id].task_id
        before = Snapshot(worker, ())
        _, rows = self.run([env_id], seconds)
        after = Snapshot(worker, ())
        uses = after.uses_since(before)
        # Threads that have ended show only in the CPU time.
        at_once = round(sum(use.cpu for use in uses) / (after.time - before.time))
        return rows, max(max(uses, key=lambda use: use.demand).busy_threads, at_once, 1)


def measure(request: Request, subject: Subject, pace: Pace) -> Iterator[EnvMeasurements]:
    """Yields after each trial, since an env may not survive a second copy in its process."""
    machine, seconds = cpu_limits(), request.seconds
    workers = request.workers or machine.default_workers
    pace.announce(f"building the env in {workers} workers")
    with _start(functools.partial(Metered, subject.build), workers) as envs:
        pace.announce("resetting")
        envs.reset(seed=0)
        first_resets = Calls.of(rows[0] for rows in envs.call("take_rows")).own
        bench = Bench(envs, pace)
        pace.announce(f"stepping {workers} workers together")
        bench.run(range(workers), _WARM_UP * seconds)
        before = Snapshot(os.getpid(), machine.mask)
        top, together = bench.run(range(workers), _TOGETHER * seconds)
        load = Snapshot(os.getpid(), machine.mask).load_since(before)
        pace.announce("stepping one env at a time")
        chosen = sorted({place * workers // _ENVS_ALONE for place in range(_ENVS_ALONE)})
        alone = [bench.run_alone(env_id, _ALONE * seconds / len(chosen)) for env_id in chosen]
        pace.announce("stepping fewer workers")
        counts = sorted({max(1, workers >> halvings) for halvings in (1, 2, 3)} | {1})
        ladder = [bench.run(range(n), _LADDER * seconds / len(counts))[0] for n in counts]
        specimen: Specimen = envs.ask(np.zeros(1, np.int32), "specimen")[0]
        space = envs.single_observation_space

    pace.announce("timing the hand-off")
    hand_off = _hand_off(space, specimen, workers, pace, _HAND_OFF * seconds)
    calls = Calls.of(row for rows, _ in alone for row in rows)
    found = EnvMeasurements(
        subject.code,
        machine,
        workers,
        request.workers is not None,
        specimen.agents,
        specimen.observation_bytes,
        specimen.info_bytes,
        min(threads for _, threads in alone),
        first_resets,
        calls,
        Calls.of(together),
        load,
        hand_off,
        [*ladder, top],
    )
    yield found

    longest = float(max(first_resets.max(), calls.own.max()))
    per_worker = min(
        envs_per_worker(found),
        affordable(workers, specimen, longest, request.timeout / 6),
    )
    trials = Trials(subject, pace, workers, _TRIALS * seconds)
    ways = [functools.partial(trials.process, per_worker)]
    if subject.is_id:
        ways.append(functools.partial(trials.native, _NATIVE_TO_PYTHON_ENVS * per_worker, space))
    if specimen.agents is None:
        ways.append(functools.partial(trials.for_loop, per_worker))
    for way in ways:
        way()
        fastest_first = sorted(trials.results, key=lambda result: -result.steps_per_second)
        yield dataclasses.replace(found, configurations=tuple(fastest_first))


def _start(build: Any, workers: int, cap_threads: bool = False) -> ProcessPool:
    settings = check_settings(workers, None, workers, None, AutoresetMode.NEXT_STEP, True)
    return ProcessPool(recipe_for([build], {}), settings, cap_threads=cap_threads)


def _hand_off(
    space: Space[Any], specimen: Specimen, workers: int, pace: Pace, seconds: float
) -> HandOff:
    actions = np.zeros(workers, np.int64)

    def time_batch(envs: ProcessPool) -> float:
        """A low quantile, since other programs can only add to it."""
        envs.reset()
        window = pace.measure(lambda: envs.step(actions), seconds / 3, least=40)
        return float(np.quantile(np.divide(window.slice_seconds, window.slice_steps), 0.2))

    with _start(functools.partial(StandIn, spaces.Discrete(2), 0), workers, True) as envs:
        bare = with_infos = with_observations = time_batch(envs)
        if any(specimen.infos):
            envs.set_attr("infos", dict(enumerate(specimen.infos)))
            with_infos = time_batch(envs)
    if specimen.observation_bytes > _SMALL_OBSERVATION_BYTES:
        with _start(functools.partial(StandIn, space, specimen.observation), workers, True) as envs:
            with_observations = time_batch(envs)
    return HandOff(bare, max(0.0, with_observations - bare), max(0.0, with_infos - bare))


def _find(request: Request) -> Subject:
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    try:
        target = python_env(resolve(request.env), request.kwargs)
    except Exception as error:
        _print_error(error)
        os._exit(BAD_ENV)
    faulthandler.unregister(signal.SIGUSR1)  # from here on, the workers' stacks say more
    build = functools.partial(builder_of(target), **request.kwargs)
    return Subject(request.env, request.kwargs, isinstance(target, str), build)


def _print_error(error: Exception) -> None:
    """Its traceback from where the user's code begins. A worker's is in its message or notes."""
    trace = error.__traceback__
    while trace and not _is_users(trace.tb_frame.f_globals.get("__name__", "")):
        trace = trace.tb_next
    if trace is None and type(error) in (EnvError, ValueError) and not hasattr(error, "__notes__"):
        print(error, file=sys.stderr)
    else:
        traceback.print_exception(type(error), error, trace, chain=trace is not None)


def _is_users(module: str) -> bool:
    return module.partition(".")[0] not in ("__main__", "envscale", "importlib")


def main(folder: Path) -> None:
    faulthandler.enable()
    request: Request = pickle.loads((folder / REQUEST_FILE).read_bytes())
    pace = Pace(folder / STAGE_FILE)
    pace.announce("importing the env")
    subject = _find(request)
    try:
        for found in measure(request, subject, pace):
            (draft := folder / "draft").write_bytes(pickle.dumps(found))
            draft.replace(folder / RESULT_FILE)
    except Exception as error:
        _print_error(error)
        os._exit(1)
    os._exit(0)  # without waiting for threads that the env has left running


if __name__ == "__main__":
    main(Path(sys.argv[1]))

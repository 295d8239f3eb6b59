"""The process that measures an env: python -m envscale.diagnose.env.probe FOLDER

The user's code runs only here and below, so that the command survives whatever it does.
"""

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

from envscale.diagnose.env import measurements
from envscale.diagnose.env.measurements import Calls, EnvMeasurements, HandOff, Request, Rung
from envscale.diagnose.env.meter import Metered, Row, Specimen, StandIn
from envscale.diagnose.env.pace import Pace, sampled_actions
from envscale.diagnose.env.rules import envs_per_worker
from envscale.diagnose.env.trials import trials
from envscale.diagnose.usage import Snapshot
from envscale.errors import EnvError
from envscale.factory import python_env
from envscale.pool.process.engine import ProcessPool
from envscale.pool.process.recipe import builder_of, recipe_for
from envscale.pool.settings import check_settings
from envscale.system.cpus import cpu_limits
from envscale.system.files import write_whole
from envscale.system.memory import available_bytes
from envscale.tasks.resolving import resolve_all

# Shares of the measuring time. The trials have the rest.
_WARM_UP, _ALONE, _TOGETHER, _LADDER, _HAND_OFF = 0.05, 0.25, 0.2, 0.15, 0.05
_ENVS_ALONE = 4
_SMALL_OBSERVATION_BYTES = 1024


def measure(request: Request, target: Any, pace: Pace) -> Iterator[EnvMeasurements]:
    """Yields after each trial, since an env may not survive a second copy in its process."""
    machine, seconds = cpu_limits(), request.seconds
    workers = request.workers or machine.default_workers
    pace.announce(f"building the env in {workers} workers")
    # The usual set-up: a process for each env, with the math libraries left as they are.
    with _start(functools.partial(Metered, builder_of(target), request.kwargs), workers) as envs:
        pace.announce("resetting")
        envs.reset(seed=0)
        first_resets = Calls.of(rows[0] for rows in envs.call("take_rows")).own
        pace.announce(f"stepping {workers} workers together")
        _step(envs, range(workers), pace, _WARM_UP * seconds)
        before = Snapshot(os.getpid(), machine.mask)
        top, together = _step(envs, range(workers), pace, _TOGETHER * seconds)
        _, load = Snapshot(os.getpid(), machine.mask).since(before)
        pace.announce("stepping one env at a time")
        chosen = sorted({place * workers // _ENVS_ALONE for place in range(_ENVS_ALONE)})
        alone = [_step_alone(envs, each, pace, _ALONE * seconds / len(chosen)) for each in chosen]
        pace.announce("stepping fewer workers")
        counts = sorted({max(1, workers >> halvings) for halvings in (1, 2, 3)} | {1})
        ladder = [_step(envs, range(n), pace, _LADDER * seconds / len(counts))[0] for n in counts]
        specimen: Specimen = envs.ask(np.zeros(1, np.int32), "specimen")[0]
        space = envs.single_observation_space

    pace.announce("timing the hand-off")
    keywords = [f"{key}={value!r}" for key, value in request.kwargs.items()]
    found = EnvMeasurements(
        env=", ".join([repr(request.env), *keywords]),
        machine=machine,
        workers=workers,
        workers_given=request.workers is not None,
        agents=specimen.agents,
        observation_bytes=specimen.observation_bytes,
        info_bytes=specimen.info_bytes,
        busy_threads=min(threads for _, threads in alone),
        first_resets=first_resets,
        alone=Calls.of(row for rows, _ in alone for row in rows),
        together=Calls.of(together),
        load=load,
        hand_off=_hand_off(space, specimen, workers, pace, _HAND_OFF * seconds),
        ladder=[*ladder, top],
    )
    yield found

    # As many envs as a worker can serve well within the timeout, in a quarter of the free memory.
    longest = specimen.build_seconds + max(first_resets.max(), found.alone.own.max())
    each_bytes = max(1, specimen.memory_bytes + 3 * specimen.observation_bytes)
    affordable = min(request.timeout / 6 / longest, available_bytes() / 4 / workers / each_bytes)
    per_worker = max(1, int(min(envs_per_worker(found), affordable)))
    for code, rate in trials(request, target, found, per_worker, space, pace):
        found.configurations[code] = rate
        yield found


def _start(build: Any, workers: int, cap_threads: bool = False) -> ProcessPool:
    settings = check_settings(workers, None, workers, None, AutoresetMode.NEXT_STEP, True)
    return ProcessPool(recipe_for([build], {}), settings, cap_threads=cap_threads)


def _step(
    envs: ProcessPool, ids: Iterable[int], pace: Pace, seconds: float
) -> tuple[Rung, list[Row]]:
    """Step these envs in lock step, while the other workers sleep."""
    chosen = np.array(list(ids), np.int32)
    actions = sampled_actions(envs.single_action_space, len(chosen))

    def step() -> None:
        envs.send(next(actions), chosen)
        envs.recv(partial=True)

    window = pace.measure(step, seconds, least=3)
    by_worker = [rows for rows in envs.call("take_rows") if rows]
    busy = tuple(float(Calls.of(rows).own.sum() / window.seconds) for rows in by_worker)
    rung = Rung(len(chosen), len(chosen) * window.steps / window.seconds, busy)
    return rung, [row for rows in by_worker for row in rows]


def _step_alone(envs: ProcessPool, env: int, pace: Pace, seconds: float) -> tuple[list[Row], int]:
    """The calls, and how many threads they kept busy, in programs that the env started too."""
    worker = envs.placement()[env].task_id
    before = Snapshot(worker, ())
    _, rows = _step(envs, [env], pace, seconds)
    uses, load = Snapshot(worker, ()).since(before)
    # Threads that have ended show only in the CPU time.
    return rows, max(max(uses, key=lambda use: use.demand).busy_threads, round(load.own), 1)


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
            envs.call("use_infos", specimen.infos)
            with_infos = time_batch(envs)
    if specimen.observation_bytes > _SMALL_OBSERVATION_BYTES:
        with _start(functools.partial(StandIn, space, specimen.observation), workers, True) as envs:
            with_observations = time_batch(envs)
    return HandOff(bare, max(0.0, with_observations - bare), max(0.0, with_infos - bare))


def _print_error(error: Exception) -> None:
    """Its traceback from where the user's code begins. A worker's is in its message or notes."""
    trace, ours = error.__traceback__, ("__main__", "envscale", "importlib")
    while trace and trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        trace = trace.tb_next
    if trace is None and type(error) in (EnvError, ValueError) and not hasattr(error, "__notes__"):
        print(error, file=sys.stderr)
    else:
        traceback.print_exception(type(error), error, trace, chain=trace is not None)


def main(folder: Path) -> None:
    faulthandler.enable()
    request: Request = pickle.loads((folder / measurements.REQUEST_FILE).read_bytes())
    pace, target = Pace(folder / measurements.STAGE_FILE), None
    try:
        faulthandler.register(signal.SIGUSR1, all_threads=False)
        pace.announce("importing the env")
        target = python_env(resolve_all([request.env])[0], request.kwargs)
        faulthandler.unregister(signal.SIGUSR1)  # from here on, the workers' stacks say more
        for found in measure(request, target, pace):
            write_whole(folder / measurements.RESULT_FILE, pickle.dumps(found), durable=False)
    except Exception as error:
        _print_error(error)
        os._exit(measurements.BAD_ENV if target is None else 1)
    os._exit(0)  # without waiting for threads that the env has left running


if __name__ == "__main__":
    main(Path(sys.argv[1]))

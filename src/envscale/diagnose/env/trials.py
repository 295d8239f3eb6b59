"""Try the ways of stepping an env that are most likely to be its best."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import Space
from gymnasium.vector import SyncVectorEnv

from envscale.diagnose.env.measurements import EnvMeasurements, Request
from envscale.diagnose.env.meter import build_traceably
from envscale.diagnose.env.pace import Pace, sampled_actions
from envscale.errors import UnsupportedError
from envscale.factory import make
from envscale.jobs.methods.base import call_text
from envscale.pool.process.recipe import builder_of
from envscale.tasks.resolving import is_written, resolve_all

_FOR_LOOP_ENVS = 8
_NATIVE_TO_PYTHON_ENVS = 4
_WARM_UP, _COUNTED = 0.015, 0.06  # each trial's shares of the measuring time


def trials(
    request: Request,
    target: Any,
    found: EnvMeasurements,
    per_worker: int,
    space: Space[Any],
    pace: Pace,
) -> Iterator[tuple[str, float]]:
    """The source code of each way, with its steps a second. `target` is an id or a builder."""
    build = functools.partial(build_traceably, builder_of(target), request.kwargs)
    workers = found.workers

    def rate(call: Callable[[], object], steps_per_call: int) -> float:
        pace.measure(call, _WARM_UP * request.seconds, least=1)
        window = pace.measure(call, _COUNTED * request.seconds)
        return steps_per_call * window.steps / window.seconds

    def in_lock_step(envs: Any) -> float:
        actions = sampled_actions(envs.single_action_space, envs.num_envs)
        envs.reset(seed=0)
        return rate(lambda: envs.step(next(actions)), envs.num_envs)

    def code(engine: str, **shape: int) -> str:
        return call_text("envscale.make", found.env, **shape, num_threads=workers, engine=engine)

    count = per_worker * workers
    batch = max(1, count // 4)
    pace.announce(f"trying the process engine with {count} envs")
    with make(build, count, batch_size=batch, num_threads=workers, engine="process") as envs:
        yield code("process", num_envs=count), in_lock_step(envs)
        actions = sampled_actions(envs.single_action_space, batch)
        envs.send(next(sampled_actions(envs.single_action_space, count)))
        first_ready = rate(lambda: envs.send(next(actions), envs.recv()[4]["env_id"]), batch)
        yield code("process", num_envs=count, batch_size=batch), first_ready

    is_task = is_written(resolve_all([request.env])[0])
    if isinstance(target, str) or is_task:
        count *= _NATIVE_TO_PYTHON_ENVS
        pace.announce("looking for a native version")
        make_native = functools.partial(make, request.env, num_threads=workers, engine="native")
        with contextlib.suppress(UnsupportedError), make_native(count, **request.kwargs) as envs:
            if envs.single_observation_space == space:  # the Atari pool also preprocesses
                yield code("native", num_envs=count), in_lock_step(envs)

    if found.agents is None:
        count = min(per_worker, _FOR_LOOP_ENVS)
        builder = call_text(request.env.replace(":", "."), **request.kwargs)
        if isinstance(target, str):
            builder = call_text("gymnasium.make", found.env)
        elif is_task:
            builder = call_text("envscale.TaskEnv", found.env)
        pace.announce("trying a for-loop")
        with contextlib.closing(SyncVectorEnv([build] * count)) as loop:
            text = f"gymnasium.vector.SyncVectorEnv([lambda: {builder}] * {count})"
            yield text, in_lock_step(loop)

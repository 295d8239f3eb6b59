"""Builders in C: a function that wraps a stock task in stock wrappers, stepped without Python."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from envscale.errors import UnsupportedError
from envscale.pool.arguments import ArraySpace
from envscale.pool.native import NativePool
from envscale.pool.settings import Settings
from envscale.pool.task import Task
from envscale.tasks.builders import check
from envscale.tasks.builders.chains import Chains, Form
from envscale.tasks.builders.reading import Build, Reader, require_same_wrappers
from envscale.tasks.builders.tasks import WrappedTask, task_for, with_time_limit
from envscale.tasks.comparing import same
from envscale.tasks.resolving import Builder


def create(
    builders: Sequence[Builder], kwargs: Mapping[str, Any], settings: Settings, engine: str
) -> NativePool:
    """The pool that equals `SyncVectorEnv(builders)`. Each is called once, and the first twice."""
    with closing(Reader()) as reader:
        builds = _read_builds(builders, kwargs, reader)
        task = task_for([build.choice for build in builds], engine)
        with_time_limit(task, first := builds[0])
        if not _is_bare(first, task):
            _require_fitting_spaces(first, task)
            with check.global_generators_kept():
                tried, recording = _record(builders[0], kwargs, reader)
            require_same_wrappers(first, tried, len(builds))
            task = _wrapped(task, builds, tried, recording, settings)
    return NativePool(task, settings, engine, seeds=[build.seed for build in builds])


def _read_builds(
    builders: Sequence[Builder], kwargs: Mapping[str, Any], reader: Reader
) -> list[Build]:
    builds: list[Build] = []
    for index, builder in enumerate(builders):
        env = builder(**kwargs)
        try:
            if builds:
                _require_same_spaces(builds[0], env, index)
            builds.append(reader.read(env, is_first=not builds)[0])
        except UnsupportedError as error:
            raise UnsupportedError(f"env {index}: {error}" if index else str(error)) from error
        finally:
            getattr(env, "close", lambda: None)()
        require_same_wrappers(builds[0], builds[-1], index)
    return builds


def _require_same_spaces(first: Build, env: Any, index: int) -> None:
    for name in ("observation_space", "action_space"):
        ours, theirs = getattr(env, name, None), getattr(first, name)
        if not same(ours, theirs) and ours != theirs:
            raise ValueError(
                f"all envs must have the same {name}: env {index} has {ours}, env 0 has {theirs}"
            )


def _is_bare(build: Build, task: Task) -> bool:
    declared = build.observation_space, build.action_space
    return not build.layers and same(declared, (task.observation_space, task.action_space))


def _require_fitting_spaces(build: Build, task: Task) -> None:
    for space in (build.observation_space, build.action_space):
        if not isinstance(space, ArraySpace):
            raise UnsupportedError(f"a wrapped env in C has arrays in its spaces, not {space}")
    if task.adapts_controls:
        raise UnsupportedError(f"{task.identity} runs in C with wrappers only if it is discrete")


def _record(
    builder: Builder, kwargs: Mapping[str, Any], reader: Reader
) -> tuple[Build, check.Recording]:
    """On an env of its own, since a wrapper's function may have a memory."""
    with closing(builder(**kwargs)) as env:
        build, parts = reader.read(env, is_first=True)
        return build, check.record(env, parts)


def _wrapped(
    task: Task,
    builds: Sequence[Build],
    tried: Build,
    recording: check.Recording,
    settings: Settings,
) -> WrappedTask:
    form = Form.of(task.observation_space)
    check.check_chains(recording, Chains([tried.layers], recording.samples, form, 0, 0))
    return WrappedTask(task, builds, recording.samples, settings.num_threads)

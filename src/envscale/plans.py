"""What `make` has decided to open. A pool keeps its plan, and a copy opens that again.

Pickled pools hold these classes: a change of their fields needs a new `copying.VERSION`.
"""

import dataclasses
import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import EnvSpec

from envscale import hints
from envscale.families import task_for
from envscale.pool.base import Pool
from envscale.pool.native import NativePool
from envscale.pool.settings import Settings
from envscale.pool.task import Task
from envscale.tasks.c_env import CEnv, SharedLibraryTask
from envscale.tasks.comparing import same
from envscale.tasks.resolving import Builder, Choice

if TYPE_CHECKING:  # an id in C needs neither, so they load on use
    from envscale.pool.process.recipe import Recipe
    from envscale.tasks.builders.building import Built


@dataclass(frozen=True)
class CPlan:
    engine: str
    choices: Sequence[Choice]  # one for all envs, or one for each
    built: "Built | None" = None  # what builders have put around those tasks

    def open(self, settings: Settings) -> Pool:
        task = task_for(self.choices, self.engine)
        if self.built is None:
            return NativePool(task, settings, self.engine)
        seeds = [build.seed for build in self.built.builds]
        return NativePool(_as_built(task, self.built, settings), settings, self.engine, seeds=seeds)

    def for_copy(self, pool: Any, unreset: list[int]) -> "CPlan":
        if self.built is None:
            return self
        return dataclasses.replace(self, built=self.built.with_own_functions())


@dataclass(frozen=True)
class CEnvPlan:
    env: CEnv
    kwargs: Mapping[str, Any]

    def open(self, settings: Settings) -> Pool:
        return NativePool(SharedLibraryTask(self.env, **self.kwargs), settings, "native")

    def for_copy(self, pool: Any, unreset: list[int]) -> "CEnvPlan":
        return self


@dataclass(frozen=True)
class ProcessPlan:
    envs: Sequence[str | Builder]  # a registered id or a builder: one for all, or one for each
    kwargs: Mapping[str, Any]
    spec: EnvSpec | None = None
    asks_for_spec: bool = False  # where only the env knows its time limit
    state_identity: str | None = None  # of the pool that this one is a copy of

    def recipe(self) -> "Recipe":
        from envscale.pool.process.recipe import recipe_for

        return recipe_for(self.envs, self.kwargs)

    def open(
        self, settings: Settings, recipe: "Recipe | None" = None, obstacle: str | None = None
    ) -> Pool:
        """`obstacle` is what kept these envs out of C."""
        from envscale.pool.process.engine import ProcessPool

        pool = ProcessPool(recipe or self.recipe(), settings)
        if self.state_identity is not None:
            pool._state_identity = self.state_identity
        try:
            pool.spec = (
                pool._inspect(operator.attrgetter("spec")) if self.asks_for_spec else self.spec
            )
            hints.warn_of_missing_callbacks(pool._inspect)
            if obstacle is not None:
                hints.warn_of_slow_path(obstacle)
        except BaseException:  # a warning may be an error
            pool.close()
            raise
        return pool

    def for_copy(self, pool: Any, unreset: list[int]) -> "ProcessPlan":
        """A builder may draw its env's arguments, so the copy must keep no env that it builds.

        The saved state replaces the envs that have had a reset. The others come from snapshots.
        """
        from envscale.pool.process import snapshots

        envs = list(self.envs) * (pool.num_envs // len(self.envs))
        try:
            for env_id, snapshot in zip(unreset, pool._snapshots(unreset), strict=True):
                envs[env_id] = functools.partial(snapshots.build, snapshot)
        except TypeError:  # it cannot be saved, but an id says what it is
            if pool.spec is None and any(map(callable, self.envs)):
                raise
        return dataclasses.replace(self, envs=envs, state_identity=pool._state_identity)


def _as_built(task: Task, built: "Built", settings: Settings) -> Task:
    """`task` with the builders' time limit, spec, metadata, spaces and wrappers."""
    from envscale.tasks.builders.tasks import WrappedTask

    first = built.builds[0]
    limits = [limit for limit in (task.max_episode_steps, first.time_limit) if limit]
    task.max_episode_steps = min(limits, default=None)
    if spec := first.spec or task.spec:
        task.spec = dataclasses.replace(spec, max_episode_steps=task.max_episode_steps)
    task.metadata = {**first.metadata, "render_modes": task.metadata.get("render_modes", [])}
    declared = first.observation_space, first.action_space
    if first.layers or not same(declared, (task.observation_space, task.action_space)):
        return WrappedTask(task, built.builds, built.samples, settings.num_threads)
    task.observation_space, task.action_space = declared  # with their seeds
    return task

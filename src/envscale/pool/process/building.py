"""In a worker: build its envs as if each had a process of its own, and note where that fails."""

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from envscale.pool.process import module_state
from envscale.pool.process.description import (
    Description,
    describe,
    innermost,
    layers,
    require_same_spaces,
    steppable,
)
from envscale.pool.process.generators import GlobalGenerators, changed_by_imports
from envscale.pool.process.pickling import load_in_worker
from envscale.pool.process.recipe import Recipe

# A larger builder holds data, of which a copy per env might not fit.
_LARGEST_COPIED_BUILDER = 1 << 20


@dataclass
class Report:
    description: Description
    survey: module_state.Survey
    drawn_on_import: list[str]  # global generators

    def warnings(self) -> list[str]:
        """In the user's process."""
        return [*self.survey.warnings()] + [
            f"the env's modules seed or draw from {name} when they are imported, once per worker, "
            "so results may depend on num_threads: use self.np_random, or seed it in reset()"
            for name in self.drawn_on_import
        ]


def build_envs(
    recipe: Recipe, ids: Sequence[int], generators: GlobalGenerators, envs: dict[int, Any]
) -> Report:
    """Fills `envs`, so that those built before a failure can be closed."""
    recipe.context.enter()
    untouched = generators.all_states()
    # A package registers its ids again when the worker comes to import it.
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    loaded = recipe.builders[0]
    builder = load_in_worker(loaded)
    _take_over_registry(recipe.registry)
    if recipe.entry_point is not None:
        load_env_creator(recipe.entry_point)
    drawn_on_import = changed_by_imports(untouched)
    imported = module_state.variables(module_state.modules_that_matter([]))
    built_by: dict[int, int] = {}
    for env_id, pickled in zip(ids, recipe.builders, strict=True):
        if envs and (pickled is not loaded or len(pickled) <= _LARGEST_COPIED_BUILDER):
            builder, loaded = load_in_worker(pickled), pickled
        with generators.watch(env_id):
            envs[env_id] = env = steppable(builder())
        if (earlier := built_by.setdefault(id(innermost(env)), env_id)) != env_id:
            raise ValueError(
                f"envs {earlier} and {env_id} are one object: the callable must build a new env"
            )
        if env_id == ids[0]:
            description = describe(env, getattr(builder, "keywords", {}))
            modules = module_state.modules_that_matter(layers(env))
            survey = module_state.Survey(imported, module_state.variables(modules), None)
        require_same_spaces(description, env, ids[0], env_id)
    if len(ids) == 1:
        return Report(description, survey, [])
    survey.after_last = module_state.variables(modules)
    return Report(description, survey, drawn_on_import)


def _take_over_registry(registry: list[bytes]) -> None:
    for data in registry:
        with contextlib.suppress(ImportError):  # of no concern unless that id is asked for
            spec = load_in_worker(data)
            gymnasium.registry[spec.id] = spec

"""The process engine: any Python env, many to a worker process, over shared memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from envscale.pool.process.engine import ProcessPool
from envscale.pool.process.recipe import Builder, recipe_for
from envscale.pool.settings import Settings


def create(
    env: str | Builder | Sequence[Builder], settings: Settings, kwargs: Mapping[str, Any]
) -> ProcessPool:
    """A pool of an id, "module:Id-v0", "module:callable", a callable, or a callable per env."""
    return ProcessPool(recipe_for(env, kwargs), settings)

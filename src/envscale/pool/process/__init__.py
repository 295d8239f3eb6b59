"""The process engine: any Python env, many to a worker process, over shared memory."""

from collections.abc import Callable, Mapping
from typing import Any

from envscale.pool.base import Pool
from envscale.pool.process.engine import ProcessPool
from envscale.pool.process.recipe import recipe_for
from envscale.pool.settings import Settings


def create(env: str | Callable[..., Any], settings: Settings, kwargs: Mapping[str, Any]) -> Pool:
    """A pool of `env`: a registered id, "module:Id-v0", "module:callable" or a callable."""
    return ProcessPool(recipe_for(env, kwargs), settings)

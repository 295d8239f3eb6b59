"""Importing this registers the pools with Gymnasium, as `envscale/Ant-v5` and so on.

gymnasium.make_vec("envscale.registration:envscale/Ant-v5", 256, engine="lanes")
"""

import functools
from typing import Any

import gymnasium

from envscale.factory import make, python_env
from envscale.tasks import registry

__all__: list[str] = []


def _one_env(env_id: str, **kwargs: Any) -> Any:
    """For `gymnasium.make`, of a task that no other package has as a Python env."""
    build: Any = python_env(registry.entry_of(env_id), kwargs)
    return build(**kwargs)


def _register() -> None:
    # An id has one namespace at most. Of ALE/Pong-v5 and Pong-v5, the first is Gymnasium's.
    by_name = {env_id.rpartition("/")[2]: env_id for env_id in sorted(registry.ids(), key=len)}
    for name, env_id in by_name.items():
        original = gymnasium.registry.get(env_id)
        is_ours = registry.entry_of(env_id).family == "playground"
        gymnasium.register(
            f"envscale/{name}",
            entry_point=functools.partial(_one_env, env_id) if is_ours else None,
            vector_entry_point=functools.partial(make, env_id),
            reward_threshold=getattr(original, "reward_threshold", None),
            max_episode_steps=getattr(original, "max_episode_steps", None),
        )


_register()

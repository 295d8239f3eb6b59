"""Importing this registers the pools with Gymnasium, as `envscale/Ant-v5` and so on.

gymnasium.make_vec("envscale.registration:envscale/Ant-v5", 256, engine="lanes")
"""

import functools

import gymnasium

from envscale.factory import make
from envscale.tasks import registry

__all__: list[str] = []


def _register() -> None:
    # An id has one namespace at most. Of ALE/Pong-v5 and Pong-v5, the first is Gymnasium's.
    by_name = {env_id.rpartition("/")[2]: env_id for env_id in sorted(registry.ids(), key=len)}
    for name, env_id in by_name.items():
        original = gymnasium.registry.get(env_id)
        gymnasium.register(
            f"envscale/{name}",
            vector_entry_point=functools.partial(make, env_id),
            reward_threshold=getattr(original, "reward_threshold", None),
            max_episode_steps=getattr(original, "max_episode_steps", None),
        )


_register()

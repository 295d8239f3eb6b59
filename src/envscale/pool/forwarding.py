"""The base of a task that is made of another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.pool.arguments import EnvIds
from envscale.pool.envs import ArrayPairs, Envs
from envscale.pool.task import Info, Task

# What decides the layout of a pool's arguments and results.
INTERFACE = (
    *("observation_space", "action_space", "row_keys", "info_keys", "masks_info", "reward_dtype"),
    *("max_episode_steps", "render_mode", "seed_limit", "state_version"),
    *("adapts_controls", "adapts_info", "has_physics"),
)


class ForwardingTask(Task):
    """Has the traits and hooks of `inner`, whose bytes stand at the start of its envs'."""

    def __init__(self, inner: Task) -> None:
        self.inner = inner
        for name in (*INTERFACE, "metadata", "spec", "identity", "older_identities"):
            setattr(self, name, getattr(inner, name))
        self.python_wrappers = inner.python_wrappers

    def family(self, num_threads: int) -> Any:
        return self.inner.family(num_threads)

    def commit_hook(self) -> dict[str, Any]:
        return self.inner.commit_hook()

    def attach(self, envs: Envs) -> None:
        super().attach(envs)
        self.inner.attach(envs)

    def reset_options(self, options: Mapping[str, Any]) -> Sequence[float]:
        return self.inner.reset_options(options)

    def adapt_controls(self, actions: NDArray[Any]) -> NDArray[Any]:
        return self.inner.adapt_controls(actions)

    def adapt_info(self, *arguments: Any, **keywords: Any) -> Info:
        return self.inner.adapt_info(*arguments, **keywords)

    def render_envs(self, ids: EnvIds, envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        return self.inner.render_envs(ids, envs)

    def save_extras(self, ids: EnvIds) -> list[bytes] | None:
        return self.inner.save_extras(ids)

    def load_extras(self, extras: list[bytes]) -> ArrayPairs:
        return self.inner.load_extras(extras)

    def expand(self, name: str) -> NDArray[np.float64]:
        return self.inner.expand(name)

    def physics_view(self, name: str, envs: NDArray[np.uint8]) -> NDArray[np.float64]:
        return self.inner.physics_view(name, envs)

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        return self.inner.forward(env_id, env)

    def physics_steps(self) -> tuple[int, int] | None:
        return self.inner.physics_steps()

    def get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        return self.inner.get_attr(name, ids)

    def set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        self.inner.set_attr(name, values, ids)

    def close(self) -> None:
        self.inner.close()

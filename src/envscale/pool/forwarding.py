"""The base of a task that is made of another."""

import inspect

from envscale.pool.envs import Envs
from envscale.pool.task import Task

# What decides the layout of a pool's arguments and results.
INTERFACE = (
    *("observation_space", "action_space", "row_keys", "info_keys", "masks_info", "reward_dtype"),
    *("max_episode_steps", "render_mode", "seed_limit", "state_version"),
    *("adapts_controls", "adapts_info", "has_physics"),
)


class ForwardingTask(Task):
    """Has the traits of `inner`, whose bytes stand at the start of its envs'.

    Each hook that a subclass does not override is `inner`'s, so none can be forgotten.
    """

    def __init__(self, inner: Task) -> None:
        self.inner = inner
        for name in (*INTERFACE, "metadata", "spec", "identity", "older_identities"):
            setattr(self, name, getattr(inner, name))
        self.python_wrappers = inner.python_wrappers
        for name, default in inspect.getmembers(Task, inspect.isfunction):
            if getattr(type(self), name) is default:
                setattr(self, name, getattr(inner, name))

    def attach(self, envs: Envs) -> None:
        super().attach(envs)
        self.inner.attach(envs)

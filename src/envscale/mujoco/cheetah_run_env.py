"""Cheetah run for the process engine, whose saved states name this module and class."""

from typing import Any

from envscale.mujoco.control_env import ControlEnv


class CheetahRunEnv(ControlEnv):
    # The first saved states lack these attributes.
    _domain, _task, _action_repeat, _is_flat = "cheetah", "run", 1, True

    def __init__(self, *, flat_observation: bool = True, **kwargs: Any) -> None:
        super().__init__("dm_control/cheetah-run-v0", flat_observation=flat_observation, **kwargs)

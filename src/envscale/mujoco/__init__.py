"""Gymnasium's MuJoCo tasks and dm_control's suite, on the installed `mujoco` wheel."""

from typing import Any

from envscale.pool.task import Task
from envscale.tasks import registry


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.mujoco.control_task import ControlTask
    from envscale.mujoco.gymnasium_task import GymnasiumTask

    is_control = registry.entries()[env_id].family == "dm_control"
    return (ControlTask if is_control else GymnasiumTask)(env_id, **kwargs)

"""Gymnasium's MuJoCo tasks and dm_control's suite, on the installed `mujoco` wheel."""

from typing import Any

from envscale.pool import registry
from envscale.pool.task import Task


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.pool.tasks.mujoco.control_task import ControlTask
    from envscale.pool.tasks.mujoco.gymnasium_task import GymnasiumTask

    is_control = registry.entries()[env_id].family == "dm_control"
    task = ControlTask(env_id, **kwargs) if is_control else GymnasiumTask(env_id, **kwargs)
    task.require_equality()
    return task

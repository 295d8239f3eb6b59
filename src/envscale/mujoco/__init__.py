"""Gymnasium's MuJoCo tasks, dm_control's suite and users' own, on the installed `mujoco` wheel."""

from typing import Any

from envscale.pool.task import Task
from envscale.tasks import registry


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.mujoco.compiled_task import CompiledTask
    from envscale.mujoco.control_task import ControlTask
    from envscale.mujoco.gymnasium_task import GymnasiumTask

    classes: dict[str, Any] = {"mujoco": GymnasiumTask, "dm_control": ControlTask}
    task: Task = classes.get(registry.entry_of(env_id).family, CompiledTask)(env_id, **kwargs)
    return task

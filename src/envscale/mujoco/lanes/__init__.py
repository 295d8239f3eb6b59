"""MuJoCo tasks with one env per SIMD lane: `engine="lanes"`."""

from typing import Any

from envscale.pool.task import Task
from envscale.tasks import registry


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.mujoco.lanes.features import require_mujoco_4

    require_mujoco_4()
    from envscale.mujoco.lanes.task import CompiledOnLanes, ControlOnLanes, GymnasiumOnLanes

    classes: dict[str, Any] = {"mujoco": GymnasiumOnLanes, "dm_control": ControlOnLanes}
    task: Task = classes.get(registry.entry_of(env_id).family, CompiledOnLanes)(env_id, **kwargs)
    return task

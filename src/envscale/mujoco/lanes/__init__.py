"""MuJoCo tasks with one env per SIMD lane: `engine="lanes"`."""

from typing import Any

from envscale.pool.task import Task
from envscale.tasks import registry


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.mujoco.lanes.features import require_mujoco_4

    require_mujoco_4()
    from envscale.mujoco.lanes.task import ControlOnLanes, GymnasiumOnLanes

    is_control = registry.entries()[env_id].family == "dm_control"
    return (ControlOnLanes if is_control else GymnasiumOnLanes)(env_id, **kwargs)

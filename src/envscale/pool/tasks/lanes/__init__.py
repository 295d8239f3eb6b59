"""MuJoCo tasks with one env per SIMD lane: `engine="lanes"`."""

from typing import Any

from envscale.pool import registry
from envscale.pool.task import Task


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.pool.tasks.lanes.task import ControlOnLanes, GymnasiumOnLanes

    is_control = registry.entries()[env_id].family == "dm_control"
    return (ControlOnLanes if is_control else GymnasiumOnLanes)(env_id, **kwargs)

"""MuJoCo locomotion with one env per SIMD lane: `engine="lanes"`."""

from typing import Any

from envscale.pool.task import Task


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.pool.tasks.lanes.task import LanesTask

    return LanesTask(env_id, **kwargs)

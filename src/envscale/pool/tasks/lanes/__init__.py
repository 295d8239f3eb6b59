"""MuJoCo locomotion with one env per SIMD lane: `engine="lanes"`."""

from collections.abc import Collection
from typing import Any

from envscale.pool.task import Task


def ids() -> Collection[str]:
    return ("Ant-v5", "HalfCheetah-v5", "Walker2d-v5")


def create(env_id: str, **kwargs: Any) -> Task:
    from envscale.pool.tasks.lanes.task import LanesTask

    return LanesTask(env_id, **kwargs)

"""Gymnasium's MuJoCo v5 tasks and dm_control's cheetah run, on the installed `mujoco` wheel."""

from collections.abc import Collection
from typing import Any

from envscale.pool.task import Task
from envscale.pool.tasks.mujoco.catalog import CHEETAH_RUN_IDS, GYMNASIUM_TASKS


def ids() -> Collection[str]:
    return (*GYMNASIUM_TASKS, *CHEETAH_RUN_IDS)


def create(env_id: str, **kwargs: Any) -> Task:
    if env_id in CHEETAH_RUN_IDS:
        from envscale.pool.tasks.mujoco.cheetah_run import CheetahRunTask

        return CheetahRunTask(env_id, **kwargs)
    from envscale.pool.tasks.mujoco.native_task import NativeTask

    return NativeTask(env_id, **kwargs)

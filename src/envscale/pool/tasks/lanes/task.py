"""The native engine's rules for a task, over the lanes engine's physics."""

from typing import Any

from envscale._native import ffi, lib
from envscale.pool.task import simd_path
from envscale.pool.tasks.lanes.physics import Physics
from envscale.pool.tasks.lanes.trial import require_agreement
from envscale.pool.tasks.mujoco import library
from envscale.pool.tasks.mujoco.gymnasium_task import GymnasiumTask


class LanesTask(GymnasiumTask):
    def __init__(self, env_id: str, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        reads_bodies = self.entry.kind == lib.ES_MUJOCO_ANT
        self._simd = simd_path()
        with library.silenced_warnings():
            self._physics = Physics(self.model, self.rules.main_body if reads_bodies else None)
            require_agreement(self.model, self._physics, self._simd)

    def family(self, num_threads: int) -> Any:
        family = lib.es_lanes_new_family(self.rules, self._physics.pointer, self._simd)
        if not family:
            raise MemoryError
        self._family = ffi.gc(family, lib.es_lanes_free_family)
        return self._family

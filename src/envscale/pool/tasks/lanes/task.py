"""A task's description, over the lanes engine's physics."""

from typing import Any, NoReturn

from envscale._native import ffi, lib
from envscale.pool.task import UnsupportedError, simd_path
from envscale.pool.tasks.lanes.physics import Physics
from envscale.pool.tasks.lanes.trial import require_agreement
from envscale.pool.tasks.mujoco import library
from envscale.pool.tasks.mujoco.gymnasium_task import GymnasiumTask

_OUTPUTS = ("xpos", "cfrc_ext")


class LanesTask(GymnasiumTask):
    def __init__(self, env_id: str, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        tracked_body = self._tracked_body()
        self._request = {name: self.rules.array_number(name) for name in _OUTPUTS}
        self._request["tracked_body"] = tracked_body or 0
        self._simd = simd_path()
        with library.silenced_warnings():
            self._physics = Physics(self.model, tracked_body)
            require_agreement(self.model, self._physics, self._simd)

    def family(self, num_threads: int) -> Any:
        family = lib.es_lanes_new_family(
            self.rules.pointer, self._request, self._physics.pointer, self._simd
        )
        if not family:
            raise MemoryError
        self._family = ffi.gc(family, lib.es_lanes_free_family)
        return self._family

    def open_expansions(self) -> NoReturn:
        raise UnsupportedError("on lanes all envs have one model: use engine='native'")

    def _tracked_body(self) -> int | None:
        """The one body whose position the task reads. None if it reads only the state."""
        requests = self.rules.needs.requests
        bodies = {index // 3 for index in self.rules.indices_read("xpos")}
        if len(bodies) > 1 or not set(requests) <= set(_OUTPUTS):
            raise UnsupportedError(f"the lanes engine cannot give {requests}: use engine='native'")
        return max(bodies, default=0) if requests else None

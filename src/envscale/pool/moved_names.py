"""Loads stored pickles, which name modules as the release that wrote them did."""

import io
import pickle
from typing import Any

_MOVED_MODULES = {
    "envscale.pool.factory": "envscale.factory",
    "envscale.pool.tasks.mujoco.cheetah_run_env": "envscale.mujoco.control_env",
    "envscale.pool.tasks.mujoco.control_env": "envscale.mujoco.control_env",
    "envscale.pool.tasks.shared_library": "envscale.tasks.c_env",
}
_RENAMED = {("envscale.mujoco.control_env", "CheetahRunEnv"): "ControlEnv"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = _MOVED_MODULES.get(module, module)
        return super().find_class(module, _RENAMED.get((module, name), name))


def load_stored(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()

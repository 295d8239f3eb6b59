"""Loads stored pickles, which name modules as the release that wrote them did."""

import io
import pickle
from typing import Any

_MOVED_MODULES = {
    "envscale.pool.factory": "envscale.factory",
    "envscale.pool.tasks.mujoco.cheetah_run_env": "envscale.mujoco.cheetah_run_env",
    "envscale.pool.tasks.mujoco.control_env": "envscale.mujoco.control_env",
    "envscale.pool.tasks.shared_library": "envscale.tasks.c_env",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED_MODULES.get(module, module), name)


def load_stored(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()

"""The C family that steps a task on MuJoCo, and the memory that it works in."""

from typing import Any

import mujoco

from envscale._native import ffi, lib
from envscale.pool.tasks.mujoco import library, motors
from envscale.pool.tasks.mujoco.rules import STATE_PARTS, pointer_to


class Engine:
    """Owns `family`, an `es_family *`, with one mjData for each thread."""

    def __init__(
        self,
        rules: Any,
        model: mujoco.MjModel,
        num_threads: int,
        *,
        step_us: int,
        keeps_replay: bool = False,
    ) -> None:
        model, plain_motors = motors.take_over(model)
        self._model = model
        self._motors = ffi.new("es_mujoco_motor[]", plain_motors) if plain_motors else ffi.NULL
        self._datas = [mujoco.MjData(model) for _ in range(num_threads)]
        workspaces = [_workspace(data, applies_forces=bool(plain_motors)) for data in self._datas]
        self._workspaces = ffi.new("es_mujoco_workspace[]", workspaces)
        self._constants = ffi.new(
            "es_mujoco_engine *",
            {
                "rules": rules[0],
                "library": library.functions(),
                "model": ffi.cast("void *", model._address),
                "motors": self._motors,
                "workspaces": self._workspaces,
                "state_parts": STATE_PARTS,
                "warning_kinds": int(mujoco.mjtWarning.mjNWARNING),
                "keeps_replay": keeps_replay,
            },
        )
        self.family = ffi.new("es_family *")
        self.env_size: int = lib.es_mujoco_fill_family(self.family, self._constants, 1000 * step_us)
        library.stop_profiling()  # last, since some releases start it again with each MjData


def _workspace(data: mujoco.MjData, *, applies_forces: bool) -> dict[str, Any]:
    inputs = ("qpos", "ctrl", "qfrc_applied", "cfrc_ext")
    outputs = {name: getattr(data, name) for name, _ in ffi.typeof("es_mujoco_outputs").fields}
    if applies_forces:
        outputs["qfrc_actuator"] = data.qfrc_applied
    return {
        "data": ffi.cast("void *", data._address),
        "warnings": pointer_to(data.warning.lastinfo),
        "outputs": {name: pointer_to(array) for name, array in outputs.items()},
        **{name: pointer_to(getattr(data, name)) for name in inputs},
    }

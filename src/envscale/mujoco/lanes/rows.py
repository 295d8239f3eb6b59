"""Simulations in the rows of one array, each as `mj_getState` writes mjSTATE_INTEGRATION."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.mujoco.lanes.physics import Physics
from envscale.mujoco.lanes.tree import Array

_CACHE_LINE = 64
_STATE = mujoco.mjtState
_PARTS = {
    "qpos": _STATE.mjSTATE_QPOS,
    "qvel": _STATE.mjSTATE_QVEL,
    "qacc_warmstart": _STATE.mjSTATE_WARMSTART,
    "ctrl": _STATE.mjSTATE_CTRL,
    "qfrc_applied": _STATE.mjSTATE_QFRC_APPLIED,
    "xfrc_applied": _STATE.mjSTATE_XFRC_APPLIED,
}


def state_slices(model: mujoco.MjModel) -> dict[str, slice]:
    """Where a row has each part. They come in the order of their bits."""
    slices = {}
    for name, bit in _PARTS.items():
        start = mujoco.mj_stateSize(model, int(_STATE.mjSTATE_INTEGRATION) & (int(bit) - 1))
        slices[name] = slice(start, start + mujoco.mj_stateSize(model, int(bit)))
    return slices


class Rows:
    """Owns `pointer`, an `es_lanes_rows *`, and keeps the arrays that it points into alive."""

    def __init__(
        self, physics: Physics, simd: int, states: Array, outputs: Sequence[Array]
    ) -> None:
        """`outputs` has an array for each of the physics', with a row for each simulation."""
        self.scratch_size = lib.es_lanes_scratch_size(physics.pointer, simd)
        tables = [(ffi.cast("double *", each.ctypes.data), each[0].size) for each in outputs]
        self._kept = physics, states, outputs, ffi.new("es_lanes_output[]", tables)
        starts = {name: part.start for name, part in state_slices(physics.model).items()}
        fields = {"model": physics.pointer, "simd": simd, "job": {"outputs": self._kept[-1]}}
        fields |= {
            "states": ffi.cast("double *", states.ctypes.data),
            "state_size": states.shape[1],
        }
        self.pointer = ffi.new("es_lanes_rows *", fields | starts)

    def aim(self, ids: NDArray[np.int32], steps: int, fresh_stage: int) -> NDArray[np.uint8]:
        """Returns where the es_lanes_outcome of each will be."""
        outcomes = np.zeros(len(ids), np.uint8)
        self._aimed = ids, outcomes
        self.pointer.ids = ffi.cast("int32_t *", ids.ctypes.data)
        self.pointer.outcomes = ffi.cast("uint8_t *", outcomes.ctypes.data)
        self.pointer.job.steps, self.pointer.job.fresh_stage = steps, fresh_stage
        self.pointer.count, self.pointer.taken = len(ids), 0
        return outcomes

    def new_scratch(self) -> NDArray[np.uint8]:
        """Its pages are taken by the thread that first uses them."""
        room = np.zeros(self.scratch_size + _CACHE_LINE, np.uint8)
        return room[-room.ctypes.data % _CACHE_LINE :]

    def run(self, scratch: NDArray[np.uint8]) -> None:
        lib.es_lanes_run_rows(self.pointer, ffi.from_buffer(scratch))


@dataclass(frozen=True)
class Outcome:
    fields: dict[str, Array]  # named as in mjData, with a row for each env
    outcomes: NDArray[np.uint8]

    @property
    def is_done(self) -> Any:
        return self.outcomes == lib.ES_LANES_DONE


def simulate(
    physics: Physics, simd: int, steps: int, fresh_stage: int = 0, **given: Array
) -> Outcome:
    """`mj_step` from a state for each row of `qpos`, `qvel` and `ctrl`, outside any pool."""
    model, count = physics.model, len(given["qpos"])
    states = np.zeros((count, mujoco.mj_stateSize(model, int(_STATE.mjSTATE_INTEGRATION))))
    fields = {name: states[:, part] for name, part in state_slices(model).items()}
    for name, values in given.items():
        fields[name][:] = values
    data = mujoco.MjData(model)
    shapes = {name: np.shape(getattr(data, name, 0)) for name in physics.outputs}
    outputs = {name: np.zeros((count, *shape)) for name, shape in shapes.items()}
    rows = Rows(physics, simd, states, list(outputs.values()))
    outcomes = rows.aim(np.arange(count, dtype=np.int32), steps, fresh_stage)
    rows.run(rows.new_scratch())
    return Outcome(fields | outputs, outcomes)

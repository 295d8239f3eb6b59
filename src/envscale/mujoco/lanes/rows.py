"""Simulations in the rows of one array, each as `mj_getState` writes mjSTATE_INTEGRATION."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.mujoco.lanes.physics import Physics
from envscale.mujoco.lanes.tree import Array
from envscale.mujoco.places import pointer_to

_CACHE_LINE = 64
_STATE = mujoco.mjtState
_WHOLE = int(_STATE.mjSTATE_INTEGRATION)
_PARTS = {
    "qpos": _STATE.mjSTATE_QPOS,
    "qvel": _STATE.mjSTATE_QVEL,
    "act": _STATE.mjSTATE_ACT,
    "qacc_warmstart": _STATE.mjSTATE_WARMSTART,
    "ctrl": _STATE.mjSTATE_CTRL,
    "qfrc_applied": _STATE.mjSTATE_QFRC_APPLIED,
    "xfrc_applied": _STATE.mjSTATE_XFRC_APPLIED,
    "eq_active": _STATE.mjSTATE_EQ_ACTIVE,
    "mocap_pos": _STATE.mjSTATE_MOCAP_POS,
    "mocap_quat": _STATE.mjSTATE_MOCAP_QUAT,
}


def state_slices(model: mujoco.MjModel, spec: int) -> list[slice]:
    """Where a row has some mjtState bits, in their order. Neighbours share a slice."""
    bits = [1 << place for place in range(spec.bit_length()) if spec >> place & 1]
    slices: list[slice] = []
    for bit in bits:
        start = mujoco.mj_stateSize(model, _WHOLE & (bit - 1))
        stop = start + mujoco.mj_stateSize(model, bit)
        if slices and slices[-1].stop == start:
            start = slices.pop().start
        slices.append(slice(start, stop))
    return slices


class Rows:
    """Owns `pointer`, an `es_sims *`, and keeps the arrays that it points into alive."""

    def __init__(
        self,
        physics: Physics,
        simd: int,
        states: Array,
        outputs: Mapping[str, Array],
        num_threads: int = 1,
    ) -> None:
        """`outputs` has an array for each of the physics', with a row for each simulation."""
        self.physics = physics
        self.parts = {
            name: state_slices(physics.model, int(bit))[0] for name, bit in _PARTS.items()
        }
        table = [(pointer_to(rows), rows[0].size) for rows in outputs.values()]
        fields = {
            "lanes": physics.pointer,
            "simd": simd,
            "states": pointer_to(states),
            "state_size": states.shape[1],
            "state_parts": _WHOLE,
            "outputs": ffi.new("es_lanes_output[]", table),
            "output_count": len(table),
        }
        starts = {name: part.start for name, part in self.parts.items()}
        self.pointer = ffi.new("es_sims *", fields | starts)
        # Its pages are taken by the thread that first uses them.
        room = np.zeros(
            num_threads * lib.es_sims_scratch_size(self.pointer) + _CACHE_LINE, np.uint8
        )
        self.pointer.scratch = pointer_to(room[-room.ctypes.data % _CACHE_LINE :])
        self._kept = states, dict(outputs), fields, room


def choice_of(ids: NDArray[np.int32], outcomes: NDArray[np.uint8]) -> Any:
    """An `es_sims_choice *`, which does not keep the arrays alive."""
    buffers = ffi.from_buffer("int32_t[]", ids), ffi.from_buffer("uint8_t[]", outcomes)
    return ffi.new("es_sims_choice *", [*buffers, len(ids)])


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
    """`mj_step` on lanes alone, from a state for each row of `qpos` and the other parts."""
    model, count = physics.model, len(given["qpos"])
    states = np.zeros((count, mujoco.mj_stateSize(model, _WHOLE)))
    data = mujoco.MjData(model)
    mujoco.mj_getState(model, data, states[0], _WHOLE)
    states[1:] = states[0]
    outputs = {name: np.zeros((count, *physics.shape_of(name))) for name in physics.outputs}
    rows = Rows(physics, simd, states, outputs)
    fields = {name: states[:, part] for name, part in rows.parts.items()}
    for name, values in given.items():
        fields[name][:] = np.reshape(values, fields[name].shape)
    ids, outcomes = np.arange(count, dtype=np.int32), np.zeros(count, np.uint8)
    plan = ffi.new("es_sims_plan *", {"substeps": 1, "steps": steps, "stage": fresh_stage})
    lib.es_sims_step(rows.pointer, choice_of(ids, outcomes), plan)
    return Outcome(fields | outputs, outcomes)

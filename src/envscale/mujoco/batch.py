"""`mujoco.batch.Batch`, stepped on the lanes engine.

    batch = envscale.Batch(model, nsim=1024)
    qpos, ctrl = batch.bind("qpos"), batch.bind("ctrl")
    for _ in range(1000):
        ctrl[:] = policy(qpos)
        batch.step()

MuJoCo's own class keeps the states and the models, and takes the rare step that lanes cannot.
"""

import copy
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.lanes import sensors
from envscale.mujoco.lanes.check import check_physics
from envscale.mujoco.lanes.fields import PER_ENV
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import Rows
from envscale.system.cpus import usable_cpu_count

try:
    from mujoco import batch as exact
except ImportError:
    raise ImportError("envscale.Batch needs MuJoCo 3.17 or later; upgrade mujoco") from None

_STATE = mujoco.mjtState
_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "plastic"),
    *("qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat"),
    *("userdata", "plugin_state"),
)
# MuJoCo leaves these stale unless a sensor needs them, so a step that it takes could not give them.
_ONLY_AS_SENSORS = {"cfrc_ext": "touch or force", "subtree_linvel": "subtreelinvel"}
_OUTPUTS = ("sensordata", *(name for name in sensors.FIELDS if name not in _ONLY_AS_SENSORS))
_NEVER_SIMULATED = ("key_", "light_", "cam_", "mat_", "numeric_", "geom_rgba", "site_rgba")
_SIMS_FOR_A_THREAD = 32  # fewer are done before another thread has woken


class Batch(exact.Batch):  # type: ignore[misc]
    """`converge=True` accepts a model whose own solver stops short of the minimum."""

    def __init__(
        self,
        model: mujoco.MjModel,
        nsim: int,
        nthread: int = 0,
        persistent: bool = False,
        *,
        converge: bool = False,
    ) -> None:
        if not isinstance(model, mujoco.MjModel):
            raise TypeError(f"model must be a mujoco.MjModel, not {type(model).__name__}")
        library.refuse_callbacks()
        super().__init__(converged(model), nsim, nthread or usable_cpu_count())
        self.model, self._is_persistent = model, persistent
        self._all = np.arange(self.nsim, dtype=np.int32)
        self._outputs: dict[str, NDArray[np.float64]] = {}
        self._live: dict[str, NDArray[np.float64]] = {}  # the expanded fields
        self._helpers, self._helpers_pid = ThreadPoolExecutor(self.nthread, "envscale"), os.getpid()
        self._helping: list[Future[None]] = []
        self._lock = threading.Lock()  # the C code reads this object's arrays without the GIL
        self._prepare(self._physics_with(copy.copy(model), [], converge))

    @property
    def persistent(self) -> bool:
        return self._is_persistent

    def bind(self, name: str) -> NDArray[Any]:
        if name in _STATE_FIELDS or name in self._outputs or name not in exact.DATA_FIELDS:
            return super().bind(name)  # type: ignore[no-any-return]
        if name in _ONLY_AS_SENSORS:
            raise _refusal(f"bind {name}; a {_ONLY_AS_SENSORS[name]} sensor gives it")
        if name not in _OUTPUTS:
            raise _refusal(f"bind {name}, only the state and {', '.join(_OUTPUTS)}")
        physics = self._physics_with(self._physics.model, [*self._outputs, name], converge=True)
        with self._lock:
            self._outputs[name] = super().bind(name)
            self._prepare(physics)
        return self._outputs[name]

    def expand(self, name: str) -> NDArray[Any]:
        is_allowed = name in PER_ENV or name.startswith(_NEVER_SIMULATED)
        if not is_allowed and name in exact.MODEL_FIELDS:
            raise _refusal(f"expand {name}, only {', '.join(PER_ENV)}")
        values: NDArray[Any] = super().expand(name)
        self._find_expanded()
        return values

    def set_const(self, ids: Any = None) -> None:
        try:
            super().set_const(ids)
        finally:
            self._find_expanded()

    def set_models(self, *_: Any, **__: Any) -> None:
        raise _refusal("run a model for each simulation; expand the fields that differ")

    def get_data(self, sim: int, data: mujoco.MjData | None = None) -> mujoco.MjData:
        data = super().get_data(sim, data)
        if self._is_persistent:
            mujoco.mj_forward(self.get_model(sim), data)
        return data

    def step(self, ids: Any = None, nstep: int = 1, stage: int = lib.ES_LANES_STAGE_NONE) -> None:
        is_plain = isinstance(nstep, int | np.integer) and 0 < nstep < 2**31
        left = self._run(ids, int(nstep), int(stage)) if is_plain else ids
        if left is None or np.size(left):
            super().step(left, nstep, stage)

    def forward(self, ids: Any = None, stage: int = lib.ES_LANES_STAGE_ACC) -> None:
        left = self._run(ids, 0, int(stage))
        if left is None or np.size(left):
            super().forward(left, stage)

    def rollout(
        self,
        nstep: int,
        control: Any = None,
        control_spec: int = int(_STATE.mjSTATE_CTRL),
        record: Sequence[Any] = ("qpos",),
        ids: Any = None,
        out: dict[Any, NDArray[Any]] | None = None,
    ) -> dict[Any, NDArray[Any]]:
        chosen = self._sorted_ids(ids)
        is_odd = nstep < 1 or int(control_spec) & ~int(_STATE.mjSTATE_USER)
        if chosen is None or not chosen.size or is_odd:
            return super().rollout(nstep, control, control_spec, record, ids, out)  # type: ignore[no-any-return]
        columns = self._columns(control_spec)
        if control is not None:
            control = np.broadcast_to(control, (len(chosen), nstep, len(columns)))
        sources = {
            item: (self.bind(item), ...)
            if isinstance(item, str)
            else (self.state, self._columns(item))
            for item in record
        }
        records = {}
        for item, (rows, part) in sources.items():
            shape = (len(chosen), nstep, *rows[:1][:, part].shape[1:])
            records[item] = (out or {}).get(item, np.empty(shape))
            if records[item].shape != shape or records[item].dtype != np.float64:
                raise ValueError(f"out[{item!r}] must be a float64 array of shape {shape}")
        warnings, is_live = self.warning[chosen], np.ones(len(chosen), np.bool_)
        for substep in range(nstep):
            if control is not None:
                self.state[chosen[is_live, None], columns] = control[is_live, substep]
            self.step(chosen[is_live])
            is_live &= (self.warning[chosen] == warnings).reshape(len(chosen), -1).all(1)
            for item, (rows, part) in sources.items():
                records[item][:, substep] = rows[chosen][:, part]
        return records

    def _columns(self, spec: int) -> NDArray[np.intp]:
        """Of `state`, for some mjtState bits."""
        whole = int(_STATE.mjSTATE_INTEGRATION)
        bits = [1 << place for place in range(whole.bit_length()) if whole >> place & 1]
        sizes = [mujoco.mj_stateSize(self.model, bit) for bit in bits]
        return np.flatnonzero(np.repeat([int(spec) & bit for bit in bits], sizes))

    def _physics_with(self, model: mujoco.MjModel, outputs: list[str], converge: bool) -> Physics:
        try:
            with library.silenced_warnings():
                physics = Physics(model, dict.fromkeys(outputs))
            self._simd = check_physics(physics, converge=converge)
        except UnsupportedError as error:
            error.advise(native="use mujoco.batch.Batch")
            raise
        return physics

    def _prepare(self, physics: Physics) -> None:
        self._physics = physics
        self._rows = Rows(physics, self._simd, self.state, list(self._outputs.values()))
        self._scratches = [self._rows.new_scratch() for _ in range(self.nthread)]
        self._seen: dict[str, NDArray[np.float64]] = {}  # `_live`, as the physics has it

    def _find_expanded(self) -> None:
        self._live = {name: rows for name in PER_ENV if (rows := self.expanded(name)) is not None}

    def _follow_expanded(self) -> None:
        """A write to an expanded field holds from the next call on, and nothing announces it."""
        changed = [
            name
            for name, rows in self._live.items()
            if name not in self._seen or _bytes_of(rows) != _bytes_of(self._seen[name])
        ]
        if not changed:
            return
        is_stale = np.zeros(self.nsim, np.bool_)
        for name in changed:
            rows = self._live[name]
            is_stale |= (rows != self._seen.get(name, np.nan)).reshape(self.nsim, -1).any(1)
            if not np.isfinite(rows).all():
                raise ValueError(
                    f"{name} of simulation {np.argwhere(~np.isfinite(rows))[0, 0]} is not finite"
                )
        for sim in np.flatnonzero(is_stale).tolist():
            self._physics.set_env(self.get_model(sim), sim, self.nsim)
        self._seen |= {name: self._live[name].copy() for name in changed}

    def _sorted_ids(self, ids: Any) -> NDArray[np.int32] | None:
        """None for what MuJoCo would refuse."""
        if ids is None:
            return self._all
        ids = np.asarray(ids)
        if ids.dtype == np.bool_:
            return self._all[ids] if ids.shape == (self.nsim,) else None
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not (ids[1:] > ids[:-1]).all():
            return None
        return ids.astype(np.int32) if ids.size == 0 or 0 <= ids[0] <= ids[-1] < self.nsim else None

    def _run(self, ids: Any, steps: int, stage: int) -> Any:
        """Returns the ids that are left for MuJoCo to step, or to refuse in its own words."""
        chosen = self._sorted_ids(ids)
        if chosen is None or not lib.ES_LANES_STAGE_NONE <= stage <= lib.ES_LANES_STAGE_ACC:
            return ids
        with self._lock:
            self._wait_for_helpers()  # an interrupt may have cut the last wait short
            self._follow_expanded()
            is_left = self.status[chosen] != 0  # only MuJoCo can clear its last error
            outcomes = self._rows.aim(chosen[~is_left], steps, stage)
            threads = 1 + len(outcomes) * max(steps, 1) // _SIMS_FOR_A_THREAD
            for scratch in self._scratches[1:threads] if os.getpid() == self._helpers_pid else ():
                self._helping.append(self._helpers.submit(self._rows.run, scratch))
            try:
                self._rows.run(self._scratches[0])
            finally:
                self._wait_for_helpers()
        is_left[~is_left] = outcomes != lib.ES_LANES_DONE
        return chosen[is_left]

    def _wait_for_helpers(self) -> None:
        for future in self._helping:
            if not future.cancel():
                future.result()
        self._helping.clear()


def _refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"envscale.Batch cannot {what}. mujoco.batch.Batch can.")


def _bytes_of(rows: NDArray[np.float64]) -> Any:
    """They compare without a copy."""
    return ffi.buffer(ffi.cast("char *", rows.ctypes.data), rows.nbytes)

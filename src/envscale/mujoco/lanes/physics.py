"""A compiled mjModel as an `es_lanes_model`."""

import copy
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.mujoco.lanes import numbers
from envscale.mujoco.lanes.features import is_disabled, refuse_missing_features, word
from envscale.mujoco.lanes.parts import Parts
from envscale.mujoco.lanes.probes import Wanted
from envscale.mujoco.lanes.rotations import Array
from envscale.mujoco.lanes.skeleton import Fields

_FIRST_TO_CORRECT_ROTATION = 4  # the release of MuJoCo whose RK4 took up the correction
_ENVS_AT_ONCE = 256  # whose numbers are derived together
_COUNTS = {"site_links": "site_count", "bodies": "nbody", "branches": "branch_count"}


class Physics:
    """Owns `pointer`. `outputs` names the fields of mjData to compute, numbered in that order."""

    def __init__(self, model: mujoco.MjModel, outputs: Mapping[str, Wanted]) -> None:
        refuse_missing_features(model)
        self.model, self.outputs = model, outputs
        self.parts = parts = Parts(model, outputs)
        self._arrays = {
            name: ffi.new(f"{kind}[]", records) for name, (kind, records) in parts.records().items()
        }
        counts = {_COUNTS.get(n, f"{n[:-1]}_count"): len(a) for n, a in self._arrays.items()}
        shared = numbers.derive(parts, {})
        self._shared = numbers.flat(shared)[0]
        self._varied, self._own = np.zeros(0, np.int32), np.zeros((0, 0))
        fields = {
            "is_planar": parts.skeleton.is_planar,
            "swaps_slides": parts.skeleton.swaps_slides,
            "nq": model.nq,
            "nv": model.nv,
            "nu": model.nu,
            "floor_height": parts.floor_height,
            "version": 1,
            "param_count": self._shared.size,
            "params": ffi.cast("double *", self._shared.ctypes.data),
        }
        self.pointer = ffi.new("es_lanes_model *", fields | counts | self._arrays | _options(model))
        self._enable_what_acts_in(shared)

    def set_own_values(self, fields: Mapping[str, Array], ids: NDArray[Any]) -> None:
        """Take up those envs' rows of the fields, which have a row for every env.

        An env pays only for the numbers in which some env differs. No step may be under way.
        """
        num_envs = max(map(len, fields.values()))
        for start in range(0, len(ids), _ENVS_AT_ONCE):
            some = ids[start : start + _ENVS_AT_ONCE]
            derived = numbers.derive(
                self.parts, {name: rows[some] for name, rows in fields.items()}
            )
            self._enable_what_acts_in(derived)
            rows = numbers.flat(derived)
            differing = np.flatnonzero((rows != self._shared).any(0))
            if (new := np.setdiff1d(differing, self._varied)).size:
                self._widen(new, num_envs)
            if self._varied.size:
                self._own[some] = rows[:, self._varied]

    def check(self, fields: Mapping[str, Array]) -> None:
        """Raises UnsupportedError for values that `set_own_values` would refuse."""
        largest = {name: np.abs(rows).max(0, keepdims=True) for name, rows in fields.items()}
        numbers.derive(self.parts, largest)

    def tap(self, name: str, row: int, offsets: NDArray[Any]) -> None:
        """Take a row of a model's field from each env's memory, at these offsets."""
        marked = np.array(getattr(self.model, name))[None]
        marks = np.random.default_rng(0).uniform(1, 2, offsets.shape)
        marked[0, row] = marks
        found = numbers.flat(numbers.derive(self.parts, {name: marked}))[0]
        taps = [(tap.param, tap.offset) for tap in self._arrays.get("taps", ())]
        for number in np.flatnonzero(found != self._shared):
            if found[number] not in marks:
                raise ValueError(f"lanes has more than a copy of {name}")
            taps.append((number, offsets[marks == found[number]].item()))
        self.pointer.drawn = self._arrays["taps"] = ffi.new("es_lanes_drawn_param[]", taps)
        self.pointer.drawn_count = len(taps)

    def _widen(self, new: NDArray[Any], num_envs: int) -> None:
        varied = np.concatenate([self._varied, new], dtype=np.int32)
        own = np.tile(self._shared[varied], (num_envs, 1))
        own[: len(self._own), : self._varied.size] = self._own
        model = self.pointer
        model.varied_count, model.version = 0, model.version + 1  # safe wherever it is interrupted
        self._varied, self._own = varied, own
        model.varied = ffi.cast("int32_t *", varied.ctypes.data)
        model.env_params = ffi.cast("double *", own.ctypes.data)
        model.varied_count = varied.size

    def _enable_what_acts_in(self, derived: numbers.Records) -> None:
        """For the envs in which it does not, it adds exact zeros."""
        model, dofs, bias = self.pointer, derived["dofs"], derived["motors"]["bias"]
        excesses = (derived["links"]["excess"] != 0).sum(-1).max(0)
        has_loss = dofs["loss"].max(0) > 0
        for link, excess in list(zip(self._arrays["links"], excesses, strict=True))[1:]:
            link.excess_count = max(link.excess_count, excess)
            link.has_friction |= bool(has_loss[link.dof])
        model.has_friction |= bool(has_loss.any())
        model.has_feedback |= bool(bias.any())
        is_implicit = word(mujoco.mjtIntegrator, self.model.opt.integrator) == "implicitfast"
        model.has_implicit_servos |= is_implicit and bool(bias[..., 2].any())
        damps = is_implicit or not is_disabled(self.model, "EULERDAMP")
        model.has_implicit_damping |= model.has_implicit_servos or bool(
            damps and dofs["damping"].any()
        )


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy whose solver goes on to the minimum, as that of lanes does."""
    thorough = copy.copy(model)
    thorough.opt.solver = int(mujoco.mjtSolver.mjSOL_NEWTON)
    thorough.opt.tolerance, thorough.opt.iterations, thorough.opt.ls_iterations = 1e-15, 100, 50
    return thorough


def _options(model: mujoco.MjModel) -> Fields:
    major_release = int(mujoco.mj_versionString().partition(".")[0])
    return {
        "timestep": model.opt.timestep,
        "uses_rk4": model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4),
        "corrects_rotation": major_release >= _FIRST_TO_CORRECT_ROTATION,
        "has_fluid": model.opt.density > 0 or model.opt.viscosity > 0,
        "normalizes_at_reset": _kinematics_changes_qpos(model),
    }


def _kinematics_changes_qpos(model: mujoco.MjModel) -> bool:
    """Early releases of MuJoCo 3 normalize quaternions in place, which a reset then shows."""
    data = mujoco.MjData(model)
    data.qpos = 2 * model.qpos0
    mujoco.mj_kinematics(model, data)
    return not np.array_equal(data.qpos, 2 * model.qpos0)

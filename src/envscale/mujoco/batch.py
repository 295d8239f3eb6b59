"""`mujoco.batch.Batch`, stepped on the lanes engine and on a pool's threads.

    batch = envscale.Batch(model, nsim=1024)
    qpos, ctrl = batch.bind("qpos"), batch.bind("ctrl")
    for _ in range(1000):
        ctrl[:] = policy(qpos)
        batch.step()

MuJoCo's own class, without threads, keeps the arrays and gives the named views. It also takes any
call in which a simulation meets a warning or an error, and so reports those in its usual way.
"""

import copy
import threading
from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.expansion import FIELDS, Models
from envscale.mujoco.lanes import rays, sensors
from envscale.mujoco.lanes.check import check_physics
from envscale.mujoco.lanes.features import require_mujoco_4
from envscale.mujoco.lanes.fields import NEVER_SIMULATED, is_among
from envscale.mujoco.lanes.physics import Physics, for_fallback
from envscale.mujoco.lanes.rows import Rows, choice_of, state_slices
from envscale.mujoco.lanes.tree import Array
from envscale.mujoco.places import pointer_to
from envscale.pool.handle import open_threads
from envscale.pool.settings import MAX_THREADS, whole_number
from envscale.pool.status import check
from envscale.system.cpus import usable_cpu_count

try:
    require_mujoco_4()
    from mujoco import batch as exact
except UnsupportedError as error:
    raise ImportError(f"envscale.Batch cannot be used: {error}") from None

_STATE = mujoco.mjtState
_STATE_FIELDS = (
    *("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "plastic"),
    *("qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat"),
    *("userdata", "plugin_state"),
)
# MuJoCo leaves these stale unless a sensor needs them, so a step that it takes could not give them.
_ONLY_AS_SENSORS = {
    "cfrc_ext": "touch or force",
    "subtree_linvel": "subtreelinvel",
    "subtree_angmom": "subtreeangmom",
}
_OUTPUTS = ("sensordata", *(name for name in sensors.FIELDS if name not in _ONLY_AS_SENSORS))
_MOST_STEPS = 2**31 - 1
_LINK_STEP_NS = 300  # a first guess, for a group of lanes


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
        physics, simd = _checked_physics(copy.copy(model), [], converge)
        thorough = self._thorough = for_fallback(model)
        thorough.vis.global_.bvactive = 0  # or threads would mark what they hit in shared data
        super().__init__(thorough, nsim, 1)
        self.model, self._is_persistent = model, persistent
        nthread = whole_number("nthread", nthread, 0, MAX_THREADS) or usable_cpu_count()
        self._nthread = min(nthread, self.nsim)
        self._threads = open_threads(self._nthread)
        self._own_models = Models(thorough, thorough, self._nthread, rays.scratch_size(model))
        self._own_models.serve(self.nsim, "simulation")
        self._all = np.arange(self.nsim, dtype=np.int32)
        self._outputs: dict[str, Array] = {}
        self._casts_rays, self._rangefinders = rays.can_cast(model), rays.rangefinders(model)
        self._ray_scene: rays.Scene | None = None  # until it is needed
        self._lock = threading.RLock()  # the C code reads this object's arrays without the GIL
        self._use(physics, simd, {"steps": 0, "fallback_steps": 0})

    @property
    def nthread(self) -> int:
        return self._nthread

    @property
    def persistent(self) -> bool:
        return self._is_persistent

    @property
    def fallback_share(self) -> float:
        """The share of the physics steps so far that MuJoCo took, in place of lanes."""
        counts = self._rows.pointer.counts
        return float(counts.fallback_steps / max(counts.steps, 1))

    def bind(self, name: str) -> NDArray[Any]:
        if name in _STATE_FIELDS or name in self._outputs or name not in exact.DATA_FIELDS:
            return super().bind(name)  # type: ignore[no-any-return]
        if name in _ONLY_AS_SENSORS:
            raise _refusal(f"bind {name}; a {_ONLY_AS_SENSORS[name]} sensor gives it")
        if name not in _OUTPUTS:
            raise _refusal(f"bind {name}, only the state and {', '.join(_OUTPUTS)}")
        if name == "sensordata" and self._rangefinders and not self._casts_rays:
            raise _refusal("read rangefinders where colors or groups differ between simulations")
        with self._lock:
            names = [*self._outputs, name]
            physics, simd = _checked_physics(self._rows.physics.model, names, converge=True)
            self._outputs[name] = super().bind(name)
            self._use(physics, simd, self._rows.pointer.counts)
        return self._outputs[name]

    def expand(self, name: str) -> NDArray[Any]:
        with self._lock:
            if name in FIELDS:
                written = self._own_models.expand(name, self._shared_rows)
                if self._ray_scene:
                    self._use_ray_scene()
                return written
        if name in self._own_models.in_use and name != "bvh_aabb":
            values: NDArray[Any] = self.expanded(name)  # derived; a named view reads it this way
            return values
        if name in exact.MODEL_FIELDS and not is_among(name, NEVER_SIMULATED):
            raise _refusal(f"expand {name}, only {', '.join(FIELDS)}")
        if name in rays.VISIBILITY_FIELDS:
            if self._rangefinders and "sensordata" in self._outputs:
                raise _refusal(f"expand {name}, which decides what the model's rangefinders see")
            self._casts_rays = False  # only MuJoCo's class has these
        return super().expand(name)  # type: ignore[no-any-return]

    def expanded(self, name: str) -> Any:
        self.set_const()
        return super().expanded(name)

    def set_const(self, ids: Any = None) -> None:
        """Any call that reads the models does this first, for all simulations that changed."""
        self._chosen(ids)
        with self._lock:
            self._own_models.set_const()

    def set_models(self, *_: Any, **__: Any) -> None:
        raise _refusal("run a model for each simulation; expand the fields that differ")

    def get_model(self, sim: int, model: mujoco.MjModel | None = None) -> mujoco.MjModel:
        self.set_const()
        found = super().get_model(sim, model)
        if (bounds := self._own_models.in_use.get("bvh_aabb")) is not None:  # see _shared_rows
            found.bvh_aabb[: bounds.shape[1]] = bounds[sim]
            found.opt.disableflags = self._thorough.opt.disableflags
        return found

    def get_data(self, sim: int, data: mujoco.MjData | None = None) -> mujoco.MjData:
        data = super().get_data(sim, data)
        if self._is_persistent:
            mujoco.mj_forward(self.get_model(sim), data)
        return data

    def reset(
        self, ids: Any = None, keyframe: Any = -1, stage: int = lib.ES_LANES_STAGE_ACC
    ) -> None:
        stage = _checked_stage(stage)
        self.set_const()
        super().reset(ids, keyframe, lib.ES_LANES_STAGE_NONE)
        if stage != lib.ES_LANES_STAGE_NONE:
            self.forward(ids, stage)

    def step(self, ids: Any = None, nstep: int = 1, stage: int = lib.ES_LANES_STAGE_NONE) -> None:
        nstep, stage = whole_number("nstep", nstep, 1, _MOST_STEPS), _checked_stage(stage)
        chosen = self._chosen(ids)
        plan = ffi.new("es_sims_plan *", {"substeps": 1, "steps": nstep, "stage": stage})
        if (failed := self._run(lib.es_sims_step, chosen, plan)).size:
            super().step(chosen[failed], nstep, stage)

    def forward(self, ids: Any = None, stage: int = lib.ES_LANES_STAGE_ACC) -> None:
        stage, chosen = _checked_stage(stage), self._chosen(ids)
        plan = ffi.new("es_sims_plan *", {"substeps": 1, "steps": 0, "stage": stage})
        if (failed := self._run(lib.es_sims_step, chosen, plan)).size:
            super().forward(chosen[failed], stage)

    def rollout(
        self,
        nstep: int,
        control: Any = None,
        control_spec: int = int(_STATE.mjSTATE_CTRL),
        record: Sequence[Any] = ("qpos",),
        ids: Any = None,
        out: dict[Any, NDArray[Any]] | None = None,
    ) -> dict[Any, NDArray[Any]]:
        nstep, chosen = whole_number("nstep", nstep, 1, _MOST_STEPS), self._chosen(ids)
        leading: tuple[int, ...] = (len(chosen), nstep)
        controls, records, results = [], [], {}
        if control is not None:
            parts = self._state_parts("control_spec", control_spec, _STATE.mjSTATE_USER)
            shape = (*leading, sum(part.shape[1] for part in parts))
            control = np.ascontiguousarray(np.broadcast_to(control, shape), np.float64)
            controls = _series(parts, control)
        for item in dict.fromkeys(record):
            if isinstance(item, str):
                rows = self.bind(item)
                parts, shape = [rows.reshape(self.nsim, rows[0].size)], (*leading, *rows.shape[1:])
            else:
                parts = self._state_parts("record", item, _STATE.mjSTATE_INTEGRATION)
                shape = (*leading, sum(part.shape[1] for part in parts))
            results[item] = _result_array(item, (out or {}).get(item), shape)
            records += _series(parts, results[item])
        plan = {
            "substeps": nstep,
            "steps": 1,
            "controls": ffi.new("es_sims_series[]", controls),
            "control_count": len(controls),
            "records": ffi.new("es_sims_series[]", records),
            "record_count": len(records),
            "controls_more": int(control_spec) != int(_STATE.mjSTATE_CTRL),
            "records_outputs": any(item in self._outputs for item in results),
        }
        starts = self.state[chosen]
        if (failed := self._run(lib.es_sims_step, chosen, ffi.new("es_sims_plan *", plan))).size:
            self.state[chosen[failed]] = starts[failed]
            control = None if control is None else control[failed]
            items = [_STATE.mjSTATE_TIME if item == "time" else item for item in results]
            again = super().rollout(nstep, control, control_spec, items, chosen[failed])
            for item, values in zip(items, results.values(), strict=True):
                values[failed] = again[item].reshape(values[failed].shape)
        return results

    def jac(self, body: Any, point: Any, ids: Any = None) -> Any:
        chosen = self._chosen(ids)
        arrays = {
            "body": np.ascontiguousarray(self._body_ids("body", body, 0, (len(chosen),))),
            "point": np.ascontiguousarray(np.broadcast_to(point, (len(chosen), 3)), np.float64),
            "jacp": np.empty((len(chosen), 3, self.model.nv)),
            "jacr": np.empty((len(chosen), 3, self.model.nv)),
        }
        query = ffi.new("es_sims_jacobians *", {k: pointer_to(v) for k, v in arrays.items()})
        if self._run(lib.es_sims_jac, chosen, query).size:
            return super().jac(body, point, ids)
        return arrays["jacp"], arrays["jacr"]

    def ray(
        self,
        pnt: Any,
        vec: Any,
        geomgroup: Any = None,
        flg_static: bool = True,
        bodyexclude: Any = -1,
        ids: Any = None,
        normal: bool = False,
    ) -> Any:
        chosen, pnt, vec = self._chosen(ids), np.atleast_2d(pnt), np.atleast_2d(vec)
        shape = (len(chosen), np.broadcast_shapes(pnt.shape[:-1], vec.shape[:-1])[-1])
        arrays = {
            "pnt": np.broadcast_to(np.require(pnt, np.float64, "A"), (*shape, 3)),
            "vec": np.broadcast_to(np.require(vec, np.float64, "A"), (*shape, 3)),
            "bodyexclude": self._body_ids("bodyexclude", bodyexclude, -1, shape),
        }
        fields = {"ray_count": shape[1], "groups": rays.group_bits(geomgroup, flg_static)}
        hits: dict[str, NDArray[Any]] = {
            "dist": np.empty(shape),
            "geomid": np.empty(shape, np.int32),
        }
        if normal:
            hits["normal"] = np.zeros((*shape, 3))
        query = ffi.new("es_rays *", fields | {k: pointer_to(v) for k, v in hits.items()})
        for name, array in arrays.items():
            setattr(query, name, (pointer_to(array), *array.strides))
        with self._lock:
            if self._casts_rays:
                self._use_ray_scene()
                if not self._run(lib.es_sims_ray, chosen, query).size:
                    return tuple(hits.values())
        self.set_const()
        return super().ray(pnt, vec, geomgroup, flg_static, bodyexclude, ids, normal)

    def _use_ray_scene(self) -> None:
        if self._ray_scene is None:
            simd = self._rows.pointer.simd
            self._ray_scene = rays.Scene(self._thorough, simd, self._rangefinders)
        self._rows.pointer.ray_scene = self._ray_scene.pointer
        self._ray_scene.follow(self._own_models.in_use)

    def _use(self, physics: Physics, simd: int, counts: Any) -> None:
        rows = Rows(physics, simd, self.state, self._outputs, self._nthread)
        places = ffi.new("es_mujoco_place[]", list(map(self._own_models.locate, self._outputs)))
        rows.pointer.models, rows.pointer.output_places = self._own_models.pointer, places
        rows.pointer.disableflags = self._own_models.locate("opt.disableflags")
        flags = rows.pointer.usual_flags = self._thorough.opt.disableflags
        rows.pointer.flags_without_sensors = flags | int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        rows.pointer.counts = counts
        rows.pointer.group_step_ns = _LINK_STEP_NS * physics.pointer.link_count
        self._own_models.pass_on_to(physics.pointer)
        self._rows, self._output_places = rows, places
        if self._rangefinders and "sensordata" in self._outputs:
            rows.pointer.sensordata = (
                pointer_to(self._outputs["sensordata"]),
                self.model.nsensordata,
            )
            self._use_ray_scene()

    def _run(self, call: Callable[..., int], ids: NDArray[np.int32], argument: Any) -> NDArray[Any]:
        """Returns the positions in `ids` of the simulations that are left to MuJoCo's class."""
        library.refuse_callbacks()
        with self._lock:
            self._own_models.set_const()
            outcomes = np.zeros(len(ids), np.uint8)
            if self.status.any():  # only MuJoCo can clear its last error
                outcomes[self.status[ids] != 0] = lib.ES_LANES_FALLBACK
            sims, choice = self._rows.pointer, choice_of(ids, outcomes)
            sims.threads = self._threads[0]
            if (status := call(sims, choice, argument)) == lib.ES_FORKED:
                self._threads = open_threads(self._nthread)  # a child inherits none
                return self._run(call, ids, argument)
        check(status)
        return np.flatnonzero(outcomes)

    def _shared_rows(self, name: str) -> Any:
        if name == "bvh_aabb":
            # MuJoCo's rows would have the meshes' megabytes too, so its steps do without them.
            super().expand("opt.disableflags")[:] |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
            return None
        return super().expand(name) if name in exact.MODEL_FIELDS else None

    def _chosen(self, ids: Any) -> NDArray[np.int32]:
        """By MuJoCo's rules: all, a mask, or sorted ids."""
        if ids is None:
            return self._all
        ids = np.asarray(ids)
        if ids.dtype == np.bool_:
            if ids.shape != (self.nsim,):
                raise ValueError(f"a mask of ids must have the shape ({self.nsim},)")
            return np.flatnonzero(ids).astype(np.int32)
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise ValueError("ids must be a list of whole numbers, or a mask")
        if not (ids[1:] > ids[:-1]).all():
            raise ValueError("ids must be sorted and unique")
        if ids.size and not 0 <= ids[0] <= ids[-1] < self.nsim:
            raise ValueError(f"ids must be in [0, {self.nsim})")
        return np.array(ids, np.int32)

    def _body_ids(self, name: str, ids: Any, least: int, shape: tuple[int, ...]) -> NDArray[Any]:
        ids, nbody = np.asarray(ids), self._rows.pointer.lanes.nbody
        if ids.dtype.kind not in "iu" or (ids < least).any() or (ids >= nbody).any():
            raise ValueError(f"{name} must be whole numbers in [{least}, {nbody})")
        return np.broadcast_to(ids.astype(np.int32), shape)

    def _state_parts(self, name: str, spec: Any, allowed: Any) -> list[Array]:
        """Views of `state`, for some mjtState bits."""
        if int(spec) & ~int(allowed):
            raise ValueError(f"{name} takes bits of {allowed.name}, not {spec!r}")
        return [self.state[:, part] for part in state_slices(self.model, int(spec))]


def _checked_physics(
    model: mujoco.MjModel, outputs: list[str], converge: bool
) -> tuple[Physics, int]:
    """With its `es_simd`."""
    wanted: dict[str, sensors.Wanted] = dict.fromkeys(outputs)
    if "sensordata" in wanted:  # rangefinders are read after lanes' steps
        ranges = {sensor["adr"] for sensor in rays.rangefinders(model)}
        wanted["sensordata"] = set(range(model.nsensordata)) - ranges
    try:
        with library.silenced_warnings():
            physics = Physics(model, wanted)
        return physics, check_physics(physics, converge=converge)
    except UnsupportedError as error:
        error.advise(native="use mujoco.batch.Batch")
        raise


def _checked_stage(stage: Any) -> int:
    return whole_number("stage", stage, lib.ES_LANES_STAGE_NONE, lib.ES_LANES_STAGE_ACC)


def _series(parts: list[Array], values: Array) -> list[dict[str, Any]]:
    """An `es_sims_series` for each part of the rows. In `values` they stand side by side."""
    series, start, width = [], 0, sum(part.shape[1] for part in parts)
    for part in parts:
        if part.size:
            series.append(
                {
                    "rows": pointer_to(part),
                    "row_stride": part.strides[0] // part.itemsize,
                    "values": ffi.cast("double *", pointer_to(values)) + start,
                    "value_stride": width,
                    "size": part.shape[1],
                }
            )
        start += part.shape[1]
    return series


def _result_array(item: Any, given: Any, shape: tuple[int, ...]) -> Array:
    if given is None:
        return np.empty(shape)
    is_array = isinstance(given, np.ndarray) and given.flags.c_contiguous and given.flags.writeable
    if not is_array or given.shape != shape or given.dtype != np.float64:
        raise ValueError(
            f"out[{item!r}] must be a writable, contiguous float64 array of shape {shape}"
        )
    return given  # type: ignore[no-any-return]


def _refusal(what: str) -> UnsupportedError:
    error = UnsupportedError(f"envscale.Batch cannot {what}", engines=["native"])
    error.advise(native="use mujoco.batch.Batch")
    return error

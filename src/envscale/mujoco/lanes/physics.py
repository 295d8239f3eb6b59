"""A compiled mjModel as an `es_lanes_model`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from envscale._native import ffi, lib
from envscale.mujoco import library, places
from envscale.mujoco.expansion import INVWEIGHTS, Drawn, drawn_trials
from envscale.mujoco.lanes import fields
from envscale.mujoco.lanes.actuators import actuator_records
from envscale.mujoco.lanes.contacts import Contacts
from envscale.mujoco.lanes.equalities import constraint_records
from envscale.mujoco.lanes.features import (
    integrator_of,
    is_disabled,
    refusal,
    refuse_missing_features,
    word,
)
from envscale.mujoco.lanes.narrow_phase import narrow_phase_record
from envscale.mujoco.lanes.sensors import Sensors, Wanted
from envscale.mujoco.lanes.terrain import terrain_record
from envscale.mujoco.lanes.tree import Array, Record, Tree
from envscale.mujoco.queries import TOUCHING

_USUAL_TOLERANCE = 1e-8  # of MuJoCo's solver
# The arrays of an es_lanes_model whose lengths it has.
_COUNTS = {
    "branches": "branch_count",
    "bodies": "nbody",
    "floor_points": "floor_point_count",
    "geoms": "geom_count",
    "pairs": "pair_count",
    "wraps": "wrap_count",
    "actuators": "actuator_count",
    "constraints": "constraint_count",
    "sites": "site_count",
    "sensors": "sensor_count",
}
_LIMITS = {
    "geoms": (lib.ES_LANES_MAX_GEOMS, "geoms that can touch each other"),
    "actuators": (lib.ES_LANES_MAX_ACTUATORS, "actuators and tendons"),
}


class Physics:
    """Owns `pointer`. `outputs` names the fields of mjData to compute, numbered in that order."""

    def __init__(self, model: mujoco.MjModel, outputs: Mapping[str, Wanted]) -> None:
        refuse_missing_features(model)
        self.model, self.outputs = model, outputs
        self.contacts = Contacts(model)
        self.tree = Tree(model, [contact.geoms[1] for contact in self.contacts.on_floor])
        sensors = Sensors(model, self.tree, outputs)
        broad_phase = self.contacts.broad_phase(self.tree, sensors.reads_contacts)
        points = self.contacts.floor_points(self.tree, sensors.reads_contacts)
        arrays = broad_phase.records | {"floor_points": points}
        arrays |= self.tree.records([point["body"] for point in points])
        arrays |= {"sites": sensors.sites, "sensors": sensors.records}
        arrays |= actuator_records(model, self.tree)
        arrays["constraints"] = constraint_records(model, self.tree, arrays["wraps"])
        for name, (most, what) in _LIMITS.items():
            if len(arrays[name]) > most:
                raise refusal([f"more than {most} {what}"])

        members = {count: len(arrays[name]) for name, count in _COUNTS.items()} | _options(model)
        members |= {
            name: getattr(model, name) for name in ("nq", "nv", "nu", "na", "nmocap", "nwrap")
        }
        members["neqdata"] = mujoco.mjNEQDATA
        members["link_count"] = len(self.tree.links)
        by_actuators = np.flatnonzero(model.jnt_actgravcomp[model.dof_jntid]).tolist()
        members["actgravcomp"] = sum(1 << self.tree.place(dof) for dof in by_actuators)
        members |= {"is_planar": self.tree.is_planar, "swaps_slides": self.tree.swaps_slides}
        members["floor"] = self.contacts.floor if points else -1
        self._terrain = terrain_record(model, self.tree.rest, self.contacts.terrain)
        members["capsule_pair_count"] = broad_phase.capsule_pair_count
        members["terrain"] = self._terrain
        if arrays["pairs"]:
            members["narrow_phase"] = narrow_phase_record(model, self.tree.rest)
        members["invweights"] = self._invweights = _invweights(model, self.tree.rest)
        self.pointer = ffi.gc(ffi.new("es_lanes_model *", members), lib.es_lanes_free_envs)
        self._arrays: dict[str, Any] = {}
        for name, records in arrays.items():
            self._attach(name, records)
        self._attach(
            "places", [places.locate(model, self.tree.rest, name) for name in fields.READ_IN_C]
        )
        count = self.pointer.param_count = lib.es_lanes_param_count(self.pointer)
        lib.es_lanes_shape_terrain(self.pointer, ffi.cast("void *", model._address))
        self._params, refused = self._derive(model)
        if refused:
            raise refusal([refused])
        self.pointer.params = params = ffi.cast("double *", self._params.ctypes.data)
        lib.es_lanes_enable(self.pointer, params)
        self._attach("varied", count)
        self._attach("is_varied", count)

    def shape_of(self, output: str) -> tuple[int, ...]:
        """That of no values, for a field of the model."""
        if output == TOUCHING:
            return (len(self.outputs[output] or ()),)
        return np.shape(getattr(self.tree.rest, output, ()))

    def serve(self, env_count: int, drawn: Drawn, sets_const: bool) -> bool:
        """Give each env of a new pool room for all that follows what its task draws.

        Nothing shared can change while threads step, so values that need more are left to MuJoCo.
        Returns whether es_lanes_set_invweights can stand in for mj_setConst.
        """
        lib.es_lanes_free_envs(self.pointer)
        self._attach("is_varied", self.pointer.param_count)
        drawn = {k: v for k, v in drawn.items() if not fields.is_among(k, fields.NEVER_SIMULATED)}
        for name in drawn.keys() - fields.PER_ENV:
            raise refusal([f"a {name} that its task draws"])
        is_enough = sets_const and bool(drawn) and not _draws_damping_ratios(drawn)
        trials = drawn_trials(self.model, drawn, sets_const) if drawn else ()
        plain = copy.copy(self.model) if is_enough else self.model
        for number, trial in enumerate(trials):
            params, refused = self._derive(trial)
            if refused and number == 0:
                raise refusal([f"values that its task draws, which give it {refused}"])
            values = ffi.from_buffer("double[]", params)
            if sets_const:
                lib.es_lanes_drop_rounding(self.pointer, values)
            if not lib.es_lanes_widen(self.pointer, values, env_count):
                raise MemoryError
            if not refused:
                lib.es_lanes_enable(self.pointer, values)
            if is_enough:
                quick = self._derive_with_invweights(plain, trial, drawn)
                is_enough = np.allclose(quick, params, rtol=1e-9, atol=1e-13)
        return is_enough

    def _derive_with_invweights(
        self, model: mujoco.MjModel, trial: mujoco.MjModel, drawn: Drawn
    ) -> Array:
        """Of `model` with the trial's drawn values, without mj_setConst."""
        for name in drawn:
            places.model_field(model, name)[:] = places.model_field(trial, name)
        data = mujoco.MjData(model)
        addresses = (ffi.cast("void *", each._address) for each in (model, data))
        lib.es_lanes_set_invweights(self.pointer, *addresses)
        library.remove_default_timer()
        return self._derive(model)[0]

    def _attach(self, name: str, records: Sequence[Any] | int) -> None:
        """Point a member at a new array of these records, or of so many zeros."""
        kind = ffi.typeof(getattr(self.pointer, name)).item.cname
        self._arrays[name] = ffi.new(f"{kind}[]", records)
        setattr(self.pointer, name, self._arrays[name])

    def _derive(self, model: mujoco.MjModel) -> tuple[Array, str]:
        """With a value that lanes cannot follow, if there is one."""
        params = np.empty(self.pointer.param_count)
        message = ffi.new("char[]", lib.ES_LANES_MESSAGE_SIZE)
        address, values = ffi.cast("void *", model._address), ffi.from_buffer("double[]", params)
        lib.es_lanes_derive(self.pointer, address, values, message)
        return params, ffi.string(message).decode()


def converged(model: mujoco.MjModel, tolerance: float = 1e-15) -> mujoco.MjModel:
    """A copy whose solver goes on to the minimum, as that of lanes does."""
    thorough = copy.copy(model)
    thorough.opt.solver = int(mujoco.mjtSolver.mjSOL_NEWTON)
    thorough.opt.tolerance, thorough.opt.iterations, thorough.opt.ls_iterations = tolerance, 100, 50
    return thorough


def for_fallback(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy that converges as MuJoCo usually does. A tighter tolerance costs up to 20% more."""
    return converged(model, min(model.opt.tolerance, _USUAL_TOLERANCE))


def _invweights(model: mujoco.MjModel, data: mujoco.MjData) -> Record:
    names = (
        *("qpos0", "body_mass", "body_parentid", "dof_armature", "dof_parentid"),
        *("cinert", "cdof", "xipos", "subtree_com"),
    )
    record: Record = {name: places.locate(model, data, name) for name in (*names, *INVWEIGHTS)}
    counts, starts = model.body_dofnum[model.body_weldid], model.body_dofadr[model.body_weldid]
    last_dofs = ffi.new("int32_t[]", np.where(counts, starts + counts - 1, -1).tolist())
    return record | {"library": library.functions(), "last_dofs": last_dofs}


def _draws_damping_ratios(drawn: Drawn) -> bool:
    """mj_setConst turns a servo's positive third bias into a damping. No trial shows that."""
    indices = drawn.get("actuator_biasprm", ((), ()))[0]
    return any(index % mujoco.mjNBIAS == 2 for index in indices)


def _options(model: mujoco.MjModel) -> Record:
    option, integrator = model.opt, integrator_of(model)
    return {
        "timestep": option.timestep,
        "least_timeconst": 0 if is_disabled(model, "REFSAFE") else 2 * option.timestep,
        "impratio": max(option.impratio, mujoco.mjMINVAL),
        "density": max(option.density, 0),
        "viscosity": max(option.viscosity, 0),
        "has_fluid": option.density > 0 or option.viscosity > 0,
        "fricmix": getattr(option, "fricmix", 0),  # from MuJoCo 4.1
        "solmix": getattr(option, "solmix", 0),
        "is_elliptic": word(mujoco.mjtCone, option.cone) == "elliptic",
        "uses_rk4": integrator == "rk4",
        "uses_implicitfast": integrator == "implicitfast",
        "damps_implicitly": integrator == "implicitfast" or not is_disabled(model, "EULERDAMP"),
        "enables_gravity": not is_disabled(model, "GRAVITY"),
        "enables_frictionloss": not is_disabled(model, "FRICTIONLOSS", "CONSTRAINT"),
        "enables_clampctrl": not is_disabled(model, "CLAMPCTRL"),
    }

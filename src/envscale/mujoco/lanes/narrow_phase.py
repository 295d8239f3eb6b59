"""What lanes needs to call the installed MuJoCo's collision functions."""

import math

import mujoco

from envscale._native import ffi
from envscale.mujoco import library, places
from envscale.mujoco.lanes.features import is_disabled, refusal
from envscale.mujoco.lanes.tree import Record

_RELEASE_OF_HFIELD_FORMS = ["4", "2"]  # the rules for a height field's seams differ between them
_REDIRECTED = ("geom_size", "geom_rbound", "geom_xpos", "geom_xmat")
_SHARED = ("geom_dataid", "hfield_nrow", "hfield_ncol", "hfield_adr", "hfield_size", "hfield_data")
_MOST_ITERATIONS = 10_000


def narrow_phase_record(model: mujoco.MjModel, data: mujoco.MjData) -> Record:
    """An es_lanes_narrow_phase, which points into the model."""
    iterations, tolerance = model.opt.ccd_iterations, model.opt.ccd_tolerance
    if not 0 <= iterations <= _MOST_ITERATIONS:
        raise refusal([f"ccd_iterations outside 0 to {_MOST_ITERATIONS}"])
    if places.size_of("mjPreContact") != ffi.sizeof("es_lanes_precontact"):
        raise refusal([f"contacts as MuJoCo {mujoco.__version__} records them"])
    has_forms = mujoco.__version__.split(".")[:2] == _RELEASE_OF_HFIELD_FORMS
    is_thorough = iterations >= 20 and 0 < tolerance <= 1e-6 and not is_disabled(model, "NATIVECCD")
    return {
        "model": ffi.cast("void *", model._address),
        "library": library.functions(),
        "functions": library.collision_functions(),
        "type_count": int(mujoco.mjtGeom.mjNGEOMTYPES),
        "ngeom": model.ngeom,
        "model_size": places.size_of("mjModel"),
        "data_size": places.size_of("mjData"),
        # Several times what an expanding polytope and the clipping of two faces take.
        "arena_size": 65536 + 4096 * iterations + 1024 * (model.npolygonmax + model.nmeshdegmax),
        "arena": places.offset_of("mjData", "arena"),
        "narena": places.locate(model, data, "narena")["offset"],
        "has_hfield_forms": has_forms and is_thorough,
        "has_multiccd": not is_disabled(model, "MULTICCD"),
        "least_cosine": max(math.sqrt(max(tolerance, 0)), 1e-5),
        **{name: places.locate(model, data, name)["offset"] for name in _REDIRECTED},
        **{name: places.pointer_to(getattr(model, name)) for name in _SHARED},
    }

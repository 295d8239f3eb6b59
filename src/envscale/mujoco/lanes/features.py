"""The values that lanes refuses in the fields that shape a model.

fields.py has the fields that it refuses whole, and csrc/lanes/params.c the values of the others.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np

from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.lanes import fields

_MOST_NAMED = 5
_MOST_GEOMS = 16384  # that collide or not
_LEAST_ITERATIONS = 20
_LEAST_LINE_SEARCHES = 4
_LOOSEST_TOLERANCE = 1e-6
_DYNAMICS = ("none", "integrator", "filter", "filterexact")

# These change how MuJoCo reaches its result, or what else it computes.
_HARMLESS_FLAGS = {
    *("WARMSTART", "MIDPHASE", "ISLAND", "AUTORESET", "NATIVECCD", "MULTICCD"),
    *("ENERGY", "FWDINV", "INVDISCRETE"),
}
_FOLLOWED_FLAGS = {
    *("CONSTRAINT", "CONTACT", "FILTERPARENT", "LIMIT", "FRICTIONLOSS", "REFSAFE"),
    *("EULERDAMP", "GRAVITY", "CLAMPCTRL", "SENSOR", "EQUALITY"),
}


def require_mujoco_4() -> None:
    if library.major_version() < 4:
        raise UnsupportedError(
            f"lanes needs MuJoCo 4 or later, and {mujoco.__version__} is installed "
            "(pip install --upgrade mujoco)",
            engines=["native"],
        )


def refusal(features: Iterable[str]) -> UnsupportedError:
    named = list(dict.fromkeys(features))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return UnsupportedError(
        f"lanes cannot simulate a model with {'; '.join(named)}", engines=["native"]
    )


def refuse_missing_features(model: mujoco.MjModel) -> None:
    require_mujoco_4()
    checks = (_sizes, fields.features_in, _options, _actuators, _height_fields)
    features = [feature for check in checks for feature in check(model)]
    # A named feature also moves other fields from their defaults, which would say no more.
    if features := features or list(fields.unknown_fields_in(model)):
        raise refusal(features)


def early_stop(model: mujoco.MjModel) -> str:
    """What keeps the model's own solver from the minimum, if its settings show anything."""
    option = model.opt
    if (solver := word(mujoco.mjtSolver, option.solver)) != "newton":
        return f"the {solver.upper()} solver"
    if option.iterations < _LEAST_ITERATIONS:
        return f"iterations={option.iterations}"
    if option.ls_iterations < _LEAST_LINE_SEARCHES:
        return f"ls_iterations={option.ls_iterations}"
    return f"tolerance={option.tolerance:g}" if option.tolerance > _LOOSEST_TOLERANCE else ""


def is_disabled(model: mujoco.MjModel, *flags: str) -> bool:
    """Whether any of them is."""
    bits = (int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)
    return any(model.opt.disableflags & bit for bit in bits)


def label(element: Any) -> str:
    """A geom, joint or actuator, for a message."""
    return repr(element.name) if element.name else f"number {element.id}"


def word(enum: Any, value: int) -> str:
    name: str = enum(int(value)).name
    return name.partition("_")[2].lower()


def _sizes(model: mujoco.MjModel) -> Iterator[str]:
    if model.nv > lib.ES_LANES_MAX_DOFS:
        yield f"more than {lib.ES_LANES_MAX_DOFS} degrees of freedom"
    if model.nmocap > lib.ES_LANES_MAX_MOCAP:
        yield f"more than {lib.ES_LANES_MAX_MOCAP} mocap bodies"
    if model.nv == 0:
        yield "no joint"
    if model.ngeom > _MOST_GEOMS:
        yield f"more than {_MOST_GEOMS} geoms"


def integrator_of(model: mujoco.MjModel) -> str:
    return word(mujoco.mjtIntegrator, model.opt.integrator)


def _options(model: mujoco.MjModel) -> Iterator[str]:
    option = model.opt
    if option.timestep <= 0:
        yield "a timestep that is not above 0"
    if (integrator := integrator_of(model)) not in ("euler", "rk4", "implicitfast"):
        yield f"the {integrator} integrator"
    if integrator == "implicitfast" and (option.density or option.viscosity):
        yield "fluid forces under implicitfast"
    if getattr(option, "fricmix", 0) not in range(3):
        yield "a fricmix other than max, geometric or min"
    if getattr(option, "solmix", 0) not in range(2):
        yield "a solmix other than average or series"
    for enum, flags, setting in (
        (mujoco.mjtDisableBit, option.disableflags, "disable"),
        (mujoco.mjtEnableBit, option.enableflags, "enable"),
    ):
        for name, bit in enum.__members__.items():
            flag = name.partition("_")[2]  # empty for the count of flags
            if flag and flags & int(bit) and flag not in _HARMLESS_FLAGS | _FOLLOWED_FLAGS:
                yield f'the flag {flag.lower()}="{setting}"'


def _height_fields(model: mujoco.MjModel) -> Iterator[str]:
    """As edits to a compiled model can leave them. MuJoCo then misses some contacts and rays."""
    if not ((model.hfield_data >= 0) & (model.hfield_data <= 1)).all():
        yield "hfield_data outside 0 to 1: rescale it, and put the height in hfield_size"
    for geom in np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_HFIELD)):
        x, y, top, base = model.hfield_size[model.geom_dataid[geom]]
        center, half = model.geom_aabb[geom].reshape(2, 3)
        if (np.abs([[x, y, top], [x, y, -base]] - center) > half * (1 + 1e-9)).any():
            yield "an hfield_size that has outgrown its geom's bounds: call mujoco.mj_setConst"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    if any(word(mujoco.mjtWrap, kind) != "joint" for kind in model.wrap_type):
        yield "spatial tendons"
    for index in range(model.nactuator):
        name = label(model.actuator(index))
        gain = word(mujoco.mjtGain, model.actuator_gaintype[index])
        bias = word(mujoco.mjtBias, model.actuator_biastype[index])
        on = word(mujoco.mjtTrn, model.actuator_trntype[index])
        dynamics = word(mujoco.mjtDyn, model.actuator_dyntype[index])
        if "muscle" in (gain, bias, dynamics):
            yield f"a muscle ({name})"
        elif gain != "fixed" or bias not in ("none", "affine"):
            yield f"an actuator that is not a motor or a servo ({name})"
        elif dynamics not in _DYNAMICS or model.actuator_actnum[index] != (dynamics != "none"):
            yield f"activation dynamics other than one integrator or filter ({name})"
        elif on not in ("joint", "tendon"):
            yield f"an actuator that is not on a joint or a fixed tendon ({name})"
        elif bias != "none" and has_several_axes(model, index):
            yield f"a servo on a ball or free joint ({name})"


def has_several_axes(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether it is on a ball or free joint."""
    if word(mujoco.mjtTrn, model.actuator_trntype[actuator]) != "joint":
        return False
    joint = model.actuator_trnid[actuator, 0]
    return word(mujoco.mjtJoint, model.jnt_type[joint]) in ("ball", "free")

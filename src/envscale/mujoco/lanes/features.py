"""What a model may not use. Releases of MuJoCo differ in their fields, hence the `getattr`s."""

from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np

from envscale._native import lib
from envscale.errors import UnsupportedError

_MOST_NAMED = 5
_MOST_GEOMS = 2048  # that collide or not; their pairs are compared all at once
_LEAST_ITERATIONS = 20
_LEAST_LINE_SEARCHES = 4
_LOOSEST_TOLERANCE = 1e-6

# mjModel's fields that must be zero throughout.
_ABSENT = {
    "tendon_limited": "a tendon's limits",
    "tendon_frictionloss": "a tendon's friction loss",
    "tendon_armature": "a tendon's armature",
    "tendon_actfrclimited": "a tendon's actuatorfrcrange",
    "tendon_dampingpoly": "nonlinear damping",
    "tendon_stiffnesspoly": "nonlinear springs",
    "tendon_springyield": "plastic springs",
    "geom_fluid": "the ellipsoid model of fluid forces",
    "neq": "equality constraints",
    "nflex": "flexes",
    "nplugin": "plugins",
    "nmocap": "mocap bodies",
    "na": "actuators with activation dynamics",
    "nhistory": "delays",
    "body_gravcomp": "gravity compensation",
    "dof_dampingpoly": "nonlinear damping",
    "jnt_stiffnesspoly": "nonlinear springs",
    "jnt_springyield": "plastic springs",
    "geom_adhesion": "adhesion",
    "pair_adhesion": "adhesion",
    "geom_surfacevel": "surface velocity",
    "pair_solreffriction": "solreffriction",
    "actuator_damping": "actuator damping",
    "actuator_dampingpoly": "actuator damping",
    "actuator_armature": "actuator armature",
}
_ABSENT_OPTIONS = {
    "noslip_iterations": "the noslip solver",
    "disableactuator": "disabled actuator groups",
}
# These change how MuJoCo reaches its result, what else it computes, or which pairs can touch.
_HARMLESS_FLAGS = {
    *("WARMSTART", "SENSOR", "MIDPHASE", "ISLAND", "AUTORESET", "NATIVECCD", "MULTICCD"),
    *("ENERGY", "FWDINV", "INVDISCRETE", "EQUALITY", "FILTERPARENT", "CONTACT"),
}
_FOLLOWED_FLAGS = {
    "EULERDAMP",
    "REFSAFE",
    "GRAVITY",
    "LIMIT",
    "CLAMPCTRL",
    "FRICTIONLOSS",
    "CONSTRAINT",
}


def refusal(features: Iterable[str]) -> UnsupportedError:
    named = list(dict.fromkeys(features))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return UnsupportedError(
        f"lanes cannot simulate a model with {'; '.join(named)}", engines=["native"]
    )


def refuse_missing_features(model: mujoco.MjModel) -> None:
    checks = (_sizes, _fields, _options, _joints, _tendons, _actuators)
    if features := [feature for check in checks for feature in check(model)]:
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
    if model.nv == 0:
        yield "no joint"
    if model.ngeom > _MOST_GEOMS:
        yield f"more than {_MOST_GEOMS} geoms"


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    yield from (text for name, text in _ABSENT.items() if np.any(getattr(model, name, 0)))


def _integrator(model: mujoco.MjModel) -> str:
    return word(mujoco.mjtIntegrator, model.opt.integrator)


def _options(model: mujoco.MjModel) -> Iterator[str]:
    option = model.opt
    yield from (text for name, text in _ABSENT_OPTIONS.items() if getattr(option, name, 0))
    if (integrator := _integrator(model)) not in ("euler", "rk4", "implicitfast"):
        yield f"the {integrator} integrator"
    if integrator == "implicitfast" and (option.density or option.viscosity):
        yield "fluid forces under implicitfast"
    if (cone := word(mujoco.mjtCone, option.cone)) != "pyramidal":
        yield f"the {cone} friction cone"
    for enum, flags, setting in (
        (mujoco.mjtDisableBit, option.disableflags, "disable"),
        (mujoco.mjtEnableBit, option.enableflags, "enable"),
    ):
        for name, bit in enum.__members__.items():
            flag = name.partition("_")[2]  # empty for the count of flags
            if flag and flags & int(bit) and flag not in _HARMLESS_FLAGS | _FOLLOWED_FLAGS:
                yield f'the flag {flag.lower()}="{setting}"'


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    for joint in map(model.joint, range(model.njnt)):
        kind = word(mujoco.mjtJoint, joint.type[0])
        if kind not in ("free", "hinge", "slide"):
            yield f"a {kind} joint ({label(joint)})"
        elif kind == "free" and joint.stiffness[0]:
            yield f"a spring on a free joint ({label(joint)})"
        elif kind == "free" and joint.frictionloss.any():
            yield f"friction loss on a free joint ({label(joint)})"
        elif joint.limited[0] and np.ptp(joint.range) < 2 * joint.margin[0]:
            yield f"a joint whose margin reaches both its limits at once ({label(joint)})"


def _tendons(model: mujoco.MjModel) -> Iterator[str]:
    if any(word(mujoco.mjtWrap, kind) != "joint" for kind in model.wrap_type):
        yield "spatial tendons"
    if (model.tendon_stiffness * np.ptp(model.tendon_lengthspring, axis=1)).any():
        yield "a tendon's spring with a dead band"
    if _integrator(model) == "implicitfast" and model.tendon_damping.any():
        yield "a tendon's damping under implicitfast"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    if len(model.actuator_trntype) != model.nu:
        yield "an actuator with several controls"
    for index in range(len(model.actuator_trntype)):
        name = label(model.actuator(index))
        gain = word(mujoco.mjtGain, model.actuator_gaintype[index])
        bias = word(mujoco.mjtBias, model.actuator_biastype[index])
        on = word(mujoco.mjtTrn, model.actuator_trntype[index])
        if gain != "fixed" or bias not in ("none", "affine"):
            yield f"an actuator that is not a motor or a servo ({name})"
        elif on == "tendon":
            if bias == "affine" and _integrator(model) == "implicitfast":
                yield f"a servo on a tendon under implicitfast ({name})"
        elif on != "joint" or (
            model.jnt_type[model.actuator_trnid[index, 0]] == int(mujoco.mjtJoint.mjJNT_FREE)
        ):
            yield f"an actuator that is not on a hinge, a slide or a fixed tendon ({name})"

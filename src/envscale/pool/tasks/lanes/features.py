"""What a model may not use. Releases of MuJoCo differ in their fields, hence the `getattr`s."""

from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np

from envscale._native import lib
from envscale.pool.task import UnsupportedError

_MOST_NAMED = 5
_MOST_GEOMS = 2048  # that collide or not; their pairs are compared all at once
_LEAST_ITERATIONS = 20
_LOOSEST_TOLERANCE = 1e-6

# mjModel's fields that must be zero throughout.
_ABSENT = {
    "ntendon": "tendons",
    "neq": "equality constraints",
    "nflex": "flexes",
    "nplugin": "plugins",
    "nmocap": "mocap bodies",
    "na": "actuators with activation dynamics",
    "nhistory": "delays",
    "body_gravcomp": "gravity compensation",
    "dof_frictionloss": "joint friction loss",
    "dof_dampingpoly": "nonlinear damping",
    "jnt_stiffnesspoly": "nonlinear springs",
    "jnt_springyield": "plastic springs",
    "jnt_actfrclimited": "a joint's actuatorfrcrange",
    "geom_adhesion": "adhesion",
    "pair_adhesion": "adhesion",
    "geom_surfacevel": "surface velocity",
    "pair_solreffriction": "solreffriction",
    "actuator_damping": "actuator damping",
    "actuator_dampingpoly": "actuator damping",
    "actuator_armature": "actuator armature",
}
_ABSENT_OPTIONS = {
    "density": "fluid forces (density)",
    "viscosity": "fluid forces (viscosity)",
    "noslip_iterations": "the noslip solver",
    "disableactuator": "disabled actuator groups",
}
# These change how MuJoCo reaches its result, what else it computes, or which pairs can touch.
_HARMLESS_FLAGS = {
    *("WARMSTART", "SENSOR", "MIDPHASE", "ISLAND", "AUTORESET", "NATIVECCD", "MULTICCD"),
    *("ENERGY", "FWDINV", "INVDISCRETE", "EQUALITY", "FRICTIONLOSS", "FILTERPARENT"),
}
_FOLLOWED_FLAGS = {"EULERDAMP", "REFSAFE", "GRAVITY", "LIMIT", "CLAMPCTRL"}


def refusal(features: Iterable[str]) -> UnsupportedError:
    named = list(dict.fromkeys(features))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return UnsupportedError(
        f'engine="lanes" cannot simulate a model with {"; ".join(named)}. Use engine="native".'
    )


def refuse_missing_features(model: mujoco.MjModel) -> None:
    checks = (_sizes, _fields, _options, _joints, _actuators)
    features = [feature for check in checks for feature in check(model)]
    if model.ngeom <= _MOST_GEOMS:
        features += _collisions(model)
    if features:
        raise refusal(features)


def is_disabled(model: mujoco.MjModel, flag: str) -> bool:
    return bool(model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")))


def label(element: Any) -> str:
    """A geom, joint or actuator, for a message."""
    return repr(element.name) if element.name else f"number {element.id}"


def _word(enum: Any, value: int) -> str:
    name: str = enum(int(value)).name
    return name.partition("_")[2].lower()


def _sizes(model: mujoco.MjModel) -> Iterator[str]:
    if model.nv > lib.ES_LANES_MAX_DOFS:
        yield f"more than {lib.ES_LANES_MAX_DOFS} degrees of freedom"
    if model.ngeom > _MOST_GEOMS:
        yield f"more than {_MOST_GEOMS} geoms"


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    yield from (text for name, text in _ABSENT.items() if np.any(getattr(model, name, 0)))


def _options(model: mujoco.MjModel) -> Iterator[str]:
    option = model.opt
    yield from (text for name, text in _ABSENT_OPTIONS.items() if getattr(option, name, 0))
    if (integrator := _word(mujoco.mjtIntegrator, option.integrator)) not in ("euler", "rk4"):
        yield f"the {integrator} integrator"
    if (cone := _word(mujoco.mjtCone, option.cone)) != "pyramidal":
        yield f"the {cone} friction cone"
    if (solver := _word(mujoco.mjtSolver, option.solver)) != "newton":
        yield f"the {solver.upper()} solver"
    if option.iterations < _LEAST_ITERATIONS or option.tolerance > _LOOSEST_TOLERANCE:
        yield (
            f"a solver that stops early (under {_LEAST_ITERATIONS} iterations, "
            f"or a tolerance over {_LOOSEST_TOLERANCE})"
        )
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
        kind = _word(mujoco.mjtJoint, joint.type[0])
        if kind not in ("free", "hinge", "slide"):
            yield f"a {kind} joint ({label(joint)})"
        elif kind == "free" and joint.stiffness[0]:
            yield f"a spring on a free joint ({label(joint)})"
        elif joint.limited[0] and np.ptp(joint.range) < 2 * joint.margin[0]:
            yield f"a joint whose margin reaches both its limits at once ({label(joint)})"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    for index in range(len(model.actuator_trntype)):
        name = label(model.actuator(index))
        gain = _word(mujoco.mjtGain, model.actuator_gaintype[index])
        if (gain, _word(mujoco.mjtBias, model.actuator_biastype[index])) != ("fixed", "none"):
            yield f"an actuator that is not a motor ({name})"
        elif _word(mujoco.mjtTrn, model.actuator_trntype[index]) != "joint" or (
            model.jnt_type[model.actuator_trnid[index, 0]] == int(mujoco.mjtJoint.mjJNT_FREE)
        ):
            yield f"a motor that is not on a hinge or slide joint ({name})"


def _collisions(model: mujoco.MjModel) -> Iterator[str]:
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    floors = set()
    for pair in _possible_contacts(model):
        geom, other = map(model.geom, sorted(pair, key=lambda index: bool(is_fixed[index])))
        shape, other_shape = (_word(mujoco.mjtGeom, each.type[0]) for each in (geom, other))
        if not is_fixed[other.id]:
            yield f"self-collision (geoms {label(geom)} and {label(other)} can touch)"
            return  # there may be very many
        if other_shape != "plane":
            yield f"a fixed {other_shape} geom that collides ({label(other)})"
        elif other.bodyid[0] != 0:
            yield f"a floor outside the world body ({label(other)})"
        elif np.any(other.quat[1:3]):
            yield f"a floor that is not level ({label(other)})"
        elif shape not in ("sphere", "capsule"):
            yield f"a {shape} geom that collides ({label(geom)})"
        else:
            floors.add(other.id)
    if len(floors) > 1:
        yield "more than one floor"


def _possible_contacts(model: mujoco.MjModel) -> Iterator[tuple[int, int]]:
    """The geom pairs that pass MuJoCo's filters, and those that the model lists."""
    body = model.geom_bodyid
    weld = model.body_weldid[body]
    collides = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    if not is_disabled(model, "FILTERPARENT"):
        is_child = model.body_weldid[model.body_parentid[weld]][:, None] == weld
        is_child &= weld != 0
        collides &= ~(is_child | is_child.T)
    collides = (collides | collides.T) & (weld[:, None] != weld)
    collides &= ~np.isin((body[:, None] << 16) + body, model.exclude_signature)
    yield from zip(*np.nonzero(np.triu(collides)), strict=True)
    yield from zip(model.pair_geom1, model.pair_geom2, strict=True)

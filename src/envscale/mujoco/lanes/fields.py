"""Every field of mjModel and mjOption is followed by lanes, has no effect, or is at its default.

A field that is listed nowhere here, as one of a later MuJoCo would be, must be at its default.
To simulate a new feature, move its fields to `_FOLLOWED`, or add them to `es_lanes_fields`.
"""

import fnmatch
import functools
import re
from collections.abc import Iterator

import mujoco
import numpy as np

from envscale._native import ffi
from envscale.mujoco.places import model_field

_IN_C = {
    name.replace("opt_", "opt."): member.type.item.cname
    for name, member in ffi.typeof("es_lanes_fields").fields
}
# What csrc/lanes/params.c reads, and of those, what it reads for each env.
READ_IN_C = tuple(_IN_C)
_SHARED = ("body_quat", "jnt_axis")  # they decide whether a model is planar
PER_ENV = tuple(name for name, kind in _IN_C.items() if kind == "double" and name not in _SHARED)

# Read in this package, which refuses the values that lanes lacks.
_FOLLOWED = """
    opt.timestep opt.integrator opt.cone opt.impratio opt.fricmix opt.density opt.viscosity
    opt.solver opt.iterations opt.ls_iterations opt.tolerance opt.disableflags opt.enableflags
    body_quat jnt_axis jnt_limited jnt_actgravcomp
    site_type site_bodyid tendon_adr tendon_num wrap_type wrap_objid
    tendon_limited eq_type eq_obj1id eq_obj2id eq_objtype eq_active0
    actuator_gaintype actuator_trnid actuator_actearly actuator_actadr actuator_actnum
    sensor_type sensor_needstage sensor_objtype sensor_objid sensor_reftype sensor_refid
    sensor_intprm sensor_dim sensor_adr sensor_cutoff
    opt.solmix opt.ccd_iterations opt.ccd_tolerance geom_contype geom_conaffinity geom_condim
    exclude_signature pair_geom1 pair_geom2 pair_dim geom_dataid mesh_* hfield_*
"""
# What the compiler or mj_setConst works out from the fields above.
_DERIVED = """
    flg_gravcomp stat signature B_* M_* D_* mapM2M mapM2D mapD2M bvh_* oct_* ten_J_*
    body_rootid body_weldid body_treeid body_dofnum body_dofadr
    body_geomnum body_geomadr body_bvhnum body_bvhadr body_simple body_subtreemass body_margin
    body_sameframe jnt_qposadr jnt_dofadr jnt_actuatorid body_contype body_conaffinity
    pair_signature
    dof_bodyid dof_parentid dof_treeid dof_Madr dof_M0 dof_length
    tree_bodyadr tree_bodynum tree_dofadr tree_dofnum
    tendon_type tendon_actuatorid tendon_treenum tendon_treeid
    actuator_ctrladr actuator_outadr actuator_acc0 actuator_length0 sensor_datatype
"""
# Pictures, names and users' own data.
NEVER_SIMULATED = """
    vis cam_* light_* mat_* tex_* skin_* *_rgba *_matid *_group geom_castshadow tendon_width
    names names_map name_* paths key_* numeric_* text_* tuple_* *_user sensor_noise
"""
# These act only through a feature that is refused, or in a step that MuJoCo takes.
_DORMANT = """
    opt.o_* opt.jacobian opt.ls_tolerance opt.noslip_tolerance opt.sleep_tolerance
    opt.sdf_* site_dataid tree_sleep_policy
    tendon_actfrcrange tendon_sol*_fri tendon_tensionref
    actuator_cranklength actuator_lengthrange actuator_ctrlspec
"""
_FEATURES = {
    "opt.noslip_iterations": "the noslip solver",
    "opt.disableactuator": "disabled actuator groups",
    "nflex": "flexes",
    "nplugin": "plugins",
    "nhistory": "delays",
    "jnt_stiffnesspoly": "nonlinear springs",
    "jnt_springyield": "plastic springs",
    "dof_dampingpoly": "nonlinear damping",
    "geom_fluid": "the ellipsoid model of fluid forces",
    "geom_adhesion": "adhesion",
    "geom_surfacevel": "surface velocity",
    "pair_adhesion": "adhesion",
    "pair_solreffriction": "solreffriction",
    "tendon_frictionloss": "a tendon's friction loss",
    "tendon_armature": "a tendon's armature",
    "tendon_actfrclimited": "a tendon's actuatorfrcrange",
    "tendon_dampingpoly": "nonlinear damping",
    "tendon_stiffnesspoly": "nonlinear springs",
    "tendon_springyield": "plastic springs",
    "actuator_ctrlnum": "an actuator with several controls",
    "actuator_damping": "actuator damping",
    "actuator_dampingpoly": "actuator damping",
    "actuator_armature": "actuator armature",
}
_DEFAULTS = """<mujoco>
<worldbody><geom name="a" size="1"/>
<body><joint name="j"/><geom name="b" size="1"/><site/></body></worldbody>
<contact><pair geom1="a" geom2="b"/></contact>
<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon>
<actuator><motor joint="j"/></actuator><sensor><jointpos joint="j"/></sensor>
</mujoco>"""


def is_among(name: str, patterns: str) -> bool:
    return _compiled(patterns).match(name) is not None


def features_in(model: mujoco.MjModel) -> Iterator[str]:
    """The features that lanes lacks, each with the field that shows it."""
    for name, feature in _FEATURES.items():
        if name in all_fields() and not _is_default(model, name):
            yield f"{feature} ({name})"
    for name in (*PER_ENV, *_FOLLOWED.split()):
        if name in all_fields() and np.isnan(model_field(model, name)).any():
            yield f"NaN in {name}"


def unknown_fields_in(model: mujoco.MjModel) -> Iterator[str]:
    for name in _unlisted_fields():
        if not _is_default(model, name):
            yield f"{name} away from its default"


@functools.cache
def all_fields() -> tuple[str, ...]:
    return tuple(
        prefix + name
        for prefix, struct in (("", mujoco.MjModel), ("opt.", mujoco.MjOption))
        for name, member in vars(struct).items()
        if isinstance(member, property) and not name.startswith("_") and name != "opt"
    )


@functools.cache
def _unlisted_fields() -> list[str]:
    listed = " ".join([*READ_IN_C, _FOLLOWED, _DERIVED, NEVER_SIMULATED, _DORMANT])
    return [name for name in all_fields() if not is_among(name, listed) and not _is_size(name)]


def _is_size(name: str) -> bool:
    """Such as nq. It needs no check of its own, since the arrays that it measures have one."""
    return name.startswith("n") and isinstance(getattr(_default_model(), name), int)


def _is_default(model: mujoco.MjModel, name: str) -> bool:
    """Whether each row is one that MuJoCo makes of an element without attributes."""
    values, defaults = (np.atleast_1d(model_field(m, name)) for m in (model, _default_model()))
    if not values.size:
        return True
    if values.shape[1:] != defaults.shape[1:] or not defaults.size:
        return False
    matches = (values[:, None] == defaults).reshape(len(values), len(defaults), -1)
    return bool(matches.all(2).any(1).all())


@functools.cache
def _default_model() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_DEFAULTS)


@functools.cache
def _compiled(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))

"""A model that steps to the same bytes in less time.

Each saving needs a structural reason to change nothing, and must then pass a comparison with the
original model on the installed MuJoCo. Otherwise the original model is used.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

_Geom = mujoco.mjtGeom
_Joint = mujoco.mjtJoint
_SIMPLE_GEOMS = {int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_SPHERE), int(_Geom.mjGEOM_CAPSULE)}
_NEUTRAL_PARAMETERS = {  # no release has them all
    "geom_priority": 0,
    "geom_gap": 0,
    "geom_solmix": 1,
    "geom_adhesion": 0,
    "geom_surfacevel": 0,
}
_INERTIAL_ARRAYS = (
    *("body_iquat", "body_invweight0", "dof_invweight0", "dof_M0"),
    *("tendon_invweight0", "actuator_acc0"),
)
_MOST_PAIRS = 40  # with more, the broad phase pays for itself
_MOST_GEOMS = 64
_TRIAL_POSES = 100

_MarginRule = Callable[[NDArray[np.float64]], float]


def tune_model(
    original: mujoco.MjModel,
    load_spec: Callable[[], Any],
    edit: Callable[[mujoco.MjModel], None] | None = None,
) -> mujoco.MjModel:
    """`original` stays as it is. It came from an MjSpec like `load_spec`'s, and then had `edit`."""
    try:
        for candidate in _candidates(original, load_spec):
            if edit:
                edit(candidate)
            if _steps_alike(original, candidate):
                return candidate
    except (AttributeError, mujoco.FatalError):
        pass  # a release has renamed a field, or a trial pose needs more memory than is reserved
    return copy.copy(original)


def _candidates(original: mujoco.MjModel, load_spec: Callable[[], Any]) -> Iterator[mujoco.MjModel]:
    """The fastest first."""
    pairs = _possible_contacts(original)
    if pairs:
        for margin_rule in (np.sum, np.max):  # which one MuJoCo uses depends on its release
            if (model := _recompiled(original, load_spec, pairs, margin_rule)) is not None:
                yield _without_islands(model)
    for model in (_recompiled(original, load_spec), copy.copy(original)):
        if model is not None:
            if pairs == []:
                model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
            yield _without_islands(model)


def _without_islands(model: mujoco.MjModel) -> mujoco.MjModel:
    """One kinematic tree is at most one island, so there is nothing to search for.

    With elliptic cones, MuJoCo 3.11 then differs from itself in some steps, too few for a trial.
    """
    if model.ntree == 1 and model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL:
        model.opt.disableflags |= int(getattr(mujoco.mjtDisableBit, "mjDSBL_ISLAND", 0))
    return model


def _possible_contacts(model: mujoco.MjModel) -> list[list[int]] | None:
    """The geom pairs that pass MuJoCo's filters, or None if listing them is unsafe or slow."""
    if model.npair or model.nexclude or model.nmocap or model.ngeom > _MOST_GEOMS:
        return None
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        return None
    weld = model.body_weldid[model.geom_bodyid]
    parent = model.body_weldid[model.body_parentid[weld]]
    contype, affinity = model.geom_contype, model.geom_conaffinity
    pairs = [
        [a, b]
        for a, b in itertools.combinations(range(model.ngeom), 2)
        if (contype[a] & affinity[b] or contype[b] & affinity[a])
        and weld[a] != weld[b]
        and not (weld[a] and weld[b] and (weld[a] == parent[b] or weld[b] == parent[a]))
    ]
    listable = len(pairs) <= _MOST_PAIRS and all(_mixes_evenly(model, pair) for pair in pairs)
    return pairs if listable else None


def _mixes_evenly(model: mujoco.MjModel, pair: list[int]) -> bool:
    """Whether the pair's contacts take the plain maximum or mean of their geoms' parameters."""
    return bool(
        set(model.geom_type[pair].tolist()) <= _SIMPLE_GEOMS
        and (model.geom_solref[pair] > 0).all()
        and not any(getattr(model.opt, rule, 0) for rule in ("fricmix", "solmix"))
        and all(
            (getattr(model, name)[pair] == neutral).all()
            for name, neutral in _NEUTRAL_PARAMETERS.items()
            if hasattr(model, name)
        )
    )


def _recompiled(
    original: mujoco.MjModel,
    load_spec: Callable[[], Any],
    pairs: list[list[int]] | None = None,
    margin_rule: _MarginRule = np.sum,
) -> mujoco.MjModel | None:
    try:
        spec = load_spec()
        _remove_looks(spec)
        has_lost_meshes = _remove_visual_meshes(spec, original)
        if pairs:
            _list_pairs(spec, original, pairs, margin_rule)
        model = spec.compile()
        for name in _INERTIAL_ARRAYS if has_lost_meshes else ():
            getattr(model, name)[:] = getattr(original, name)  # to the last bit
    except (AttributeError, KeyError, TypeError, ValueError):  # older releases lack this MjSpec
        return None
    model.opt.disableflags = original.opt.disableflags
    return model


def _remove_looks(spec: Any) -> None:
    """Nothing draws this model. Each step would move its cameras, and each thread hold its sky."""
    if hasattr(spec, "delete"):
        for material in spec.materials:
            material.textures = [""] * len(material.textures)
        sees = any(sensor.type == mujoco.mjtSensor.mjSENS_CAMPROJECTION for sensor in spec.sensors)
        for prop in (*([] if sees else spec.cameras), *spec.lights, *spec.skins, *spec.textures):
            spec.delete(prop)


def _remove_visual_meshes(spec: Any, original: mujoco.MjModel) -> bool:
    """If no mesh can touch, put points in their place and give the bodies their inertia outright.

    Each thread would otherwise hold 55 MB of the dog's bones.
    """
    is_mesh = original.geom_dataid >= 0
    can_touch = original.npair or (original.geom_contype | original.geom_conaffinity)[is_mesh].any()
    if not original.nmesh or can_touch or not hasattr(spec, "delete"):
        return False
    for geom in spec.geoms:
        if geom.meshname:
            geom.meshname, geom.type, geom.size = "", _Geom.mjGEOM_SPHERE, [1e-3, 0, 0]
            geom.pos, geom.quat = [0, 0, 0], [1, 0, 0, 0]
    for mesh in list(spec.meshes):
        spec.delete(mesh)
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for number, body in enumerate(spec.bodies[1:], 1):
        body.explicitinertial, body.mass = True, original.body_mass[number]
        body.ipos, body.iquat = original.body_ipos[number], original.body_iquat[number]
        body.inertia = original.body_inertia[number]
    return True


def _list_pairs(
    spec: Any, original: mujoco.MjModel, pairs: list[list[int]], margin_rule: _MarginRule
) -> None:
    """Spell out the possible contacts, which spares MuJoCo the broad phase."""
    spec.compile()  # numbers the geoms
    names = {}
    for geom in spec.geoms:
        names[geom.id] = geom.name = geom.name or f"envscale geom {geom.id}"
        geom.contype = geom.conaffinity = 0
    for pair in pairs:
        spec.add_pair(
            geomname1=names[pair[0]],
            geomname2=names[pair[1]],
            condim=original.geom_condim[pair].max(),
            friction=original.geom_friction[pair].max(axis=0)[[0, 0, 1, 2, 2]],
            solref=original.geom_solref[pair].mean(axis=0),
            solreffriction=[0, 0],
            solimp=original.geom_solimp[pair].mean(axis=0),
            margin=margin_rule(original.geom_margin[pair]),
            gap=0,
        )


def _steps_alike(original: mujoco.MjModel, candidate: mujoco.MjModel) -> bool:
    """Whether both find the same contacts and forces in poses that touch all that can touch."""
    if (candidate.ngeom, candidate.nq) != (original.ngeom, original.nq):
        return False
    rng = np.random.default_rng(0)
    datas = {model: mujoco.MjData(model) for model in (original, candidate)}
    untouched = {*candidate.pair_geom1, *candidate.pair_geom2} if not original.npair else set()
    for _ in range(_TRIAL_POSES):
        qpos, qvel = _tangled_pose(original, rng), rng.normal(size=original.nv)
        outcomes = set()
        for model, data in datas.items():
            data.qpos, data.qvel = qpos, qvel
            mujoco.mj_forward(model, data)
            outcomes.add((data.contact.geom.tobytes(), data.qacc.tobytes()))
        if len(outcomes) > 1:
            return False
        untouched.difference_update(datas[original].contact.geom.flat)
    return not untouched


def _tangled_pose(model: mujoco.MjModel, rng: np.random.Generator) -> NDArray[np.float64]:
    """Joints at any angle, whatever their limits, and the body somewhere about the floor."""
    is_hinge = model.jnt_type[model.dof_jntid] == int(_Joint.mjJNT_HINGE)
    is_turn = is_hinge | (model.jnt_type[model.dof_jntid] == int(_Joint.mjJNT_BALL))
    for joint in np.flatnonzero(model.jnt_type == int(_Joint.mjJNT_FREE)):
        is_turn[model.jnt_dofadr[joint] + 3 :][:3] = True
    reach = np.where(is_turn, np.pi * rng.random(), model.stat.extent / 2)
    qpos: NDArray[np.float64] = model.qpos0.copy()
    mujoco.mj_integratePos(model, qpos, rng.uniform(-reach, reach), 1)
    return qpos

"""Which geoms can touch, and what lanes does about each pair."""

import collections
import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from envscale.mujoco.lanes.features import label, refusal, word

_ROUND = ("sphere", "capsule")
_BOUNDED = (*_ROUND, "box", "cylinder", "ellipsoid", "mesh")
_HEAP_RADIUS = 1e3  # more than any negative margin takes away
_CORNERS = [(x, y, z) for z in (-1, 1) for y in (-1, 1) for x in (-1, 1)]


class Contact(NamedTuple):
    """An es_lanes_contact."""

    geoms: tuple[int, int]
    pair: int
    dim: int
    is_bound_only: bool
    margin: float
    solref: list[float]
    solimp: list[float]


def shape_of(model: mujoco.MjModel, geom: int) -> str:
    return word(mujoco.mjtGeom, model.geom_type[geom])


def floor_points(model: mujoco.MjModel, contact: Contact) -> list[dict[str, Any]]:
    """The es_lanes_floor_points of a geom."""
    geom = contact.geoms[1]
    shape = shape_of(model, geom)
    point = {"body": model.geom_bodyid[geom], "is_corner": shape == "box"}
    all_signs = {"box": _CORNERS, "sphere": [(0, 0, 0)]}.get(shape, [(1, 0, 0), (-1, 0, 0)])
    return [point | {"signs": signs, "contact": contact._asdict()} for signs in all_signs]


def possible_contacts(model: mujoco.MjModel) -> tuple[list[Contact], list[Contact]]:
    """Those with the floor, and the others."""
    listed = collections.defaultdict(list)
    for number, geoms in enumerate(zip(model.pair_geom1, model.pair_geom2, strict=True)):
        listed[frozenset(map(int, geoms))].append(number)
    on_floor: list[Contact] = []
    between: list[Contact] = []
    data = _all_at_once(model)
    for found in data.contact:
        first, second = map(int, found.geom)
        if not model.body_dofnum[model.body_weldid[model.geom_bodyid[[first, second]]]].any():
            continue
        numbers, is_floor = listed[frozenset((first, second))], shape_of(model, first) == "plane"
        contact = Contact(
            geoms=(first, second),
            pair=numbers.pop(0) if numbers else -1,
            dim=found.dim,
            is_bound_only=not (_has_floor_contact if is_floor else _has_contact)(model, found),
            margin=found.includemargin,
            solref=found.solref.tolist(),
            solimp=found.solimp.tolist(),
        )
        (on_floor if is_floor else between).append(contact)
    if len({contact.geoms[0] for contact in on_floor}) > 1:
        raise refusal(["more than one floor"])
    return sorted(on_floor, key=lambda c: c.geoms), sorted(between, key=lambda c: c.geoms)


def _all_at_once(model: mujoco.MjModel) -> mujoco.MjData:
    """Ask MuJoCo, whose releases filter pairs and mix two geoms' parameters differently.

    With every geom a sphere in one heap, each pair that can touch makes exactly one contact.
    """
    heap = copy.copy(model)
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    heap.geom_type[~is_plane] = int(mujoco.mjtGeom.mjGEOM_SPHERE)
    heap.geom_size[~is_plane] = heap.geom_rbound[~is_plane] = _HEAP_RADIUS
    heap.geom_aabb[~is_plane] = [0, 0, 0, *3 * [_HEAP_RADIUS]]
    heap.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    data = mujoco.MjData(heap)
    mujoco.mj_kinematics(heap, data)
    data.geom_xpos = np.random.default_rng(0).uniform(-0.1, 0.1, data.geom_xpos.shape)
    data.geom_xmat = np.eye(3).ravel()
    mujoco.mj_collision(heap, data)
    if data.warning.number.any():
        raise refusal(["too little memory for all its contacts at once (narena)"])
    return data


def _has_floor_contact(model: mujoco.MjModel, found: Any) -> bool:
    """Whether lanes has this contact, or else only a bound on it."""
    floor, geom = map(model.geom, found.geom)
    if floor.bodyid[0] != 0:
        raise refusal([f"a floor outside the world body ({label(floor)})"])
    if _bounded_shape(model, geom.id) not in (*_ROUND, "box"):
        return False
    if found.dim not in (1, 3):
        raise refusal([f"torsional or rolling friction (condim {found.dim} on geom {label(geom)})"])
    return True


def _has_contact(model: mujoco.MjModel, found: Any) -> bool:
    shapes = {_bounded_shape(model, geom) for geom in found.geom}
    # MuJoCo finds a contact between geoms that move as one, and gives it no force.
    first, second = model.body_weldid[model.geom_bodyid[found.geom]]
    return bool(shapes <= set(_ROUND) and first != second)


def _bounded_shape(model: mujoco.MjModel, geom: int) -> str:
    if (shape := shape_of(model, geom)) not in _BOUNDED:
        raise refusal([f"a {shape} geom that collides ({label(model.geom(geom))})"])
    return shape

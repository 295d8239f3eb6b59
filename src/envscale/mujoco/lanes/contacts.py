"""Which geoms can touch, and what lanes does about each pair."""

import collections
import copy
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco.lanes.features import label, refusal, word

_ROUND = ("sphere", "capsule")
_BOUNDED = (*_ROUND, "box", "cylinder", "ellipsoid", "mesh")


@dataclass(frozen=True)
class Contact:
    """What happens whenever two geoms touch. A floor is the first."""

    geoms: tuple[int, int]
    kind: int  # an es_lanes_contact_kind
    has_friction: bool
    listed: int  # its number among the model's <pair>s, or -1
    margin: float
    solref: NDArray[np.float64]
    solimp: NDArray[np.float64]


def shape_of(model: mujoco.MjModel, geom: int) -> str:
    return word(mujoco.mjtGeom, model.geom_type[geom])


def possible_contacts(model: mujoco.MjModel) -> tuple[list[Contact], list[Contact]]:
    """Those with the floor, and the others."""
    listed = collections.defaultdict(list)
    for number, geoms in enumerate(zip(model.pair_geom1, model.pair_geom2, strict=True)):
        listed[frozenset(map(int, geoms))].append(number)
    on_floor: list[Contact] = []
    between: list[Contact] = []
    for found in _all_at_once(model):
        first, second = map(int, found.geom)
        if model.body_weldid[model.geom_bodyid[[first, second]]].any():
            numbers = listed[frozenset((first, second))]
            is_floor = shape_of(model, first) == "plane"
            kind = _floor_kind(model, found) if is_floor else _pair_kind(model, found)
            contact = Contact(
                (first, second),
                kind,
                found.dim > 1,
                numbers.pop(0) if numbers else -1,
                found.includemargin,
                found.solref.copy(),
                found.solimp.copy(),
            )
            (on_floor if is_floor else between).append(contact)
    if len({contact.geoms[0] for contact in on_floor}) > 1:
        raise refusal(["more than one floor"])
    return sorted(on_floor, key=lambda c: c.geoms), sorted(between, key=lambda c: c.geoms)


def _all_at_once(model: mujoco.MjModel) -> list[Any]:
    """Ask MuJoCo, whose releases filter pairs and mix two geoms' parameters differently.

    With every geom a sphere in one heap, each pair that can touch makes exactly one contact.
    """
    heap = copy.copy(model)
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    heap.geom_type[~is_plane] = int(mujoco.mjtGeom.mjGEOM_SPHERE)
    heap.geom_size[~is_plane] = heap.geom_rbound[~is_plane] = 1
    heap.geom_aabb[~is_plane] = [0, 0, 0, 1, 1, 1]
    heap.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    data = mujoco.MjData(heap)
    mujoco.mj_kinematics(heap, data)
    data.geom_xpos = np.random.default_rng(0).uniform(-0.1, 0.1, data.geom_xpos.shape)
    mujoco.mj_collision(heap, data)
    if any(warning.number for warning in data.warning):
        raise refusal(["too little memory for all its contacts at once"])
    return list(data.contact)


def _floor_kind(model: mujoco.MjModel, found: Any) -> int:
    floor, geom = map(model.geom, found.geom)
    shape = _bounded_shape(model, geom.id)
    if floor.bodyid[0] != 0:
        raise refusal([f"a floor outside the world body ({label(floor)})"])
    if np.any(floor.quat[1:3]):
        raise refusal([f"a floor that is not level ({label(floor)})"])
    if shape not in (*_ROUND, "box"):
        return int(lib.ES_LANES_BOUND_ONLY)
    if found.dim > 3:
        raise refusal([f"torsional or rolling friction (geom {label(geom)})"])
    if found.dim == 3 and found.friction[0] != found.friction[1]:
        raise refusal([f"anisotropic friction (geom {label(geom)})"])
    return int(lib.ES_LANES_CORNER if shape == "box" else lib.ES_LANES_PYRAMIDAL)


def _pair_kind(model: mujoco.MjModel, found: Any) -> int:
    shapes = [_bounded_shape(model, geom) for geom in found.geom]
    is_plain = found.dim == 1 or (found.dim == 3 and found.friction[0] == found.friction[1])
    if not is_plain or not set(shapes) <= set(_ROUND):
        return int(lib.ES_LANES_BOUND_ONLY)
    return int(lib.ES_LANES_FRICTIONLESS if found.dim == 1 else lib.ES_LANES_PYRAMIDAL)


def _bounded_shape(model: mujoco.MjModel, geom: int) -> str:
    if (shape := shape_of(model, geom)) not in _BOUNDED:
        raise refusal([f"a {shape} geom that collides ({label(model.geom(geom))})"])
    return shape

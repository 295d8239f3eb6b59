"""Which geoms can touch, and which of those contacts are floor points."""

from collections.abc import Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco.lanes.broad_phase import ROUND, BroadPhase, Contact
from envscale.mujoco.lanes.features import is_disabled, label, refusal, word
from envscale.mujoco.lanes.tree import Record, Tree

_CONVEX = (*ROUND, "box", "cylinder", "ellipsoid", "mesh")
_GROUNDS = ("plane", "hfield")  # they touch only convex geoms
_CORNERS = [(x, y, z) for z in (-1, 1) for y in (-1, 1) for x in (-1, 1)]
_FLOOR_POINTS = {"box": _CORNERS, "sphere": [(0, 0, 0)], "capsule": [(1, 0, 0), (-1, 0, 0)]}
_SAME_IN_A_KIND = (
    *("geom_type", "geom_contype", "geom_conaffinity", "geom_condim", "geom_priority"),
    *("geom_friction", "geom_solref", "geom_solimp", "geom_margin", "geom_gap"),
)
_MOST_WITHOUT_TERRAIN = 128  # up to here, each env may have its own static geoms
_MOST_COMPARED = 2048
_MOST_PAIRS = 16384
_COUNTING = "static ones with the same friction and other contact values count as one"


class Contacts:
    """`on_floor` become floor points. In `others`, a geom of the `terrain` stands for its kind."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._shapes = [word(mujoco.mjtGeom, kind) for kind in model.geom_type]
        self._has_dofs = model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0
        geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
        self.terrain = self._terrain_kinds(geoms) if len(geoms) > _MOST_WITHOUT_TERRAIN else {}
        geoms = geoms[[self.terrain.get(geom, geom) == geom for geom in geoms.tolist()]]
        found = [] if is_disabled(model, "CONTACT", "CONSTRAINT") else list(self._possible(geoms))
        self.floor = next((each.geoms[0] for each in found if self._is_floor(each.geoms[0])), -1)
        self.on_floor: list[Contact] = []
        self.others: list[Contact] = []
        room = lib.ES_LANES_MAX_FLOOR_POINTS
        for contact in found:
            needed = len(self._floor_signs(contact))
            if 0 < needed <= room:
                room -= needed
                self.on_floor.append(contact)
            else:
                self.others.append(contact)

    @property
    def has_unsteady_pairs(self) -> bool:
        """Whether rounding can move MuJoCo's contacts: it ends an iteration, or breaks a tie
        between the faces of two boxes, as where a gripper's fingers overlap."""
        pairs = ({self._shapes[geom] for geom in each.geoms} for each in self.others)
        return any(not pair <= {*ROUND} and "plane" not in pair for pair in pairs)

    def floor_points(self, tree: Tree, are_read: bool) -> list[Record]:
        """With `are_read`, a sensor needs the contacts' forces."""
        bodies = self._model.geom_bodyid
        points = [
            {"body": bodies[each.geoms[1]], "is_corner": self._shapes[each.geoms[1]] == "box"}
            | {"signs": signs, "contact": each._asdict()}
            for each in self.on_floor
            if self._can_push(each, tree, are_read)
            for signs in self._floor_signs(each)
        ]
        return sorted(points, key=lambda point: tree.link_of_body[point["body"]])

    def broad_phase(self, tree: Tree, are_read: bool) -> BroadPhase:
        others = [each for each in self.others if self._can_push(each, tree, are_read)]
        return BroadPhase(self._model, tree, others, self.terrain)

    def _terrain_kinds(self, geoms: NDArray[Any]) -> dict[int, int]:
        """For each static geom, the first that touches the same geoms in the same way."""
        model, listed = self._model, {*self._model.pair_geom1, *self._model.pair_geom2}
        excluded = {*(model.exclude_signature >> 16), *(model.exclude_signature & 0xFFFF)}
        is_mocap = model.body_mocapid[model.body_rootid[model.geom_bodyid]] >= 0
        moving_before = np.cumsum(self._has_dofs)  # it decides which of two boxes is the first
        keys = np.column_stack([moving_before, *(getattr(model, name) for name in _SAME_IN_A_KIND)])
        firsts: dict[tuple[bytes, int], int] = {}
        kinds = {}
        for geom in geoms[~(self._has_dofs | is_mocap)[geoms]].tolist():
            if self._shapes[geom] in _CONVEX and geom not in listed:
                body = model.geom_bodyid[geom]
                key = keys[geom].tobytes(), body if body in excluded else -1
                kinds[geom] = firsts.setdefault(key, geom)
        return kinds

    def _possible(self, geoms: NDArray[Any]) -> Iterator[Contact]:
        model = self._model
        listed = list(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True))
        taken = set(map(frozenset, listed))
        unlisted = [pair for pair in _filtered(model, geoms) if frozenset(pair) not in taken]
        for number, pair in enumerate(listed + unlisted):
            first, second = sorted(pair, key=lambda geom: model.geom_type[geom])
            if self._shapes[second] in _GROUNDS or not self._has_dofs[[first, second]].any():
                continue
            if (shape := self._shapes[second]) not in _CONVEX:
                raise refusal([f"a {shape} geom that collides ({label(model.geom(second))})"])
            if number < len(listed):
                yield Contact((first, second), number, model.pair_dim[number])
            else:
                ranks = [(model.geom_priority[geom], model.geom_condim[geom]) for geom in pair]
                yield Contact((first, second), -1, max(ranks)[1])

    def _is_floor(self, geom: int) -> bool:
        is_level = not self._model.geom_quat[geom, 1:3].any()
        return bool(
            self._shapes[geom] == "plane" and not self._model.geom_bodyid[geom] and is_level
        )

    def _floor_signs(self, contact: Contact) -> Sequence[tuple[int, int, int]]:
        """Those of its floor points, if it can be made of such."""
        model = self._model
        is_pyramidal = word(mujoco.mjtCone, model.opt.cone) == "pyramidal"
        is_isotropic = contact.pair < 0 or not np.ptp(model.pair_friction[contact.pair, :2])
        if contact.geoms[0] == self.floor and contact.dim <= 3 and is_pyramidal and is_isotropic:
            return _FLOOR_POINTS.get(self._shapes[contact.geoms[1]], [])
        return []

    def _can_push(self, contact: Contact, tree: Tree, are_read: bool) -> bool:
        """Not the frictionless floor under a body that only slides level, such as Pusher's puck."""
        floor, geom = contact.geoms
        link = tree.link_of_body[self._model.geom_bodyid[geom]]
        if floor != self.floor or contact.dim > 1 or not tree.slides_level(link):
            return True
        if are_read:
            raise refusal([f"contact forces on a body that only slides level (geom {geom})"])
        return False


def _filtered(model: mujoco.MjModel, geoms: NDArray[Any]) -> list[tuple[int, int]]:
    """The pairs that pass MuJoCo's filters ("Selection" under "Computation" in its manual)."""
    if len(geoms) > _MOST_COMPARED:
        raise refusal([f"more than {_MOST_COMPARED} geoms that collide ({_COUNTING})"])
    bodies = model.geom_bodyid[geoms]
    welds = model.body_weldid[bodies]
    passes = model.geom_contype[geoms, None] & model.geom_conaffinity[geoms] != 0
    is_barred = welds[:, None] == welds
    if not is_disabled(model, "FILTERPARENT"):
        is_barred |= (model.body_weldid[model.body_parentid[welds], None] == welds) & (welds != 0)
    is_barred |= np.isin((bodies[:, None] << 16) + bodies, model.exclude_signature)
    firsts, seconds = np.nonzero(np.triu((passes | passes.T) & ~(is_barred | is_barred.T)))
    if len(firsts) + model.npair > _MOST_PAIRS:
        raise refusal([f"more than {_MOST_PAIRS} pairs of geoms that can touch ({_COUNTING})"])
    return list(zip(geoms[firsts].tolist(), geoms[seconds].tolist(), strict=True))

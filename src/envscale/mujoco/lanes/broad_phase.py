"""The bounds around geoms, and the order in which csrc/lanes/collision/driver.h tries pairs."""

import collections
from collections.abc import Container, Sequence
from typing import NamedTuple

import mujoco

from envscale._native import lib
from envscale.mujoco.lanes.features import word
from envscale.mujoco.lanes.tree import Record, Tree

ROUND = ("sphere", "capsule")
_LEAST_PAIRS_IN_A_BOUND = 4

Group = tuple[int, int]  # a carrier, and -1 for all its geoms or else one of them


class Contact(NamedTuple):
    """An es_lanes_contact."""

    geoms: tuple[int, int]
    pair: int
    dim: int


class BroadPhase:
    """`records` has the geoms and the pairs of an es_lanes_model."""

    def __init__(
        self,
        model: mujoco.MjModel,
        tree: Tree,
        contacts: Sequence[Contact],
        terrain: Container[int],
    ) -> None:
        self._model, self._terrain = model, terrain
        self._links = tree.link_of_body[model.geom_bodyid]
        self._carriers = tree.carrier_of_body[model.geom_bodyid]
        geoms = sorted({geom for contact in contacts for geom in contact.geoms})
        self._shapes = {geom: word(mujoco.mjtGeom, model.geom_type[geom]) for geom in geoms}
        between = collections.defaultdict(list)
        on_terrain = collections.defaultdict(list)
        capsule_pairs = []
        for contact in contacts:
            moving, kind = sorted(contact.geoms, key=lambda geom: geom in terrain)
            if kind in terrain:
                on_terrain[moving].append((kind, contact))
            elif all(self._shapes[geom] in ROUND for geom in contact.geoms):
                capsule_pairs.append(contact)
            else:
                between[tuple(sorted(map(self._group_of, contact.geoms)))].append(contact)
        self.capsule_pair_count = len(capsule_pairs)
        bounded = {
            groups for groups, inner in between.items() if len(inner) >= _LEAST_PAIRS_IN_A_BOUND
        }
        self.records: dict[str, list[Record]] = {"geoms": [], "pairs": []}
        self._place_of_geom: dict[int, int] = {}
        self._place_of_group: dict[Group, int] = {}
        self._add_geoms(geoms, {group for groups in bounded for group in groups})
        self.records["pairs"] += map(self._pair, capsule_pairs)
        for groups, inner in sorted(between.items()):
            if groups in bounded:
                self.records["pairs"].append(self._pair_of_bounds(inner))
            self.records["pairs"] += map(self._pair, inner)
        for kinds in on_terrain.values():
            pairs = [self._pair(contact) for _, contact in sorted(kinds)]
            self.records["pairs"] += [pairs[0] | {"inner_count": len(pairs)}, *pairs]

    def _group_of(self, geom: int) -> Group:
        return self._carriers[geom], -1 if self._links[geom] else geom

    def _has_box_bound(self, geom: int) -> bool:
        return not self._carriers[geom] and self._shapes[geom] not in ("plane", *ROUND)

    def _add_geoms(self, geoms: list[int], bounded: Container[Group]) -> None:
        records, members = self.records["geoms"], collections.defaultdict(list)
        for geom in geoms:
            if geom not in self._terrain:
                members[self._group_of(geom)].append(geom)
        for group, ids in members.items():
            self._place_of_group[group] = len(records)
            if len(ids) > 1 and group in bounded:
                records.append({"carrier": group[0], "id": -1, "member_count": len(ids)})
            for geom in ids:
                self._place_of_geom[geom] = len(records)
                has_box = self._has_box_bound(geom)
                records.append({"carrier": group[0], "id": geom, "has_box_bound": has_box})

    def _method(self, contact: Contact) -> int:
        shapes = {self._shapes[geom] for geom in contact.geoms}
        if any(geom in self._terrain for geom in contact.geoms):
            return int(lib.ES_LANES_WITH_TERRAIN)
        if "plane" in shapes:
            return int(lib.ES_LANES_WITH_PLANE)
        if any(map(self._has_box_bound, contact.geoms)):
            return int(lib.ES_LANES_WITH_STATIC)
        return int(lib.ES_LANES_BY_TYPES)

    def _pair_of_bounds(self, inner: list[Contact]) -> Record:
        return {
            "geoms": [self._place_of_group[self._group_of(geom)] for geom in inner[0].geoms],
            "method": self._method(inner[0]),
            "inner_count": len(inner),
        }

    def _pair(self, contact: Contact) -> Record:
        geoms = list(contact.geoms)
        places = [self._place_of_geom[geom] for geom in geoms if geom not in self._terrain]
        return {
            "geoms": [places[0], places[-1]],
            "method": self._method(contact),
            "terrain_side": geoms[1] in self._terrain,
            "links": self._links[geoms].tolist(),
            "types": self._model.geom_type[geoms].tolist(),
            "contact": contact._asdict(),
        }

"""All that a model is made of on lanes, apart from its numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from envscale._native import lib
from envscale.mujoco.lanes.contacts import Contact, possible_contacts, shape_of
from envscale.mujoco.lanes.features import is_disabled, refusal, word
from envscale.mujoco.lanes.probes import Probes, Wanted
from envscale.mujoco.lanes.skeleton import Fields, Skeleton

_CORNERS = [(x, y, z) for z in (-1, 1) for y in (-1, 1) for x in (-1, 1)]


class Ball(NamedTuple):
    contact: Contact
    link: int
    place: tuple[int, ...]  # a corner's signs, or one sign for an end of the bounding capsule


class Parts:
    def __init__(self, model: mujoco.MjModel, outputs: Mapping[str, Wanted]) -> None:
        self.model = model
        on_floor, self.pairs = possible_contacts(model)
        capsules = [c.geoms[1] for c in on_floor if shape_of(model, c.geoms[1]) == "capsule"]
        self.skeleton = Skeleton(model, capsules)
        self.probes = Probes(model, self.skeleton, outputs)
        self.floor_height = model.geom_pos[on_floor[0].geoms[0], 2] if on_floor else 0.0
        balls = (ball for contact in on_floor for ball in self._balls_of(contact))
        self.balls = sorted(balls, key=lambda ball: ball.link)
        self.shapes = sorted({geom for contact in self.pairs for geom in contact.geoms})
        # The tendons' terms come first, then one for each actuator that is on a joint.
        self.term_joints: list[int] = model.wrap_objid.tolist()
        self.motors = [self._terms_of_actuator(index) for index in range(model.nu)]
        self.springy_tendons = np.flatnonzero(model.tendon_stiffness + model.tendon_damping)
        self.motors += map(self._terms_of_tendon, self.springy_tendons.tolist())
        for what, count, most in (
            (
                "spheres, capsule ends and corners on the floor",
                self.balls,
                lib.ES_LANES_MAX_FLOOR_POINTS,
            ),
            ("geoms that can touch each other", self.shapes, lib.ES_LANES_MAX_GEOMS),
            ("actuators and springy tendons", self.motors, lib.ES_LANES_MAX_ACTUATORS),
        ):
            if len(count) > most:
                raise refusal([f"more than {most} {what}"])

    def link_of_geom(self, geom: int) -> int:
        return int(self.skeleton.link_of_body[self.model.geom_bodyid[geom]])

    def records(self) -> dict[str, tuple[str, list[Fields] | list[int]]]:
        """The arrays of an es_lanes_model, each with its C type."""
        model, skeleton, body_of = self.model, self.skeleton, self.model.geom_bodyid
        balls = [
            {"kind": contact.kind, "floor": contact.geoms[0], "geom": contact.geoms[1]}
            | {"body": body_of[contact.geoms[1]]}
            for contact, _, _ in self.balls
        ]
        shapes = [
            {"link": self.link_of_geom(geom), "id": geom, "body": body_of[geom]}
            for geom in self.shapes
        ]
        pairs = [
            {"kind": each.kind, "geoms": list(map(self.shapes.index, each.geoms))}
            for each in self.pairs
        ]
        terms = [
            {
                "qpos": skeleton.place(model.jnt_qposadr[j]),
                "dof": skeleton.place(model.jnt_dofadr[j]),
            }
            for j in self.term_joints
        ]
        marks = [skeleton.link_of_body[mark.body] for mark in self.probes.marks]
        return {
            "links": ("es_lanes_link", self._link_records()),
            "branches": ("es_lanes_branch", skeleton.limb_records()),
            "floor_points": ("es_lanes_floor_point", balls),
            "geoms": ("es_lanes_geom", shapes),
            "pairs": ("es_lanes_pair", pairs),
            "wraps": ("es_lanes_wrap", terms),
            "actuators": ("es_lanes_actuator", self.motors),
            "bodies": ("es_lanes_body", skeleton.body_records()),
            "site_links": ("int32_t", marks),
            "sensors": ("es_lanes_sensor", self.probes.records),
        }

    def _link_records(self) -> list[Fields]:
        records, links = self.skeleton.link_records(), [ball.link for ball in self.balls]
        has_limits = not is_disabled(self.model, "LIMIT", "CONSTRAINT")
        for index, link in enumerate(self.skeleton.links[1:], 1):
            is_limited = link.kind != lib.ES_LANES_FREE and self.model.jnt_limited[link.joint]
            records[index] |= {
                "is_limited": bool(has_limits and is_limited),
                "first_floor_point": np.searchsorted(links, index),
                "floor_point_count": links.count(index),
            }
        return records

    def _balls_of(self, contact: Contact) -> list[Ball]:
        geom = contact.geoms[1]
        link = self.link_of_geom(geom)
        if self.skeleton.glides_level(link) and not contact.has_friction:
            if not self.probes.reads_contacts:  # it moves nothing, as under Pusher's puck
                return []
            raise refusal([f"contact forces on a body that only slides level (geom {geom})"])
        if contact.kind == lib.ES_LANES_CORNER:
            return [Ball(contact, link, corner) for corner in _CORNERS]
        ends = (0,) if shape_of(self.model, geom) == "sphere" else (1, -1)
        return [Ball(contact, link, (end,)) for end in ends]

    def _terms_of_actuator(self, index: int) -> Fields:
        target = int(self.model.actuator_trnid[index, 0])
        if word(mujoco.mjtTrn, self.model.actuator_trntype[index]) == "tendon":
            return self._terms_of_tendon(target)
        self.term_joints.append(target)
        return {"first_wrap": len(self.term_joints) - 1, "wrap_end": len(self.term_joints)}

    def _terms_of_tendon(self, tendon: int) -> Fields:
        first = self.model.tendon_adr[tendon]
        return {"first_wrap": first, "wrap_end": first + self.model.tendon_num[tendon]}

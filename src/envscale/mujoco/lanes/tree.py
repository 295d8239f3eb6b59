"""An mjModel's bodies regrouped as links, one per joint (see csrc/lanes/api.h)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco.lanes.features import integrator_of, is_disabled

Array = NDArray[np.float64]
Record = dict[str, Any]  # of a C struct

_ROUNDING = 1e-14

_KINDS = {
    int(mujoco.mjtJoint.mjJNT_FREE): lib.ES_LANES_FREE,
    int(mujoco.mjtJoint.mjJNT_BALL): lib.ES_LANES_BALL,
    int(mujoco.mjtJoint.mjJNT_HINGE): lib.ES_LANES_HINGE,
    int(mujoco.mjtJoint.mjJNT_SLIDE): lib.ES_LANES_SLIDE,
}
_PLANAR_ROOT = [lib.ES_LANES_SLIDE, lib.ES_LANES_SLIDE, lib.ES_LANES_HINGE]
_PLANAR_ROOT_AXES = [[1, 0, 0], [0, 0, 1], [0, 1, 0]]


@dataclass(frozen=True)
class Link:
    joint: int  # in the mjModel; the first of three for a planar root
    kind: int
    parent: int
    carrier: int  # its parent, or the link of the mocap body that it hangs from
    ball_axis: int = 0


class Tree:
    def __init__(self, model: mujoco.MjModel, floor_geoms: Sequence[int]) -> None:
        self._model, self.rest = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self.rest)
        capsule = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
        floor_capsules = [geom for geom in floor_geoms if model.geom_type[geom] == capsule]
        self.swaps_slides = self._stays_in_plane([1, 0, 2], floor_capsules)
        self.is_planar = self.swaps_slides or self._stays_in_plane([0, 1, 2], floor_capsules)
        self.links = [Link(-1, lib.ES_LANES_FREE, 0, 0)]
        is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        self._first_mocap = 1 + model.nv - (2 if self.is_planar else 5 * np.count_nonzero(is_free))
        # The link that takes a body's forces, and the one that places it. See es_lanes_body.
        self.link_of_body = np.zeros(model.nbody, int)
        self.carrier_of_body = np.zeros(model.nbody, int)
        for body in range(1, model.nbody):
            self._add_links(body)
        ends = self.subtree_ends = list(range(1, model.nbody + 1))
        for body in range(model.nbody - 1, 0, -1):
            ends[model.body_parentid[body]] = max(ends[model.body_parentid[body]], ends[body])

    def place(self, index: int) -> int:
        """Where lanes has that element of MuJoCo's qpos or qvel, and the other way round."""
        return 1 - index if self.swaps_slides and index < 2 else index

    def records(self, floor_bodies: list[int]) -> dict[str, list[Record]]:
        """Arrays of an es_lanes_model, whose floor points are on those bodies."""
        first_pose = self._model.nq
        mocaps = [
            {"joint": lib.ES_LANES_FREE, "base": self._first_mocap + i, "qpos": first_pose + 7 * i}
            for i in range(self._model.nmocap)
        ]
        return {
            "links": self._link_records(self.link_of_body[floor_bodies]) + mocaps,
            "branches": self._branch_records(),
            "bodies": self._body_records(),
        }

    def _link_records(self, floor_links: NDArray[Any]) -> list[Record]:
        model, parents = self._model, {link.parent for link in self.links}
        has_limits = not is_disabled(model, "LIMIT", "CONSTRAINT")
        has_implicit_spin = integrator_of(model) == "implicitfast" and not self.is_planar
        records: list[Record] = [{}]
        for index, link in enumerate(self.links[1:], 1):
            above = records[link.parent].get("base", 0)
            slides = self.links[link.parent].kind == lib.ES_LANES_SLIDE and above == link.parent
            is_free = link.kind == lib.ES_LANES_FREE
            records.append(
                {
                    "joint": link.kind,
                    "parent": link.parent,
                    "carrier": link.carrier,
                    "ball_axis": link.ball_axis,
                    "base": index if link.parent == 0 or slides else above,
                    "qpos": model.jnt_qposadr[link.joint],
                    "dof": model.jnt_dofadr[link.joint] + link.ball_axis,
                    "first_floor_point": np.count_nonzero(floor_links < index),
                    "floor_point_count": np.count_nonzero(floor_links == index),
                    "is_limited": has_limits
                    and link.kind in (lib.ES_LANES_HINGE, lib.ES_LANES_SLIDE)
                    and bool(model.jnt_limited[link.joint]),
                    "has_implicit_spin": has_implicit_spin and is_free and index not in parents,
                    "axis_sign": 1 if is_free else np.sign(self.rest.xaxis[link.joint, 1]),
                }
            )
        return records

    def _branch_records(self) -> list[Record]:
        parents = [link.parent for link in self.links[1:]]
        firsts = [i for i, up in enumerate(parents, 1) if up == 0 or parents.count(up) > 1]
        branches = [
            {"first_link": first, "last_link": end - 1, "first_child": -1, "next_sibling": -1}
            | {"subtree": (1 << end - 1) - (1 << first - 1)}
            for first, end in itertools.pairwise([*firsts, len(self.links)])
        ]
        by_last_link = {branch["last_link"]: branch for branch in branches}
        for index, branch in reversed(list(enumerate(branches))):
            if parent := by_last_link.get(self.links[branch["first_link"]].parent):
                branch["next_sibling"], parent["first_child"] = parent["first_child"], index
                parent["subtree"] |= branch["subtree"]
        return branches

    def _body_records(self) -> list[Record]:
        model = self._model
        ends = self.subtree_ends
        columns = zip(self.link_of_body, model.body_rootid, ends, self.carrier_of_body, strict=True)
        return [
            {"link": link, "root": root, "subtree_end": end, "carrier": carrier}
            for link, root, end, carrier in columns
        ]

    def slides_level(self, link: int) -> bool:
        """Whether nothing can change its height or turn it."""
        while 0 < link < self._first_mocap and self.links[link].kind == lib.ES_LANES_SLIDE:
            if self.rest.xaxis[self.links[link].joint, 2]:
                return False
            link = self.links[link].carrier
        return link == 0

    def _stays_in_plane(self, root_order: list[int], floor_capsules: Sequence[int]) -> bool:
        """Whether one body moves freely in the x-z plane, and all else is hinged to it about y."""
        model, axes = self._model, self.rest.xaxis
        kinds = [_KINDS[kind] for kind in model.jnt_type]
        if model.nmocap or kinds != _PLANAR_ROOT + [lib.ES_LANES_HINGE] * (model.njnt - 3):
            return False
        sideways = self.rest.geom_xmat[list(floor_capsules), 5]  # they would turn their pyramids
        strays = [axes[root_order] - _PLANAR_ROOT_AXES, axes[3:] * [1, 0, 1], sideways]
        held = model.jnt_limited[:3], model.jnt_stiffness[:3], model.dof_frictionloss[:3]
        if model.neq or model.tendon_limited.any():
            return False
        return bool(
            np.abs(np.concatenate(strays, axis=None)).max() < _ROUNDING
            and model.body_jntnum[model.jnt_bodyid[0]] >= 3
            and (model.dof_parentid[3:] >= 2).all()
            and not np.any(held)
        )

    def _add_links(self, body: int) -> None:
        model, above = self._model, self._model.body_parentid[body]
        link, carrier = int(self.link_of_body[above]), int(self.carrier_of_body[above])
        if model.body_mocapid[body] >= 0:
            carrier = self._first_mocap + model.body_mocapid[body]
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist():
            if self.is_planar and joint in (1, 2):
                continue
            is_planar_root = self.is_planar and joint == 0
            kind = lib.ES_LANES_FREE if is_planar_root else _KINDS[model.jnt_type[joint]]
            for axis in range(3 if kind == lib.ES_LANES_BALL else 1):
                self.links.append(Link(joint, kind, link, carrier, axis))
                link = carrier = len(self.links) - 1
        self.link_of_body[body], self.carrier_of_body[body] = link, carrier

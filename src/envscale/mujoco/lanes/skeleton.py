"""An mjModel's bodies regrouped as links, one per joint (see csrc/lanes/api.h)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from envscale._native import lib
from envscale.mujoco.lanes.rotations import Array, compose, conjugate

Fields = dict[str, Any]  # of a C struct

ROUNDING = 1e-14

_KINDS = {
    int(mujoco.mjtJoint.mjJNT_FREE): lib.ES_LANES_FREE,
    int(mujoco.mjtJoint.mjJNT_HINGE): lib.ES_LANES_HINGE,
    int(mujoco.mjtJoint.mjJNT_SLIDE): lib.ES_LANES_SLIDE,
}
_PLANAR_ROOT = [lib.ES_LANES_SLIDE, lib.ES_LANES_SLIDE, lib.ES_LANES_HINGE]
_PLANAR_ROOT_AXES = [[1, 0, 0], [0, 0, 1], [0, 1, 0]]


@dataclass(frozen=True)
class Link:
    """Its frame is given in the world's, with the model at qpos0."""

    joint: int  # in the mjModel; the first of three for a planar root
    kind: int
    parent: int
    origin: Array
    axes: Array  # in columns
    orientation: Array

    def point(self, world_point: Array) -> Array:
        return self.direction(world_point - self.origin)

    def direction(self, world_direction: Array) -> Array:
        return self.axes.T @ world_direction

    def turned(self, world_orientation: Array) -> Array:
        return compose(conjugate(self.orientation), world_orientation)


class Skeleton:
    def __init__(self, model: mujoco.MjModel, floor_capsules: Sequence[int]) -> None:
        self._model, self.rest = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self.rest)
        self.swaps_slides = self._stays_in_plane([1, 0, 2], floor_capsules)
        self.is_planar = self.swaps_slides or self._stays_in_plane([0, 1, 2], floor_capsules)
        self.links = [_upright(-1, lib.ES_LANES_FREE, 0, np.zeros(3))]
        self.link_of_body = np.zeros(model.nbody, int)
        for body in range(1, model.nbody):
            self._add_links(body)
        # Each body's frame in its link's.
        carried = [(self.links[link], body) for body, link in enumerate(self.link_of_body)]
        xmat = self.rest.xmat.reshape(-1, 3, 3)
        self.body_positions = np.array([link.point(self.rest.xpos[b]) for link, b in carried])
        self.body_matrices = np.array([link.direction(xmat[b]) for link, b in carried])
        self.body_orientations = np.array([link.turned(self.rest.xquat[b]) for link, b in carried])

    def place(self, index: int) -> int:
        """Where lanes has that element of MuJoCo's qpos or qvel, and the other way round."""
        return 1 - index if self.swaps_slides and index < 2 else index

    def link_records(self) -> list[Fields]:
        records: list[Fields] = [{}]
        for index, link in enumerate(self.links[1:], 1):
            above = records[link.parent].get("base", 0)
            slides = self.links[link.parent].kind == lib.ES_LANES_SLIDE and above == link.parent
            is_free = link.kind == lib.ES_LANES_FREE
            records.append(
                {
                    "joint": link.kind,
                    "parent": link.parent,
                    "base": index if link.parent == 0 or slides else above,
                    "qpos": self._model.jnt_qposadr[link.joint],
                    "dof": self._model.jnt_dofadr[link.joint],
                    "axis_sign": 1 if is_free else np.sign(self.rest.xaxis[link.joint, 1]),
                }
            )
        return records

    def limb_records(self) -> list[Fields]:
        parents = [link.parent for link in self.links[1:]]
        firsts = [i for i, up in enumerate(parents, 1) if up == 0 or parents.count(up) > 1]
        limbs = [
            {"first_link": first, "last_link": end - 1, "first_child": -1, "next_sibling": -1}
            | {"subtree": (1 << end - 1) - (1 << first - 1)}
            for first, end in itertools.pairwise([*firsts, len(self.links)])
        ]
        by_last_link = {limb["last_link"]: limb for limb in limbs}
        for index, limb in reversed(list(enumerate(limbs))):
            if parent := by_last_link.get(self.links[limb["first_link"]].parent):
                limb["next_sibling"], parent["first_child"] = parent["first_child"], index
                parent["subtree"] |= limb["subtree"]
        return limbs

    def body_records(self) -> list[Fields]:
        model = self._model
        ends = list(range(1, model.nbody + 1))
        for body in range(model.nbody - 1, 0, -1):
            ends[model.body_parentid[body]] = max(ends[model.body_parentid[body]], ends[body])
        return [
            {"link": link, "root": root, "subtree_end": end}
            for link, root, end in zip(self.link_of_body, model.body_rootid, ends, strict=True)
        ]

    def glides_level(self, link: int) -> bool:
        """Whether nothing can change its height or turn it."""
        while link and self.links[link].kind == lib.ES_LANES_SLIDE:
            if self.rest.xaxis[self.links[link].joint, 2]:
                return False
            link = self.links[link].parent
        return link == 0

    def _stays_in_plane(self, root_order: list[int], floor_capsules: Sequence[int]) -> bool:
        """Whether one body moves freely in the x-z plane, and all else is hinged to it about y."""
        model, axes = self._model, self.rest.xaxis
        kinds = [_KINDS[kind] for kind in model.jnt_type]
        if kinds != _PLANAR_ROOT + [lib.ES_LANES_HINGE] * (model.njnt - 3):
            return False
        sideways = self.rest.geom_xmat[list(floor_capsules), 5]  # they would turn their pyramids
        strays = [axes[root_order] - _PLANAR_ROOT_AXES, axes[3:] * [1, 0, 1], sideways]
        held = model.jnt_limited[:3], model.jnt_stiffness[:3], model.dof_frictionloss[:3]
        return bool(
            np.abs(np.concatenate(strays, axis=None)).max() < ROUNDING
            and model.body_jntnum[model.jnt_bodyid[0]] >= 3
            and (model.dof_parentid[3:] >= 2).all()
            and not np.any(held)
        )

    def _add_links(self, body: int) -> None:
        model, rest = self._model, self.rest
        parent = int(self.link_of_body[model.body_parentid[body]])
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist():
            kind, origin = _KINDS[model.jnt_type[joint]], rest.xanchor[joint]
            if self.is_planar and joint < 2:
                continue
            if self.is_planar and joint == 2:
                link = _upright(0, lib.ES_LANES_FREE, parent, origin * [1, 0, 1])
            elif self.is_planar:
                link = _upright(joint, kind, parent, origin * [1, 0, 1])
            elif kind == lib.ES_LANES_FREE:
                axes = rest.xmat[body].reshape(3, 3)
                link = Link(joint, kind, parent, rest.xpos[body], axes, rest.xquat[body])
            else:
                link = Link(joint, kind, parent, origin, *_frame_around(rest.xaxis[joint]))
            parent = len(self.links)
            self.links.append(link)
        self.link_of_body[body] = parent


def _upright(joint: int, kind: int, parent: int, origin: Array) -> Link:
    return Link(joint, kind, parent, origin, np.eye(3), np.eye(4)[0])


def _frame_around(z: Array) -> tuple[Array, Array]:
    x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    axes, orientation = np.column_stack([x, np.cross(z, x), z]), np.empty(4)
    mujoco.mju_mat2Quat(orientation, axes.ravel())
    return axes, orientation

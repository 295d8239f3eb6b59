"""An mjModel's bodies regrouped as links, one per joint (see csrc/envs/lanes/api.h)."""

import itertools
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.pool.tasks.lanes.constraints import Fields, FloorContact, limit_softness
from envscale.pool.tasks.lanes.features import is_disabled

Array = NDArray[np.float64]

_KINDS = {
    int(mujoco.mjtJoint.mjJNT_FREE): lib.ES_LANES_FREE,
    int(mujoco.mjtJoint.mjJNT_HINGE): lib.ES_LANES_HINGE,
    int(mujoco.mjtJoint.mjJNT_SLIDE): lib.ES_LANES_SLIDE,
}
_PLANAR_ROOT = [lib.ES_LANES_SLIDE, lib.ES_LANES_SLIDE, lib.ES_LANES_HINGE]
_PLANAR_ROOT_AXES = [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
_ROUNDING = 1e-14


@dataclass(frozen=True)
class _Link:
    """Its frame is given in the world's, with the model at qpos0."""

    joint: int  # in the mjModel; the first of three for a planar root
    kind: int
    parent: int
    origin: Array
    axes: Array  # in columns

    def point(self, world_point: Array) -> list[float]:
        return self.direction(world_point - self.origin)

    def direction(self, world_direction: Array) -> list[float]:
        return list(self.axes.T @ world_direction)


class Skeleton:
    """`links` and `balls` are the fields of the C structs."""

    def __init__(
        self, model: mujoco.MjModel, contacts: list[FloorContact], *, may_be_planar: bool
    ) -> None:
        self._model, self._rest = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._rest)
        self.is_planar = may_be_planar and self._stays_in_plane(contacts)
        self._links = [_Link(-1, lib.ES_LANES_FREE, 0, np.zeros(3), np.eye(3))]
        self._link_of_body = np.zeros(model.nbody, int)
        for body in range(1, model.nbody):
            self._add_links(body)
        self._roots, self._tree_of_body = np.unique(model.body_rootid, return_inverse=True)

        self.balls: list[Fields] = []
        self.links: list[Fields] = [{}]
        for index in range(1, len(self._links)):
            self.links.append(
                self._placement(index)
                | self._inertia(index)
                | self._spring_and_limit(self._links[index].joint)
                | self._add_balls(index, contacts)
            )

    def locate(self, body: int) -> tuple[int, list[float]]:
        """A body's link, and where on it the body's origin lies."""
        index = int(self._link_of_body[body])
        return index, self._links[index].point(self._rest.xpos[body])

    def limbs(self) -> list[Fields]:
        parents = [link.parent for link in self._links[1:]]
        firsts = [i for i, up in enumerate(parents, 1) if up == 0 or parents.count(up) > 1]
        limbs = [
            {"first_link": first, "last_link": end - 1, "first_child": -1, "next_sibling": -1}
            | {"subtree": (1 << end - 1) - (1 << first - 1)}
            for first, end in itertools.pairwise([*firsts, len(self._links)])
        ]
        by_last_link = {limb["last_link"]: limb for limb in limbs}
        for index, limb in reversed(list(enumerate(limbs))):
            if parent := by_last_link.get(self._links[limb["first_link"]].parent):
                limb["next_sibling"], parent["first_child"] = parent["first_child"], index
                parent["subtree"] |= limb["subtree"]
        return limbs

    def trees(self) -> list[Fields]:
        fixed_masses = self._model.body_mass * (self._link_of_body == 0)
        members = [self._model.body_rootid == root for root in self._roots]
        return [
            {
                "mass": self._model.body_mass[bodies].sum(),
                "fixed_mass": fixed_masses[bodies].sum(),
                "fixed_moment": list(fixed_masses[bodies] @ self._rest.xipos[bodies]),
            }
            for bodies in members
        ]

    def _stays_in_plane(self, contacts: list[FloorContact]) -> bool:
        """Whether one body moves freely in the x-z plane, and all else is hinged to it about y."""
        model, axes = self._model, self._rest.xaxis
        kinds = [_KINDS[kind] for kind in model.jnt_type]
        if kinds != _PLANAR_ROOT + [lib.ES_LANES_HINGE] * (model.njnt - 3):
            return False
        sideways = [self._capsule_axis(contact.geom)[1] for contact in contacts]
        strays = np.concatenate([axes[:3] - _PLANAR_ROOT_AXES, axes[3:] * [1, 0, 1]], axis=None)
        return bool(
            np.abs([*strays, *sideways]).max() < _ROUNDING
            and model.body_jntnum[model.jnt_bodyid[0]] >= 3
            and (model.dof_parentid[3:] >= 2).all()
            and not (model.jnt_limited[:3].any() or model.jnt_stiffness[:3].any())
        )

    def _add_links(self, body: int) -> None:
        model, rest = self._model, self._rest
        parent = int(self._link_of_body[model.body_parentid[body]])
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist():
            kind, origin = _KINDS[model.jnt_type[joint]], rest.xanchor[joint]
            if self.is_planar and joint < 2:
                continue
            if self.is_planar and joint == 2:
                link = _Link(0, lib.ES_LANES_FREE, parent, origin, np.eye(3))
            elif self.is_planar:
                link = _Link(joint, kind, parent, origin, np.eye(3))
            elif kind == lib.ES_LANES_FREE:
                link = _Link(joint, kind, parent, rest.xpos[body], rest.xmat[body].reshape(3, 3))
            else:
                link = _Link(joint, kind, parent, origin, _axes_around(rest.xaxis[joint]))
            parent = len(self._links)
            self._links.append(link)
        self._link_of_body[body] = parent

    def _placement(self, index: int) -> Fields:
        model, link = self._model, self._links[index]
        parent, qpos = self._links[link.parent], model.jnt_qposadr[link.joint]
        is_base = link.parent == 0 or (
            parent.kind == lib.ES_LANES_SLIDE and self.links[link.parent]["base"] == link.parent
        )
        offset, reference = parent.point(link.origin), model.qpos0[qpos]
        if self.is_planar and link.kind == lib.ES_LANES_FREE:
            offset[2] -= model.qpos0[1]
            reference = model.qpos0[2]
        return {
            "joint": link.kind,
            "parent": link.parent,
            "base": index if is_base else self.links[link.parent]["base"],
            "tree": self._tree_of_body[model.jnt_bodyid[link.joint]],
            "qpos": qpos,
            "dof": model.jnt_dofadr[link.joint],
            "offset": offset,
            "axes": [parent.direction(axis) for axis in link.axes.T],
            "turn": np.sign(self._rest.xaxis[link.joint, 1]),
            "reference": reference,
        }

    def _inertia(self, index: int) -> Fields:
        model, link = self._model, self._links[index]
        bodies = np.flatnonzero(self._link_of_body == index)
        masses, centers = model.body_mass[bodies], self._rest.xipos[bodies]
        mass = masses.sum()
        center = masses @ centers / mass if mass else link.origin
        inertia = np.zeros((3, 3))
        for body, arm in zip(bodies, centers - center, strict=True):
            axes = self._rest.ximat[body].reshape(3, 3)
            inertia += axes * model.body_inertia[body] @ axes.T
            inertia += model.body_mass[body] * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        fields = {"mass": mass, "center": link.point(center)}
        if self.is_planar:
            return fields | {"moment": inertia[1, 1]}
        moments, axes = np.linalg.eigh(inertia)
        # Around the middle moment, a capsule has one excess and a sphere has none.
        uneven = [i for i in (0, 2) if abs(moments[i] - moments[1]) > _ROUNDING * moments[1]]
        return fields | {
            "moment": moments[1],
            "excess": [moments[i] - moments[1] for i in uneven],
            "excess_axes": [link.direction(axes[:, i]) for i in uneven],
            "excess_count": len(uneven),
        }

    def _spring_and_limit(self, joint: int) -> Fields:
        model = self._model
        fields: dict[str, Any] = {
            "spring_stiffness": model.jnt_stiffness[joint],
            "spring_rest": model.qpos_spring[model.jnt_qposadr[joint]],
        }
        is_free = _KINDS[model.jnt_type[joint]] == lib.ES_LANES_FREE
        if is_free or not model.jnt_limited[joint] or is_disabled(model, "LIMIT"):
            return fields
        limit = limit_softness(model, joint)
        return fields | {"is_limited": True, "range": list(model.jnt_range[joint]), "limit": limit}

    def _add_balls(self, index: int, contacts: list[FloorContact]) -> Fields:
        model, link, first = self._model, self._links[index], len(self.balls)
        for contact in contacts:
            body = model.geom_bodyid[contact.geom]
            if self._link_of_body[body] != index:
                continue
            radius, half_length = model.geom_size[contact.geom, :2]
            axis, middle = self._capsule_axis(contact.geom), self._rest.geom_xpos[contact.geom]
            self.balls += [
                {
                    "center": link.point(middle + end * half_length * axis),
                    "radius": radius,
                    "axis": link.direction(axis),
                    "friction": contact.friction,
                    "softness": contact.softness,
                    "body": body,
                }
                for end in ((1, -1) if axis.any() else (0,))
            ]
        reaches = [
            np.linalg.norm(ball["center"]) + ball["radius"] + ball["softness"]["margin"]
            for ball in self.balls[first:]
        ]
        # With some to spare: rounding must not let a neighbour decide whether a lane has a contact.
        reach = max(reaches, default=-np.inf) + 1e-6
        return {"first_ball": first, "ball_count": len(reaches), "reach": reach}

    def _capsule_axis(self, geom: int) -> Array:
        """Zero for a sphere."""
        is_capsule = self._model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_CAPSULE)
        axis: Array = self._rest.geom_xmat[geom, 2::3] * is_capsule
        return axis


def _axes_around(z: Array) -> Array:
    x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    return np.column_stack([x, np.cross(z, x), z])

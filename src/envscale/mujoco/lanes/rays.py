"""What rays can hit, as an `es_ray_scene`, and the rangefinders that cast them."""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.mujoco import library, places
from envscale.mujoco.lanes.features import is_disabled
from envscale.mujoco.lanes.tree import Record
from envscale.mujoco.places import pointer_to
from envscale.mujoco.queries import ray_groups

# The physics does not read these, but they decide what a ray passes through.
VISIBILITY_FIELDS = ("geom_rgba", "mat_rgba", "geom_matid", "geom_group")
_POSE_FIELDS = frozenset(("geom_size", "geom_pos", "geom_quat", "body_pos", "body_quat"))
_GEOM = mujoco.mjtGeom
_ONLY_DISTANCE = 1  # a bit for each mjtRayDataField


def can_cast(model: mujoco.MjModel) -> bool:
    return not (model.geom_type == _GEOM.mjGEOM_SDF).any()


def scratch_size(model: mujoco.MjModel) -> int:
    """For each thread's bounds."""
    return int(2 * model.ngeom * ffi.sizeof("es_ray_bounds"))


def group_bits(geomgroup: Any, flg_static: bool) -> int:
    """The `groups` of mj_ray's arguments."""
    is_chosen = np.ones(mujoco.mjNGROUP) if geomgroup is None else np.asarray(geomgroup, np.uint8)
    if is_chosen.shape != (mujoco.mjNGROUP,):
        raise ValueError(f"geomgroup must have the shape ({mujoco.mjNGROUP},)")
    bits = sum(1 << int(group) for group in np.flatnonzero(is_chosen))
    return bits | bits << mujoco.mjNGROUP if flg_static else bits


def rangefinders(model: mujoco.MjModel) -> list[Record]:
    """Those that give a site's distance and nothing else."""
    is_plain = model.sensor_type == mujoco.mjtSensor.mjSENS_RANGEFINDER
    is_plain &= model.sensor_objtype == mujoco.mjtObj.mjOBJ_SITE
    is_plain &= model.sensor_intprm[:, 0] == _ONLY_DISTANCE
    if is_disabled(model, "SENSOR") or not can_cast(model):
        return []
    records = []
    for sensor in np.flatnonzero(is_plain):
        site, most = model.sensor_objid[sensor], model.sensor_cutoff[sensor] or np.inf
        is_signed = model.sensor_datatype[sensor] == mujoco.mjtDataType.mjDATATYPE_REAL
        record = {"site": site, "body": model.site_bodyid[site], "adr": model.sensor_adr[sensor]}
        records.append(record | {"least": -most if is_signed else -np.inf, "most": most})
    return records


class Scene:
    """Owns `pointer`. All simulations and threads share it, and the model's heights and meshes."""

    def __init__(self, model: mujoco.MjModel, simd: int, rangefinders: list[Record]) -> None:
        model.vis.global_.bvactive = 0  # or threads would mark what they hit in shared data
        self._model, self._data = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        alpha, has_material = model.geom_rgba[:, 3].copy(), model.geom_matid >= 0
        alpha[has_material] = model.mat_rgba[model.geom_matid[has_material], 3]
        bodies, is_visible = model.geom_bodyid, alpha != 0
        is_mocap = model.body_mocapid[model.body_rootid[bodies]] >= 0
        is_static = (model.body_weldid[bodies] == 0) & ~is_mocap
        is_ground = is_static & np.isin(model.geom_type, (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_HFIELD))

        self._nodes: list[Record] = []
        self._groups = ray_groups(model)
        for geom in np.flatnonzero(is_visible & is_ground):
            self._add_leaf(int(geom))
        fields: Record = {"unbounded_count": len(self._nodes)}
        self._add_tree(np.flatnonzero(is_visible & is_static & ~is_ground), is_static=True)
        fields["static_count"] = len(self._nodes)
        fields["moving_groups"] = self._add_tree(np.flatnonzero(is_visible & ~is_static))
        fields["node_count"] = len(self._nodes)
        fields["nodes"] = ffi.new("es_ray_node[]", self._nodes)
        fields["bounds"] = ffi.new("es_ray_bounds[]", len(self._nodes))
        fields["rangefinders"] = ffi.new("es_ray_rangefinder[]", rangefinders)
        fields["rangefinder_count"], fields["simd"] = len(rangefinders), simd
        fields["model"] = ffi.cast("void *", model._address)
        fields["data"] = ffi.cast("void *", self._data._address)
        for name in ("geom_xpos", "geom_xmat", "geom_size", "geom_aabb", "site_xpos", "site_xmat"):
            fields[name] = places.locate(model, self._data, name)
        for name in ("mju_rayGeom", "mj_rayMesh", "mj_rayHfield"):
            fields[name] = library.stage(name)
        self.pointer, self._kept = ffi.new("es_ray_scene *", fields), fields
        lib.es_ray_fit_at_rest(self.pointer)

    def follow(self, fields: Iterable[str]) -> None:
        """Those that differ between simulations."""
        self.pointer.statics_differ = not _POSE_FIELDS.isdisjoint(fields)

    def _add_tree(self, geoms: NDArray[Any], is_static: bool = False) -> int:
        """Returns its groups. Static geoms are halved by place, and others in the bodies' order."""
        if len(geoms) < 2:
            return self._add_leaf(geoms[0]) if len(geoms) else 0
        if is_static:
            centers = self._data.geom_xpos[geoms]
            geoms = geoms[np.argsort(centers[:, np.ptp(centers, 0).argmax()], kind="stable")]
        node, half = {"geom": -1}, len(geoms) // 2
        self._nodes.append(node)
        node["groups"] = self._add_tree(geoms[:half], is_static)
        node["groups"] |= self._add_tree(geoms[half:], is_static)
        node["end"] = len(self._nodes)
        return node["groups"]

    def _add_leaf(self, geom: int) -> int:
        model, body = self._model, self._model.geom_bodyid[geom]
        groups = self._groups[geom]
        node = {"geom": geom, "type": model.geom_type[geom], "body": body, "groups": groups}
        if node["type"] == _GEOM.mjGEOM_HFIELD:
            field = model.geom_dataid[geom]
            node |= {"nrow": model.hfield_nrow[field], "ncol": model.hfield_ncol[field]}
            node["heights"] = pointer_to(model.hfield_data[model.hfield_adr[field] :])
            node["hfield_size"] = pointer_to(model.hfield_size[field])
        self._nodes.append(node | {"end": len(self._nodes) + 1})
        return groups

"""Record of mjData, and sensors, as the sensors that csrc/lanes/sensor.h reads."""

from collections.abc import Collection, Mapping
from typing import Any

import mujoco
import numpy as np

from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.mujoco.lanes.features import has_several_axes, is_disabled, label, refusal, word
from envscale.mujoco.lanes.tree import Record, Tree
from envscale.mujoco.queries import TOUCHING, Pair, contact_sides

# Indices in the flattened field, or None for all of it. For `TOUCHING`, its pairs.
Wanted = Collection[Any] | None

_POS, _VEL, _ACC = lib.ES_LANES_STAGE_POS, lib.ES_LANES_STAGE_VEL, lib.ES_LANES_STAGE_ACC
# Each field's sensor, stage, values in a row, and the kind of thing that has a row.
FIELDS = {
    "xpos": ("FRAMEPOS", _POS, 3, "xbody"),
    "xquat": ("FRAMEQUAT", _POS, 4, "xbody"),
    "xmat": ("XMAT", _POS, 9, "xbody"),
    "xipos": ("FRAMEPOS", _POS, 3, "body"),
    "ximat": ("XMAT", _POS, 9, "body"),
    "geom_xpos": ("FRAMEPOS", _POS, 3, "geom"),
    "geom_xmat": ("XMAT", _POS, 9, "geom"),
    "site_xpos": ("FRAMEPOS", _POS, 3, "site"),
    "site_xmat": ("XMAT", _POS, 9, "site"),
    "subtree_com": ("SUBTREECOM", _POS, 3, "body"),
    "cinert": ("CINERT", _POS, 10, "body"),
    "ten_length": ("TENDONPOS", _POS, 1, "tendon"),
    "cvel": ("CVEL", _VEL, 6, "body"),
    "subtree_linvel": ("SUBTREELINVEL", _VEL, 3, "body"),
    "subtree_angmom": ("SUBTREEANGMOM", _VEL, 3, "body"),
    "actuator_velocity": ("ACTUATORVEL", _VEL, 1, "actuator"),
    "ten_velocity": ("TENDONVEL", _VEL, 1, "tendon"),
    "actuator_force": ("ACTUATORFRC", _ACC, 1, "actuator"),
    "qacc": ("QACC", _ACC, 0, ""),
    "qfrc_actuator": ("QFRC_ACTUATOR", _ACC, 0, ""),
    "qfrc_constraint": ("QFRC_CONSTRAINT", _ACC, 0, ""),
    "cfrc_ext": ("CFRC_EXT", _ACC, 0, ""),
}
_AXES = ("FRAMEXAXIS", "FRAMEYAXIS", "FRAMEZAXIS")
_MAY_BE_RELATIVE = ("FRAMEPOS", "FRAMEQUAT", *_AXES, "FRAMELINVEL", "FRAMEANGVEL")
_ON_A_SITES_BODY = ("FORCE", "TORQUE", "TOUCH")
_OF_SITES = (
    *(*_MAY_BE_RELATIVE, *_ON_A_SITES_BODY, "XMAT", "FRAMELINACC", "FRAMEANGACC"),
    *("VELOCIMETER", "GYRO", "ACCELEROMETER", "MAGNETOMETER"),
)
_OF_LIMITS = [
    f"{kind}LIMIT{part}" for kind in ("JOINT", "TENDON") for part in ("POS", "VEL", "FRC")
]
_OTHER_SENSORS = (
    *("SUBTREECOM", "SUBTREELINVEL", "SUBTREEANGMOM", "TENDONPOS", "TENDONVEL", "TENDONACTFRC"),
    *("JOINTPOS", "JOINTVEL", "JOINTACTFRC", "BALLQUAT", "BALLANGVEL", *_OF_LIMITS),
    *("ACTUATORPOS", "ACTUATORVEL", "ACTUATORFRC", "CONTACT"),
)
_OF_CONTACTS = (*_ON_A_SITES_BODY, "CONTACT", "CFRC_EXT")


class Sensors:
    def __init__(self, model: mujoco.MjModel, tree: Tree, outputs: Mapping[str, Wanted]) -> None:
        """The outputs are numbered in the order given."""
        self._model, self._tree = model, tree
        self.sites: list[Record] = []
        self.records: list[Record] = []
        self.reads_contacts = False
        for output, (name, wanted) in enumerate(outputs.items()):
            if name == "sensordata":
                self._add_sensors(output, () if is_disabled(model, "SENSOR") else wanted)
            elif name == TOUCHING:
                for offset, pair in enumerate(wanted or ()):
                    self._add_flag({"output": output, "offset": offset}, pair)
            elif name in FIELDS:
                self._add_field(output, name, wanted)
            elif wanted != ():
                raise UnsupportedError(
                    f"lanes does not compute {name}; it has sensordata, {', '.join(FIELDS)}",
                    engines=["native"],
                )

    def _add_field(self, output: int, name: str, wanted: Wanted) -> None:
        sensor, stage, size, kind = FIELDS[name]
        where = {"stage": stage, "output": output}
        if not size:
            self._add(sensor, where)
            return
        counts = {"xbody": self._model.nbody, "actuator": self._model.nu}
        count = counts[kind] if kind in counts else getattr(self._model, f"n{kind}")
        for row in range(count) if wanted is None else sorted({at // size for at in wanted}):
            self._add(sensor, where | {"offset": row * size}, kind, row)

    def _add_flag(self, where: Record, pair: Pair) -> None:
        """A contact sensor that counts up to 1."""
        sides = contact_sides(self._model, pair)
        if self._sees_static_contacts(sides):
            kind, index = pair[0]
            name = label(getattr(self._model, kind)(index))
            raise refusal([f"a contact flag between geoms that no joint moves ({name})"])
        where |= {"stage": _ACC, "objid": -1, "refid": max(map(self._only_link, sides))}
        self._add("CONTACT", where | {"sides": sides, "intprm": 1, "slot_count": 1, "cutoff": 1})

    def _add_sensors(self, output: int, wanted: Wanted) -> None:
        model = self._model
        for index in range(model.nsensor):
            start, size = int(model.sensor_adr[index]), int(model.sensor_dim[index])
            if wanted is not None and not any(start + at in wanted for at in range(size)):
                continue
            sensor = word(mujoco.mjtSensor, model.sensor_type[index]).upper()
            kind = word(mujoco.mjtObj, model.sensor_objtype[index])
            ref_kind = word(mujoco.mjtObj, model.sensor_reftype[index])
            objid, refid = int(model.sensor_objid[index]), int(model.sensor_refid[index])
            if lack := self._what_lacks(index, sensor, kind, ref_kind):
                raise refusal([f"{lack} ({label(model.sensor(index))})"])
            where = {"stage": model.sensor_needstage[index], "in_sensordata": True}
            where |= {"output": output, "offset": start}
            if sensor == "CONTACT":
                self._add(sensor, where | self._contact_record(index))
                continue
            if word(mujoco.mjtDataType, model.sensor_datatype[index]) in ("real", "positive"):
                where["cutoff"] = model.sensor_cutoff[index]
            if refid >= 0:
                where["refid"] = self._site(ref_kind, refid)
            self._add(sensor, where, kind, objid)

    def _what_lacks(self, index: int, sensor: str, kind: str, ref_kind: str) -> str:
        model, name = self._model, sensor.lower()
        if sensor not in (*_OF_SITES, *_OTHER_SENSORS):
            return f"a {name} sensor"
        if "camera" in (kind, ref_kind):
            return f"a {name} sensor of a camera's frame"
        objid = model.sensor_objid[index]
        if sensor == "ACTUATORPOS" and has_several_axes(model, objid):
            return "an actuatorpos sensor on a ball or free joint"
        if sensor in ("TOUCH", "CONTACT") and kind == "site":
            shape = word(mujoco.mjtGeom, model.site_type[objid])
            if shape not in ("sphere", "capsule", "ellipsoid", "cylinder", "box"):
                return f"a {name} sensor in a {shape} site"
        return ""

    def _contact_record(self, index: int) -> Record:
        model = self._model
        kind, objid = word(mujoco.mjtObj, model.sensor_objtype[index]), model.sensor_objid[index]
        ref_kind = word(mujoco.mjtObj, model.sensor_reftype[index])
        sides = [self._side(kind, objid), self._side(ref_kind, model.sensor_refid[index])]
        if self._sees_static_contacts(sides):
            name = label(model.sensor(index))
            raise refusal([f"a contact sensor between geoms that no joint moves ({name})"])
        data, reduce, slot_count = model.sensor_intprm[index, :3]
        return {
            "objid": self._site(kind, objid) if kind == "site" else -1,
            "refid": max(map(self._only_link, sides)),
            "sides": sides,
            "intprm": data,
            "reduce": reduce,
            "slot_count": slot_count,
        }

    def _side(self, kind: str, index: int) -> Record:
        if kind in ("geom", "body"):
            return {"has_geoms": kind == "geom", "first": index, "end": index + 1}
        top = index if kind == "xbody" else 0
        return {"has_geoms": False, "first": top, "end": self._tree.subtree_ends[top]}

    def _only_link(self, side: Record) -> int:
        """0 if it has several."""
        bodies = np.arange(side["first"], side["end"])
        links = self._tree.link_of_body[
            self._model.geom_bodyid[bodies] if side["has_geoms"] else bodies
        ]
        return int(links[0]) if (links == links[0]).all() else 0

    def _sees_static_contacts(self, sides: list[Record]) -> bool:
        """MuJoCo lists those of a mocap body and of listed pairs, though they have no force."""
        model, geoms = self._model, []
        for side in sides:
            ids = np.arange(model.ngeom) if side["has_geoms"] else model.geom_bodyid
            is_static = self._tree.link_of_body[model.geom_bodyid] == 0
            geoms.append(is_static & (side["first"] <= ids) & (ids < side["end"]))
        carriers = self._tree.carrier_of_body[model.geom_bodyid]
        for one, other in (geoms, geoms[::-1]):
            if (one[model.pair_geom1] & other[model.pair_geom2]).any():
                return True
            for geom in np.flatnonzero(one & (carriers > 0)):
                shared = model.geom_contype[geom] & model.geom_conaffinity
                shared |= model.geom_conaffinity[geom] & model.geom_contype
                if shared[other & (carriers != carriers[geom])].any():
                    return True
        return False

    def _add(self, sensor: str, where: Record, kind: str = "", index: int = 0) -> None:
        model, record = self._model, {"objid": index, "refid": -1} | where
        self.reads_contacts |= sensor in _OF_CONTACTS
        if sensor in _OF_SITES:
            record["objid"] = self._site(kind, index)
        if sensor in _AXES:
            record["intprm"], sensor = _AXES.index(sensor), "FRAMEAXIS"
        elif sensor in _OF_LIMITS:
            record |= self._limit_record(kind, index)
            sensor = sensor.removeprefix(kind.upper())
        elif kind == "tendon":
            first = model.tendon_adr[index]
            record |= {"objid": first, "refid": first + model.tendon_num[index]}
        elif kind == "joint":
            starts = model.jnt_qposadr if sensor in ("JOINTPOS", "BALLQUAT") else model.jnt_dofadr
            record["objid"] = self._tree.place(starts[index])
        self.records.append(record | {"type": getattr(lib, f"ES_LANES_{sensor}")})

    def _limit_record(self, kind: str, index: int) -> Record:
        if kind == "tendon":
            return {"intprm": lib.ES_LANES_TENDON_LIMIT}
        if word(mujoco.mjtJoint, self._model.jnt_type[index]) == "ball":
            return {"intprm": lib.ES_LANES_BALL_LIMIT}
        joints = [link.joint for link in self._tree.links]
        return {"objid": joints.index(index) if index in joints else 0}

    def _site(self, kind: str, index: int) -> int:
        body = index if kind.endswith("body") else getattr(self._model, f"{kind}_bodyid")[index]
        site = {"objtype": getattr(lib, f"ES_LANES_{kind.upper()}"), "id": index, "body": body}
        site["link"] = self._tree.carrier_of_body[body]
        site["shape"] = self._model.site_type[index] if kind == "site" else 0
        if site not in self.sites:
            self.sites.append(site)
        return self.sites.index(site)

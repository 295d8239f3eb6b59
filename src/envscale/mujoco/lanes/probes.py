"""Fields of mjData, and sensors, as the probes that csrc/lanes/probes.h reads."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import mujoco

from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.mujoco.lanes.features import label, refusal, word
from envscale.mujoco.lanes.skeleton import Fields, Skeleton

Wanted = Collection[int] | None  # indices in the flattened field; None for all of it

_POSITIONS, _VELOCITIES, _FORCES = (
    lib.ES_LANES_STAGE_POS,
    lib.ES_LANES_STAGE_VEL,
    lib.ES_LANES_STAGE_ACC,
)
# Each field's reading, stage, values in a row, and the kind of thing that has a row.
FIELDS = {
    "xpos": ("FRAMEPOS", _POSITIONS, 3, "xbody"),
    "xquat": ("FRAMEQUAT", _POSITIONS, 4, "xbody"),
    "xmat": ("XMAT", _POSITIONS, 9, "xbody"),
    "xipos": ("FRAMEPOS", _POSITIONS, 3, "body"),
    "ximat": ("XMAT", _POSITIONS, 9, "body"),
    "geom_xpos": ("FRAMEPOS", _POSITIONS, 3, "geom"),
    "geom_xmat": ("XMAT", _POSITIONS, 9, "geom"),
    "site_xpos": ("FRAMEPOS", _POSITIONS, 3, "site"),
    "site_xmat": ("XMAT", _POSITIONS, 9, "site"),
    "subtree_com": ("SUBTREECOM", _POSITIONS, 3, "body"),
    "cinert": ("CINERT", _POSITIONS, 10, "body"),
    "ten_length": ("TENDONPOS", _POSITIONS, 1, "tendon"),
    "cvel": ("CVEL", _VELOCITIES, 6, "body"),
    "subtree_linvel": ("SUBTREELINVEL", _VELOCITIES, 3, "body"),
    "ten_velocity": ("TENDONVEL", _VELOCITIES, 1, "tendon"),
    "actuator_force": ("ACTUATORFRC", _FORCES, 1, "actuator"),
    "qacc": ("QACC", _FORCES, 0, ""),
    "qfrc_actuator": ("QFRC_ACTUATOR", _FORCES, 0, ""),
    "qfrc_constraint": ("QFRC_CONSTRAINT", _FORCES, 0, ""),
    "cfrc_ext": ("CFRC_EXT", _FORCES, 0, ""),
}
_AXES = ("FRAMEXAXIS", "FRAMEYAXIS", "FRAMEZAXIS")
_MAY_BE_RELATIVE = ("FRAMEPOS", "FRAMEQUAT", *_AXES)
_ON_A_SITES_BODY = ("FORCE", "TORQUE", "TOUCH")
_OF_MARKS = (
    *(*_MAY_BE_RELATIVE, *_ON_A_SITES_BODY, "XMAT", "FRAMELINVEL", "FRAMEANGVEL"),
    *("VELOCIMETER", "GYRO", "ACCELEROMETER"),
)
_OTHER_SENSORS = (
    *("SUBTREECOM", "SUBTREELINVEL", "TENDONPOS", "TENDONVEL", "JOINTPOS", "JOINTVEL"),
    *("ACTUATORFRC", "CONTACT"),
)
_OF_CONTACTS = (*_ON_A_SITES_BODY, "CONTACT", "CFRC_EXT")


class Mark(NamedTuple):
    """A frame that is fixed to a body. The kind `body` is its inertial one, as in a sensor."""

    kind: str
    row: int
    body: int


class Probes:
    def __init__(
        self, model: mujoco.MjModel, skeleton: Skeleton, outputs: Mapping[str, Wanted]
    ) -> None:
        """The outputs are numbered in the order given."""
        self._model, self._skeleton = model, skeleton
        self.marks: list[Mark] = []
        self.records: list[Fields] = []
        self.reads_contacts = False
        for output, (name, wanted) in enumerate(outputs.items()):
            if name == "sensordata":
                self._add_sensors(output, wanted)
            elif name in FIELDS:
                self._add_field(output, name, wanted)
            elif wanted != ():
                raise UnsupportedError(
                    f"lanes does not compute {name}; it has sensordata, {', '.join(FIELDS)}",
                    engines=["native"],
                )

    def _add_field(self, output: int, name: str, wanted: Wanted) -> None:
        reading, stage, size, kind = FIELDS[name]
        where = {"stage": stage, "output": output}
        if not size:
            self._add(reading, where)
            return
        counts = {"xbody": self._model.nbody, "actuator": self._model.nu}
        count = counts[kind] if kind in counts else getattr(self._model, f"n{kind}")
        for row in range(count) if wanted is None else sorted({at // size for at in wanted}):
            self._add(reading, where | {"offset": row * size}, kind, row)

    def _add_sensors(self, output: int, wanted: Wanted) -> None:
        model = self._model
        for index in range(model.nsensor):
            start, size = int(model.sensor_adr[index]), int(model.sensor_dim[index])
            if wanted is not None and not any(start + at in wanted for at in range(size)):
                continue
            reading = word(mujoco.mjtSensor, model.sensor_type[index]).upper()
            kind = word(mujoco.mjtObj, model.sensor_objtype[index])
            other_kind = word(mujoco.mjtObj, model.sensor_reftype[index])
            subject, other = int(model.sensor_objid[index]), int(model.sensor_refid[index])
            if lack := self._what_lacks(index, reading, kind, other_kind):
                raise refusal([f"{lack} ({label(model.sensor(index))})"])
            where = {"stage": model.sensor_needstage[index], "in_sensordata": True}
            where |= {"output": output, "offset": start}
            if other >= 0:
                where["refid"] = other if reading == "CONTACT" else self._mark(other_kind, other)
            self._add(reading, where, kind, subject)

    def _what_lacks(self, index: int, reading: str, kind: str, other_kind: str) -> str:
        model, name = self._model, reading.lower()
        if reading not in (*_OF_MARKS, *_OTHER_SENSORS) or "camera" in (kind, other_kind):
            return f"a {name} sensor on a {kind}"
        if model.sensor_cutoff[index]:
            return "a sensor's cutoff"
        if reading == "CONTACT":
            only_counts = model.sensor_dim[index] == 1 and model.sensor_intprm[index, 0] == 1
            has_gaps = model.geom_gap.any() or model.pair_gap.any()
            is_plain = only_counts and kind == other_kind == "geom" and not has_gaps
            return "" if is_plain else 'a contact sensor other than data="found" of two geoms'
        if model.sensor_refid[index] >= 0 and reading not in _MAY_BE_RELATIVE:
            return f"a relative {name} sensor"
        if reading == "TOUCH" and self._site_shape(model.sensor_objid[index]) not in (
            "sphere",
            "box",
        ):
            return "a touch sensor whose site is not a sphere or a box"
        return ""

    def _site_shape(self, site: int) -> str:
        return word(mujoco.mjtGeom, self._model.site_type[site])

    def _add(self, reading: str, where: Fields, kind: str = "", index: int = 0) -> None:
        model, probe = self._model, {"objid": index, "refid": -1} | where
        self.reads_contacts |= reading in _OF_CONTACTS
        if reading in _OF_MARKS:
            probe["objid"] = self._mark(kind, index)
        if reading in _ON_A_SITES_BODY:
            probe |= {"refid": model.site_bodyid[index], "intprm": self._site_shape(index) == "box"}
        elif reading in _AXES:
            probe["intprm"], reading = _AXES.index(reading), "FRAMEAXIS"
        elif kind == "tendon":
            first = model.tendon_adr[index]
            probe |= {"objid": first, "refid": first + model.tendon_num[index]}
        elif kind == "joint":
            starts = model.jnt_qposadr if reading == "JOINTPOS" else model.jnt_dofadr
            probe["objid"] = self._skeleton.place(starts[index])
        self.records.append(probe | {"type": getattr(lib, f"ES_LANES_{reading}")})

    def _mark(self, kind: str, index: int) -> int:
        body = index if kind.endswith("body") else getattr(self._model, f"{kind}_bodyid")[index]
        if (mark := Mark(kind, index, int(body))) not in self.marks:
            self.marks.append(mark)
        return self.marks.index(mark)

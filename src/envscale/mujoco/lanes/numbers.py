"""A model's numbers for many envs at once, as the records of csrc/lanes/numbers.h."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco.lanes.contacts import Contact, shape_of
from envscale.mujoco.lanes.features import is_disabled, refusal, word
from envscale.mujoco.lanes.parts import Parts
from envscale.mujoco.lanes.rotations import Array, apply, axes_of, compose
from envscale.mujoco.lanes.skeleton import ROUNDING

Records = NDArray[np.void]  # the first axis is the envs'

# The fields of mjModel that may differ between envs. mj_setConst derives the last two.
VARIABLE = (
    *("body_mass", "body_inertia", "body_ipos", "body_iquat", "qpos0", "qpos_spring"),
    *("jnt_stiffness", "jnt_range", "jnt_actfrcrange"),
    *("dof_armature", "dof_damping", "dof_frictionloss"),
    *("geom_size", "geom_pos", "geom_friction", "pair_friction", "site_pos", "site_size"),
    *("actuator_gear", "actuator_gainprm", "actuator_biasprm"),
    *("actuator_ctrlrange", "actuator_forcerange", "wrap_prm", "opt.gravity", "opt.wind"),
    *("body_invweight0", "dof_invweight0"),
)

# So that rounding in a quick test never lets a neighbour decide whether a lane has a contact.
_SPARE = 1e-6
_UNLIMITED = [-np.inf, np.inf]
_IMPEDANCE_RANGE = (mujoco.mjMINIMP, mujoco.mjMAXIMP)
_PYRAMID_EDGES = 4


def _record(**members: Any) -> np.dtype[np.void]:
    """A member is given by its shape, or is a record itself."""
    return np.dtype(
        [(name, m) if isinstance(m, np.dtype) else (name, "f8", m) for name, m in members.items()]
    )


_SOFTNESS = _record(
    **dict.fromkeys(["margin", "stiffness", "damping", "least_impedance", "impedance_span"], ()),
    **dict.fromkeys(
        ["inverse_width", "midpoint", "power", "lower_scale", "upper_scale", "mass"], ()
    ),
)
_LINK = _record(
    **{"reference": (), "offset": (3,), "x_axis": (3,), "z_axis": (3,), "mass": (), "center": (3,)},
    **{"moment": (), "excess": (2,), "excess_axes": (2, 3), "spring": (), "spring_rest": ()},
    **{"reach": (), "range": (2,), "limit": _SOFTNESS, "orientation": (4,)},
)
_DOF = _record(armature=(), damping=(), force_range=(2,), loss=(), weight=(), friction_damping=())
_BALL = _record(center=(3,), radius=(), softness=_SOFTNESS, friction=(), axis=(3,), middle=(3,))
_SHAPE = _record(center=(3,), half=(3,), radius=(), inverse_square=())
_PAIR = _record(reach=(), friction=(), softness=_SOFTNESS)
_MOTOR = _record(control_range=(2,), gain=(), bias=(3,), force_range=(2,), gear=())
_BODY = _record(mass=(), center=(3,), axes=(3, 3), moments=(3,), viscous=(2,), drag=(2, 3))
_MARK = _record(position=(3,), axes=(3, 3), orientation=(4,), size=(3,))


def derive(parts: Parts, own: Mapping[str, Array]) -> Records:
    """A record for each env. `own` has the fields in which they differ, with a row for each."""
    return _Derivation(parts, own).numbers


def flat(numbers: Records) -> Array:
    return numbers.view(np.float64).reshape(len(numbers), -1)


class _Derivation:
    def __init__(self, parts: Parts, own: Mapping[str, Array]) -> None:
        self._parts, self._own = parts, own
        self._model, self._skeleton = model, skeleton = parts.model, parts.skeleton
        layout = [
            ("world", "f8", (2, 3)),
            ("links", _LINK, (len(skeleton.links),)),
            ("dofs", _DOF, (model.nv,)),
            ("balls", _BALL, (len(parts.balls),)),
            ("shapes", _SHAPE, (len(parts.shapes),)),
            ("pairs", _PAIR, (len(parts.pairs),)),
            ("coefficients", "f8", (len(parts.term_joints),)),
            ("motors", _MOTOR, (len(parts.motors),)),
            ("bodies", _BODY, (model.nbody,)),
            ("marks", _MARK, (len(parts.probes.marks),)),
        ]
        self.numbers = numbers = np.zeros(max(map(len, own.values()), default=1), layout)
        numbers["world"][:, 0] = self["opt.gravity"] * (not is_disabled(model, "GRAVITY"))
        numbers["world"][:, 1] = self["opt.wind"]
        numbers["coefficients"] = 1
        numbers["coefficients"][:, : model.nwrap] = self["wrap_prm"]
        self._fill_bodies(numbers["bodies"])
        self._fill_dofs(numbers["dofs"])
        self._fill_motors(numbers["motors"])
        self._fill_balls(numbers["balls"])
        self._fill_pairs(numbers["shapes"], numbers["pairs"])
        self._fill_marks(numbers["marks"])
        for index in range(1, len(skeleton.links)):
            self._fill_joint(numbers["links"][:, index], index)
            self._fill_inertia(numbers["links"][:, index], index)

    def __getitem__(self, name: str) -> Array:
        """With a row for each env, or one for all."""
        if name in self._own:
            return self._own[name]
        return np.asarray(operator.attrgetter(name)(self._model))[None]

    def _frames(self, prefix: str, rows: Any, bodies: Any) -> tuple[Array, Array]:
        """The positions and orientations, in their links' frames, of things fixed to bodies."""
        skeleton = self._skeleton
        position = apply(skeleton.body_matrices[bodies], self[f"{prefix}pos"][:, rows])
        orientation = compose(skeleton.body_orientations[bodies], self[f"{prefix}quat"][:, rows])
        return skeleton.body_positions[bodies] + position, orientation

    def _fill_bodies(self, bodies: Records) -> None:
        bodies["center"], orientation = self._frames("body_i", slice(None), slice(None))
        bodies["axes"] = axes_of(orientation)
        bodies["mass"], bodies["moments"] = self["body_mass"], self["body_inertia"]
        mass, moments = bodies["mass"][..., None], bodies["moments"]
        has_mass = mass >= mujoco.mjMINVAL
        others = np.maximum(moments.sum(-1, keepdims=True) - 2 * moments, mujoco.mjMINVAL)
        box = has_mass * np.sqrt(6 * others / np.where(has_mass, mass, 1))
        diameter, option = box.mean(-1), self._model.opt
        bodies["viscous"] = np.pi * option.viscosity * np.stack([3 * diameter, diameter**3], -1)
        second, third = np.roll(box, 1, -1), np.roll(box, 2, -1)
        drags = [second * third / 2, box * (second**4 + third**4) / 64]
        bodies["drag"] = option.density * np.stack(drags, -2)

    def _fill_joint(self, record: Records, index: int) -> None:
        model, skeleton = self._model, self._skeleton
        link = skeleton.links[index]
        parent, joint, qpos = skeleton.links[link.parent], link.joint, model.jnt_qposadr[link.joint]
        record["offset"], record["reference"] = parent.point(link.origin), self["qpos0"][:, qpos]
        record["x_axis"], _, record["z_axis"] = parent.direction(link.axes).T
        record["orientation"] = parent.turned(link.orientation)
        balls = self.numbers["balls"][:, [ball.link == index for ball in self._parts.balls]]
        lengths = np.sqrt((balls["center"] ** 2).sum(-1))
        reaches = lengths + balls["radius"] + balls["softness"]["margin"] + _SPARE
        record["reach"] = reaches.max(-1, initial=-np.inf)
        if link.kind != lib.ES_LANES_FREE:
            record["spring"] = self["jnt_stiffness"][:, joint]
            record["spring_rest"] = self["qpos_spring"][:, qpos]
            record["range"] = self["jnt_range"][:, joint]
            if model.jnt_limited[joint]:
                soft = model.jnt_margin[joint], model.jnt_solref[joint], model.jnt_solimp[joint]
                inverse_mass = self["dof_invweight0"][:, model.jnt_dofadr[joint]]
                self._fill_softness(record["limit"], *soft, inverse_mass)
            return
        joints, dofs = (3, 3) if skeleton.is_planar else (1, 6)
        springs = self["jnt_stiffness"][:, joint:][:, :joints]
        if springs.any() or self["dof_frictionloss"][:, model.jnt_dofadr[joint] :][:, :dofs].any():
            raise refusal(["a spring or friction loss on a root that is free in the model"])
        record["reference"] = 0
        if skeleton.is_planar:
            record["offset"][:, ::2] -= self["qpos0"][:, [skeleton.place(0), skeleton.place(1)]]
            record["reference"] = self["qpos0"][:, 2]

    def _fill_inertia(self, record: Records, index: int) -> None:
        members = np.flatnonzero(self._skeleton.link_of_body == index)
        bodies = [self.numbers["bodies"][:, body] for body in members]
        if not bodies:
            return
        mass = record["mass"] = sum(body["mass"] for body in bodies)
        moment = sum(body["mass"][:, None] * body["center"] for body in bodies)
        record["center"] = moment / np.where(mass, mass, 1)[..., None]
        inertia = np.zeros((len(record), 3, 3))
        for body in bodies:
            axes, arm = body["axes"], body["center"] - record["center"]
            inertia += (body["moments"][..., None, None] * _outer(axes)).sum(1)
            square = (arm * arm).sum(-1)[:, None, None] * np.eye(3)
            inertia += body["mass"][:, None, None] * (square - _outer(arm))
        if self._skeleton.is_planar:
            record["moment"] = inertia[:, 1, 1]
            return
        # Around the middle moment, a capsule has one excess and a sphere has none.
        moments, axes = np.linalg.eigh(inertia)
        excess = moments[:, ::2] - moments[:, 1:2]
        excess *= np.abs(excess) > ROUNDING * moments[:, 1:2]
        axes = np.swapaxes(axes, 1, 2)[:, ::2] * (excess != 0)[..., None]
        lacks_first = excess[:, :1] == 0
        record["moment"] = moments[:, 1]
        record["excess"] = np.where(lacks_first, excess[:, ::-1], excess)
        record["excess_axes"] = np.where(lacks_first[..., None], axes[:, ::-1], axes)

    def _fill_dofs(self, dofs: Records) -> None:
        model = self._model
        order = [self._skeleton.place(dof) for dof in range(model.nv)]
        joints = model.dof_jntid[order]
        dofs["armature"], dofs["damping"] = (
            self[f"dof_{n}"][:, order] for n in ("armature", "damping")
        )
        is_limited = model.jnt_actfrclimited[joints, None]
        dofs["force_range"] = np.where(is_limited, self["jnt_actfrcrange"][:, joints], _UNLIMITED)
        if self["dof_frictionloss"].any() and not is_disabled(model, "FRICTIONLOSS", "CONSTRAINT"):
            soft = np.zeros(dofs.shape, _SOFTNESS)
            solver = model.dof_solref[order], model.dof_solimp[order]
            self._fill_softness(soft, 0, *solver, self["dof_invweight0"][:, order])
            impedance, dofs["loss"] = soft["least_impedance"], self["dof_frictionloss"][:, order]
            dofs["weight"] = (dofs["loss"] > 0) * soft["mass"] * impedance / (1 - impedance)
            dofs["friction_damping"] = (dofs["loss"] > 0) * soft["damping"]

    def _fill_motors(self, motors: Records) -> None:
        model, tendons = self._model, self._parts.springy_tendons
        actuators, springs = motors[:, : model.nu], motors[:, model.nu :]
        clamps = model.actuator_ctrllimited[:, None] & (not is_disabled(model, "CLAMPCTRL"))
        actuators["control_range"] = np.where(clamps, self["actuator_ctrlrange"], _UNLIMITED)
        is_limited = model.actuator_forcelimited[:, None]
        actuators["force_range"] = np.where(is_limited, self["actuator_forcerange"], _UNLIMITED)
        actuators["gain"], actuators["gear"] = (
            self[f"actuator_{n}"][..., 0] for n in ("gainprm", "gear")
        )
        is_biased = [word(mujoco.mjtBias, kind) == "affine" for kind in model.actuator_biastype]
        actuators["bias"] = self["actuator_biasprm"][..., :3] * np.reshape(is_biased, (-1, 1))
        stiffness, rest = model.tendon_stiffness[tendons], model.tendon_lengthspring[tendons, 0]
        springs["bias"] = np.stack(
            [stiffness * rest, -stiffness, -model.tendon_damping[tendons]], -1
        )
        springs["force_range"], springs["gear"] = _UNLIMITED, 1

    def _bound(self, geom: int) -> tuple[Array, Array, Array, Array]:
        """The center, half axis and radius of a capsule that holds the geom; and its axes."""
        shape, size = shape_of(self._model, geom), self["geom_size"][:, geom]
        center, orientation = self._frames("geom_", geom, self._model.geom_bodyid[geom])
        axes = axes_of(orientation)
        if shape in ("sphere", "capsule", "cylinder"):
            return center, axes[:, 2] * size[:, 1:2] * (shape != "sphere"), size[:, 0], axes
        usual = self._model.geom_size[geom]
        if shape == "mesh":
            offset, usual = self._model.geom_aabb[geom].reshape(2, 3)
            center, size = center + apply(np.swapaxes(axes, 1, 2), offset), usual[None]
        longest = int(usual.argmax())
        radius = np.hypot(*np.delete(size, longest, 1).T)
        return center, axes[:, longest] * size[:, longest, None], radius, axes

    def _fill_balls(self, balls: Records) -> None:
        self._fill_contacts(balls, [ball.contact for ball in self._parts.balls], _PYRAMID_EDGES)
        bound = functools.cache(self._bound)
        for index, (contact, _, place) in enumerate(self._parts.balls):
            ball, geom = balls[:, index], contact.geoms[1]
            center, half, radius, axes = bound(geom)
            if contact.kind == lib.ES_LANES_CORNER:
                arm = apply(np.swapaxes(axes, 1, 2), self["geom_size"][:, geom] * place)
                ball["center"], ball["middle"] = center + arm, center
            else:
                ball["center"] = center + place[0] * half
                ball["radius"] = radius + _SPARE * (contact.kind == lib.ES_LANES_BOUND_ONLY)
                ball["axis"] = axes[:, 2] * abs(place[0])

    def _fill_pairs(self, shapes: Records, pairs: Records) -> None:
        for index, geom in enumerate(self._parts.shapes):
            shape = shapes[:, index]
            shape["center"], shape["half"], shape["radius"], _ = self._bound(geom)
        square = (shapes["half"] ** 2).sum(-1)
        shapes["inverse_square"] = 1 / np.where(square, square, np.inf)
        self._fill_contacts(pairs, self._parts.pairs, 1)
        geoms = np.reshape([pair.geoms for pair in self._parts.pairs], (-1, 2))
        radii = shapes["radius"][:, np.searchsorted(self._parts.shapes, geoms)]
        pairs["reach"] = radii.sum(-1) + pairs["softness"]["margin"] + _SPARE

    def _fill_contacts(self, records: Records, contacts: Sequence[Contact], rows: int) -> None:
        """A contact without friction has that many `rows`, which share its work."""
        if not contacts:
            return
        model, geoms = self._model, np.array([contact.geoms for contact in contacts])
        priorities = model.geom_priority[geoms]
        counts = priorities == priorities.max(-1, keepdims=True)
        friction = (self["geom_friction"][:, geoms, 0] * counts).max(-1)
        if (listed := np.array([contact.listed for contact in contacts])).max() >= 0:
            own = self["pair_friction"][:, listed]
            is_felt = [
                c.listed >= 0 and c.has_friction and c.kind != lib.ES_LANES_BOUND_ONLY
                for c in contacts
            ]
            if (own[:, is_felt, 0] != own[:, is_felt, 1]).any():
                raise refusal(["anisotropic friction (give pair_friction[:2] one value)"])
            friction = np.where(listed >= 0, own[..., 0], friction)
        has_friction = np.array([contact.has_friction for contact in contacts])
        records["friction"] = friction = np.maximum(friction, mujoco.mjMINMU) * has_friction
        pyramid = (1 + friction**2) * 2 * friction**2 / model.opt.impratio
        inverse_mass = self["body_invweight0"][:, model.geom_bodyid[geoms], 0].sum(-1)
        soft = (np.array([getattr(c, n) for c in contacts]) for n in ("margin", "solref", "solimp"))
        margin, solref, solimp = soft
        scaled = inverse_mass * np.where(has_friction, pyramid, rows)
        self._fill_softness(records["softness"], margin, solref, solimp, scaled)

    def _fill_marks(self, marks: Records) -> None:
        skeleton = self._skeleton
        for index, (kind, row, body) in enumerate(self._parts.probes.marks):
            mark = marks[:, index]
            frame = skeleton.body_positions[body], skeleton.body_orientations[body]
            if kind != "xbody":
                frame = self._frames("body_i" if kind == "body" else f"{kind}_", row, body)
            mark["position"], mark["orientation"], mark["axes"] = *frame, axes_of(frame[1])
            mark["size"] = self["site_size"][:, row] if kind == "site" else 0

    def _fill_softness(
        self, soft: Records, margin: Any, solref: Array, solimp: Array, inverse_mass: Array
    ) -> None:
        least, most, midpoint = (np.clip(solimp[..., i], *_IMPEDANCE_RANGE) for i in (0, 1, 3))
        width, power = solimp[..., 2], np.maximum(1.0, solimp[..., 4])
        soft["stiffness"], soft["damping"] = self._spring(solref, most)
        is_flat = width <= mujoco.mjMINVAL
        soft["least_impedance"] = np.where(is_flat, (least + most) / 2, least)
        soft["impedance_span"] = np.where(is_flat, 0, most - least)
        soft["inverse_width"] = 1 / np.where(is_flat, 1, width)
        soft["margin"], soft["midpoint"], soft["power"] = margin, midpoint, power
        soft["lower_scale"] = midpoint ** (1 - power)
        soft["upper_scale"] = (1 - midpoint) ** (1 - power)
        soft["mass"] = 1 / np.maximum(inverse_mass, mujoco.mjMINVAL)

    def _spring(self, solref: Array, impedance: Array) -> tuple[Array, Array]:
        """The stiffness and damping of the reference acceleration."""
        first, second = solref[..., 0], solref[..., 1]
        is_direct = first <= 0
        if (is_direct != (second <= 0)).any():
            raise refusal(["a solref of mixed signs"])
        time = np.where(is_direct, 1, first)
        if not is_disabled(self._model, "REFSAFE"):
            time = np.maximum(time, 2 * self._model.opt.timestep)
        stiffness = np.where(is_direct, -first, (time * np.where(is_direct, 1, second)) ** -2.0)
        return stiffness / impedance**2, np.where(is_direct, -second, 2 / time) / impedance


def _outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]

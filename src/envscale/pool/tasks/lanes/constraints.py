"""The parameters of joint limits and floor contacts, as `es_lanes_softness`."""

import copy
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale.pool.tasks.lanes.features import is_disabled, label, refusal

Fields = dict[str, Any]  # of a C struct

_IMPEDANCE_RANGE = (mujoco.mjMINIMP, mujoco.mjMAXIMP)
_PYRAMID_EDGES = 4


@dataclass(frozen=True)
class FloorContact:
    """What happens whenever one geom touches the floor."""

    geom: int
    floor: int
    friction: float
    softness: Fields


def limit_softness(model: mujoco.MjModel, joint: int) -> Fields:
    inverse_mass = model.dof_invweight0[model.jnt_dofadr[joint]]
    solref, solimp = model.jnt_solref[joint], model.jnt_solimp[joint]
    return _softness(model, model.jnt_margin[joint], solref, solimp, inverse_mass)


def floor_contacts(model: mujoco.MjModel) -> list[FloorContact]:
    """Bury the robot and ask MuJoCo, whose releases mix two geoms' parameters differently."""
    buried = copy.copy(model)
    data = mujoco.MjData(buried)
    mujoco.mj_kinematics(buried, data)
    top = (data.geom_xpos[:, 2] + model.geom_rbound).max(initial=0)
    data.geom_xpos[model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE), 2] = top + 1
    buried.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    mujoco.mj_collision(buried, data)
    if any(warning.number for warning in data.warning):
        raise refusal(["too little memory for all its contacts at once"])
    by_geom = {int(contact.geom[1]): contact for contact in data.contact}
    return [_floor_contact(model, by_geom[geom]) for geom in sorted(by_geom)]


def _floor_contact(model: mujoco.MjModel, contact: Any) -> FloorContact:
    floor, geom = map(int, contact.geom)
    friction = float(contact.friction[0])
    inverse_mass = model.body_invweight0[model.geom_bodyid[geom], 0]
    if contact.dim == 1:  # a pyramid of no width, whose edges share the work
        friction, inverse_mass = 0.0, inverse_mass * _PYRAMID_EDGES
    elif contact.dim != 3:
        raise refusal([f"torsional or rolling friction (geom {label(model.geom(geom))})"])
    elif contact.friction[1] != friction:
        raise refusal([f"anisotropic friction (geom {label(model.geom(geom))})"])
    else:
        inverse_mass *= (1 + friction**2) * 2 * friction**2 / model.opt.impratio
    softness = _softness(model, contact.includemargin, contact.solref, contact.solimp, inverse_mass)
    return FloorContact(geom, floor, friction, softness)


def _softness(
    model: mujoco.MjModel,
    margin: float,
    solref: NDArray[np.float64],
    solimp: NDArray[np.float64],
    inverse_mass: float,
) -> Fields:
    least, most, midpoint = np.clip(solimp[[0, 1, 3]], *_IMPEDANCE_RANGE)
    width, power = solimp[2], max(1.0, solimp[4])
    stiffness, damping = _spring(model, solref, most)
    if width <= mujoco.mjMINVAL:
        least = most = (least + most) / 2
        width = 1.0
    return {
        "margin": margin,
        "stiffness": stiffness,
        "damping": damping,
        "least_impedance": least,
        "impedance_span": most - least,
        "inverse_width": 1 / width,
        "midpoint": midpoint,
        "power": power,
        "lower_scale": midpoint ** (1 - power),
        "upper_scale": (1 - midpoint) ** (1 - power),
        "mass": 1 / max(inverse_mass, mujoco.mjMINVAL),
    }


def _spring(
    model: mujoco.MjModel, solref: NDArray[np.float64], impedance: float
) -> tuple[float, float]:
    """The stiffness and damping of the reference acceleration."""
    if (solref <= 0).all():
        return -solref[0] / impedance**2, -solref[1] / impedance
    if (solref <= 0).any():
        raise refusal([f"a solref of mixed signs ({solref[0]:g} {solref[1]:g})"])
    time_constant, damping_ratio = solref
    if not is_disabled(model, "REFSAFE"):
        time_constant = max(time_constant, 2 * model.opt.timestep)
    return (impedance * time_constant * damping_ratio) ** -2, 2 / (impedance * time_constant)

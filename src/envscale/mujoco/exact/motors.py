"""Plain motors, whose forces the engine can compute once per step in place of MuJoCo.

A motor's force depends on its control alone, but MuJoCo computes it in every evaluation of the
dynamics: twenty times in one step of Ant.
"""

import copy
from typing import Any

import mujoco
import numpy as np

from envscale.mujoco import library

_NO_ACTUATION = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
_NO_CLAMPING = int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
_ONE_DOF_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_PLAIN_VALUES = {  # no release has them all
    "actuator_trntype": int(mujoco.mjtTrn.mjTRN_JOINT),
    "actuator_dyntype": int(mujoco.mjtDyn.mjDYN_NONE),
    "actuator_gaintype": int(mujoco.mjtGain.mjGAIN_FIXED),
    "actuator_biastype": int(mujoco.mjtBias.mjBIAS_NONE),
    "actuator_ctrllimited": True,  # so that MuJoCo would have no huge control to warn of
    "actuator_forcelimited": False,
    "actuator_armature": 0,
    "actuator_damping": 0,
    "actuator_dampingpoly": 0,
    "jnt_actfrclimited": False,
    "jnt_actgravcomp": False,
}
_TRIALS = 8

Motor = dict[str, Any]  # an es_mujoco_motor


def plain_motors(model: mujoco.MjModel) -> list[Motor]:
    """One for each actuator, to be applied with MuJoCo's actuation off; or none."""
    motors = _candidates(model)
    with library.silenced_warnings():
        return motors if motors and _accelerates_alike(model, motors) else []


def _candidates(model: mujoco.MjModel) -> list[Motor]:
    joints = model.actuator_trnid[:, 0]
    is_plain = (
        not model.opt.disableflags & (_NO_ACTUATION | _NO_CLAMPING)
        and not model.opt.disableactuator
        and all(np.all(getattr(model, key, plain) == plain) for key, plain in _PLAIN_VALUES.items())
        and len(set(joints)) == len(joints) == model.nu
        and np.isin(model.jnt_type[joints], _ONE_DOF_JOINTS).all()
    )
    if not is_plain:
        return []
    gears, gains = model.actuator_gear.shape[1], model.actuator_gainprm.shape[1]
    dofs = model.jnt_dofadr[joints].tolist()
    return [{"dof": dof, "gear": i * gears, "gain": i * gains} for i, dof in enumerate(dofs)]


def _accelerates_alike(model: mujoco.MjModel, motors: list[Motor]) -> bool:
    passive = copy.copy(model)
    passive.opt.disableflags |= _NO_ACTUATION
    rng = np.random.default_rng(0)
    theirs, ours = mujoco.MjData(model), mujoco.MjData(passive)
    for _ in range(_TRIALS):
        theirs.qvel = ours.qvel = rng.normal(size=model.nv)
        theirs.ctrl = rng.normal(size=model.nu) * np.abs(model.actuator_ctrlrange).max(axis=1)
        controls = np.clip(theirs.ctrl, *model.actuator_ctrlrange.T)
        forces = model.actuator_gear[:, 0] * (model.actuator_gainprm[:, 0] * controls)
        ours.qfrc_applied[[motor["dof"] for motor in motors]] = forces
        try:
            mujoco.mj_step(model, theirs)
            mujoco.mj_step(passive, ours)
        except mujoco.FatalError:
            return False
        if (theirs.qvel != ours.qvel).any() or (theirs.qfrc_actuator != ours.qfrc_applied).any():
            return False
    return True

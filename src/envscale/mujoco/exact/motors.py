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


def take_over(model: mujoco.MjModel) -> tuple[mujoco.MjModel, list[Motor]]:
    """A copy of `model` with actuation off, and its motors; or `model` itself and no motors."""
    motors = _plain_motors(model)
    if motors:
        passive = copy.copy(model)
        passive.opt.disableflags |= _NO_ACTUATION
        with library.silenced_warnings():
            if _accelerates_alike(model, passive, motors):
                return passive, motors
    return model, []


def _plain_motors(model: mujoco.MjModel) -> list[Motor]:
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
    columns = zip(model.jnt_dofadr[joints].tolist(), model.actuator_ctrlrange.tolist(), strict=True)
    return [
        {"dof": dof, "gear": i * gears, "gain": i * gains, "low": low, "high": high}
        for i, (dof, (low, high)) in enumerate(columns)
    ]


def _accelerates_alike(stock: mujoco.MjModel, passive: mujoco.MjModel, motors: list[Motor]) -> bool:
    rng = np.random.default_rng(0)
    theirs, ours = mujoco.MjData(stock), mujoco.MjData(passive)
    for _ in range(_TRIALS):
        theirs.qvel = ours.qvel = rng.normal(size=stock.nv)
        theirs.ctrl = rng.normal(size=stock.nu) * np.abs(stock.actuator_ctrlrange).max(axis=1)
        for motor, control in zip(motors, theirs.ctrl, strict=True):
            gear = stock.actuator_gear.flat[motor["gear"]]
            gain = stock.actuator_gainprm.flat[motor["gain"]]
            force = gain * np.clip(control, motor["low"], motor["high"])
            ours.qfrc_applied[motor["dof"]] = gear * force
        try:
            mujoco.mj_step(stock, theirs)
            mujoco.mj_step(passive, ours)
        except mujoco.FatalError:
            return False
        if (theirs.qvel != ours.qvel).any() or (theirs.qfrc_actuator != ours.qfrc_applied).any():
            return False
    return True

"""A last check before a model is used, for what the list of missing features does not foresee,
such as a later release of MuJoCo."""

import copy

import mujoco
import numpy as np

from envscale.pool.tasks.lanes.features import refusal
from envscale.pool.tasks.lanes.physics import Physics
from envscale.pool.tasks.lanes.skeleton import Array

_POSES = 24
_TOLERANCE = 1e-7


def require_agreement(model: mujoco.MjModel, physics: Physics, simd: int) -> None:
    """Take one step both ways from poses in the air, on the floor and beyond the joints' limits."""
    thorough = copy.copy(model)
    thorough.opt.tolerance = 1e-15
    data = mujoco.MjData(thorough)
    rng = np.random.default_rng(0)
    qpos = np.array([_pose(model, rng, spread) for spread in np.geomspace(0.02, 1, _POSES)])
    qvel, controls = rng.normal(size=(_POSES, model.nv)), rng.normal(size=(_POSES, model.nu))
    ours = physics.simulate(qpos, qvel, controls, 1, simd)
    for i in range(_POSES):
        mujoco.mj_resetData(thorough, data)
        data.qpos, data.qvel, data.ctrl = qpos[i], qvel[i], controls[i]
        mujoco.mj_step(thorough, data)
        mujoco.mj_rnePostConstraint(thorough, data)
        if ours.failures[i] or any(warning.number for warning in data.warning):
            continue  # an unstable model is the pool's to report, env by env
        theirs = {"qpos": data.qpos, "qvel": data.qvel}
        if physics.tracked_body is not None:
            theirs |= {"xpos": data.xpos[physics.tracked_body], "cfrc_ext": data.cfrc_ext}
        for name, expected in theirs.items():
            error = np.abs(getattr(ours, name)[i] - expected).max() / (1 + np.abs(expected).max())
            if not error < _TOLERANCE:
                difference = f"{name} differs by {error:.0e} from MuJoCo {mujoco.__version__}"
                raise refusal([f"a feature that it does not know (after one step, {difference})"])


def _pose(model: mujoco.MjModel, rng: np.random.Generator, spread: float) -> Array:
    qpos: Array = model.qpos0.copy()
    mujoco.mj_integratePos(model, qpos, rng.normal(size=model.nv), spread)
    return qpos

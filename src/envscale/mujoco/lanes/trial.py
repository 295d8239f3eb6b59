"""A last check before a model is used, for what the list of missing features does not foresee,
such as a later release of MuJoCo."""

import mujoco
import numpy as np

from envscale.errors import UnsupportedError
from envscale.mujoco.lanes.features import early_stop, refusal, word
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rotations import Array
from envscale.mujoco.lanes.rows import simulate

_POSES = 24
_STEPS = 3
_TOLERANCE = 1e-6
_STOPS_SHORT = 1e-3  # a sound solver at MuJoCo's usual tolerance stays far below this


def require_agreement(physics: Physics, simd: int, *, converge: bool) -> None:
    """Take a few steps both ways, from poses in the air, in the floor and past the joints' limits.

    Without `converge`, the model's own solver must reach the minimum too.
    """
    model, thorough = physics.model, converged(physics.model)
    if not converge and (reason := early_stop(model)):
        raise _unconverged(reason)
    data, rng = mujoco.MjData(thorough), np.random.default_rng(0)
    spreads = enumerate(np.geomspace(0.02, 1, _POSES))
    qpos = np.array([_pose(physics, data, rng, spread, i % 4 > 0) for i, spread in spreads])
    qvel, ctrl = rng.normal(size=(_POSES, model.nv)), rng.normal(size=(_POSES, model.nu))
    ours = simulate(physics, simd, _STEPS, qpos=qpos, qvel=qvel, ctrl=ctrl)
    for i in np.flatnonzero(ours.is_done):
        if not _has_stepped(thorough, data, qpos[i], qvel[i], ctrl[i]):
            continue  # an unstable model is reported later, env by env
        for name, wanted in {"qpos": None, "qvel": None, **physics.outputs}.items():
            if wanted == ():
                continue
            part = slice(None) if wanted is None else list(wanted)
            error = _error(ours.fields[name][i].ravel()[part], getattr(data, name).ravel()[part])
            if not error < _TOLERANCE:
                difference = f"{name} differs by {error:.0e} from MuJoCo {mujoco.__version__}"
                raise refusal([f"a feature that it does not know (in a trial, {difference})"])
        is_comparable = not converge and _has_stepped(model, data, qpos[i], qvel[i], ctrl[i])
        if is_comparable and (error := _error(ours.fields["qvel"][i], data.qvel)) > _STOPS_SHORT:
            raise _unconverged(f"in a trial, its qvel is {error:.0e} from the minimum's")


def _unconverged(reason: str) -> Exception:
    return UnsupportedError(
        f"lanes cannot simulate a model with a solver that stops early ({reason}). "
        "Pass converge=True to solve its constraints to the minimum, which changes its motion",
        engines=(),
    )


def _error(ours: Array, theirs: Array) -> float:
    return float(np.abs(ours - theirs).max(initial=0) / (1 + np.abs(theirs).max(initial=0)))


def _has_stepped(model: mujoco.MjModel, data: mujoco.MjData, *start: Array) -> bool:
    mujoco.mj_resetData(model, data)
    data.qpos, data.qvel, data.ctrl = start
    mujoco.mj_step(model, data, _STEPS)
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_subtreeVel(model, data)
    return not any(warning.number for warning in data.warning)


def _pose(
    physics: Physics, data: mujoco.MjData, rng: np.random.Generator, spread: float, lands: bool
) -> Array:
    model, qpos = physics.model, physics.model.qpos0.copy()
    mujoco.mj_integratePos(model, qpos, rng.normal(size=model.nv), spread)
    for joint in rng.permutation(np.flatnonzero(model.jnt_limited))[:2]:
        side = rng.integers(2)
        qpos[model.jnt_qposadr[joint]] = model.jnt_range[joint, side] + 0.01 * (2 * side - 1)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    geoms = np.array([ball.contact.geoms[1] for ball in physics.parts.balls], int)
    for joint in range(model.njnt) if lands else ():
        kind, root = word(mujoco.mjtJoint, model.jnt_type[joint]), model.jnt_bodyid[joint]
        carried = geoms[model.body_rootid[model.geom_bodyid[geoms]] == root]
        if carried.size and (kind == "free" or (kind == "slide" and data.xaxis[joint, 2] == 1)):
            lowest = (data.geom_xpos[carried, 2] - model.geom_size[carried, 0] / 2).min()
            qpos[model.jnt_qposadr[joint] + 2 * (kind == "free")] += (
                physics.parts.floor_height - lowest
            )
    return np.asarray(qpos)

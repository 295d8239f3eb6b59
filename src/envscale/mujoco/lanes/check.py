"""A last check before a model is used, for what the list of missing features does not foresee,
such as a later release of MuJoCo."""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.lanes.features import early_stop, is_disabled, label, refusal, word
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import simulate
from envscale.mujoco.lanes.tree import Array
from envscale.mujoco.queries import TOUCHING, are_touching
from envscale.pool.task import simd_path
from envscale.tasks.reference import Check, equals_portable, relative_error

_POSES = 24
_STEPS = 3
_NUDGES = 12
_TOLERANCE = 1e-6
_GRAZES = 1e-14  # as in csrc/lanes/constraint.h
_STOPS_SHORT = 1e-3  # a sound solver at MuJoCo's usual tolerance stays far below this


@dataclass(frozen=True)
class _Results:
    fields: dict[str, Array]  # a flat row for each pose
    is_done: NDArray[np.bool_]

    def at(self, rows: NDArray[np.bool_]) -> dict[str, Array]:
        return {name: values[rows] for name, values in self.fields.items()}

    def agrees_with(self, other: "_Results") -> NDArray[np.bool_]:
        """In each pose, and far more closely than the check asks."""
        pairs = zip(self.fields["qvel"], other.fields["qvel"], strict=True)
        return np.array([relative_error(*pair) < _TOLERANCE / 1000 for pair in pairs])


def check_physics(physics: Physics, *, converge: bool) -> int:
    """Take a few steps both ways, from poses in the air, in the floor and past the joints' limits.

    Without `converge`, the model's own solver must reach the minimum too. Returns the `es_simd`
    to use.
    """
    model, simd = physics.model, simd_path()
    if not converge and (reason := early_stop(model)):
        raise _unconverged(reason)
    starts = _starts(physics)
    _refuse_ties(model, starts["qpos"])
    theirs = _on_mujoco(physics, converged(model), starts)
    paths = {path: _on_lanes(physics, path, starts) for path in (simd, lib.ES_SIMD_PORTABLE)}
    ours, portable = paths[simd], paths[lib.ES_SIMD_PORTABLE]
    if physics.contacts.has_unsteady_pairs:
        theirs = _where_exact(physics, starts, theirs, [ours, portable])
    is_left_out = physics.contacts.has_unsteady_pairs and not (ours.is_done & theirs.is_done).any()
    if (is_left_out or not ours.is_done.any()) and not is_disabled(model, "CONTACT"):
        # As on a table, where every pose falls back. What lanes would step is still checked.
        contactless = copy.copy(model)
        contactless.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        return check_physics(Physics(contactless, physics.outputs), converge=converge)
    if simd != lib.ES_SIMD_PORTABLE:
        has_rows = (portable.is_done & theirs.is_done).any()
        rows = ours.is_done & portable.is_done & theirs.is_done
        if has_rows and not equals_portable("lanes", ours.at(rows), portable.at(rows), _TOLERANCE):
            ours, simd = portable, lib.ES_SIMD_PORTABLE

    rows = ours.is_done & theirs.is_done
    reference = f"MuJoCo {mujoco.__version__}"
    with Check("on lanes, this model", reference, engines=["native"]) as check:
        check.obstacle = f"in each of {_POSES} poses it is unstable, or lanes leaves it to MuJoCo"
        for name, expected in theirs.at(rows).items():
            check.compare(name, ours.fields[name][rows], expected, _TOLERANCE)
    if not converge:
        as_it_is = _on_mujoco(physics, model, starts)
        rows &= as_it_is.is_done
        error = relative_error(ours.fields["qvel"][rows], as_it_is.fields["qvel"][rows])
        if error > _STOPS_SHORT:
            raise _unconverged(f"after {_STEPS} steps, its qvel is {error:.0e} from the minimum's")
    return simd


def _refuse_ties(model: mujoco.MjModel, poses: Array) -> None:
    """Lanes has no contact between geoms that just graze. MuJoCo's rounding may give it one."""
    data = mujoco.MjData(model)
    for pose in poses:
        data.qpos = pose
        with library.silenced_warnings():
            mujoco.mj_fwdPosition(model, data)
        contacts = data.contact
        is_tied = (contacts.efc_address >= 0) & (contacts.includemargin - contacts.dist < _GRAZES)
        for geoms in contacts.geom[is_tied & (contacts.dim > 1)]:
            names = " and ".join(label(model.geom(geom)) for geom in geoms)
            cause = "so that rounding decides whether they touch: move one of them a little"
            raise refusal([f"geoms that always just graze ({names}), {cause}"])


def _where_exact(
    physics: Physics, starts: dict[str, Array], theirs: _Results, ours: list[_Results]
) -> _Results:
    """Without the poses in which MuJoCo's tolerance for convex shapes, or rounding, decides.

    Its contacts can jump between a few answers, so one nudge may find the same one again.
    """
    model, rng, is_exact = converged(physics.model), np.random.default_rng(0), theirs.is_done.copy()
    for trial in range(_NUDGES):
        model.opt.ccd_tolerance = physics.model.opt.ccd_tolerance / (1 if trial % 2 else 1000)
        nudges = 1e-12 * rng.normal(size=starts["qpos"].shape)
        nudged = _on_mujoco(physics, model, starts | {"qpos": starts["qpos"] + nudges})
        is_exact &= nudged.agrees_with(theirs)
        if all(each.agrees_with(theirs)[is_exact & each.is_done].all() for each in ours):
            break
    return _Results(theirs.fields, is_exact)


def _unconverged(reason: str) -> Exception:
    return UnsupportedError(
        f"lanes cannot simulate a model with a solver that stops early ({reason}). "
        "Pass converge=True to solve its constraints to the minimum, which changes its motion",
        engines=(),
    )


def _compared_parts(physics: Physics) -> dict[str, slice | list[int]]:
    wanted = {"qpos": None, "qvel": None, **physics.outputs}
    return {
        name: slice(None) if indices is None or name == TOUCHING else list(indices)
        for name, indices in wanted.items()
        if indices != ()
    }


def _on_lanes(physics: Physics, simd: int, starts: dict[str, Array]) -> _Results:
    outcome = simulate(physics, simd, _STEPS, 0, **starts)
    fields = {
        name: np.array([row.ravel()[part] for row in outcome.fields[name]])
        for name, part in _compared_parts(physics).items()
    }
    return _Results(fields, outcome.is_done)


def _on_mujoco(physics: Physics, model: mujoco.MjModel, starts: dict[str, Array]) -> _Results:
    data, parts = mujoco.MjData(model), _compared_parts(physics)
    rows: dict[str, list[Array]] = {name: [] for name in parts}
    is_stable = []
    with library.silenced_warnings():
        for pose in range(_POSES):
            mujoco.mj_resetData(model, data)
            for name, values in starts.items():
                setattr(data, name, values[pose])
            mujoco.mj_step(model, data, _STEPS)
            mujoco.mj_rnePostConstraint(model, data)
            mujoco.mj_subtreeVel(model, data)
            is_stable.append(not data.warning.number.any())
            for name, part in parts.items():
                if name == TOUCHING:
                    pairs = list(physics.outputs[name] or ())
                    rows[name].append(are_touching(model, data, pairs).astype(float))
                else:
                    rows[name].append(getattr(data, name).flatten()[part])
    return _Results({name: np.array(rows[name]) for name in parts}, np.array(is_stable))


def _starts(physics: Physics) -> dict[str, Array]:
    model, rng = physics.model, np.random.default_rng(0)
    data, spreads = mujoco.MjData(model), enumerate(np.geomspace(0.02, 1, _POSES))
    return {
        "qpos": np.array([_pose(physics, data, rng, spread, i % 4 > 0) for i, spread in spreads]),
        "qvel": rng.normal(size=(_POSES, model.nv)),
        "ctrl": rng.normal(size=(_POSES, model.nu)),
        "act": rng.normal(size=(_POSES, model.na)),
    }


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
    floor, contacts = physics.contacts.floor, physics.contacts.on_floor + physics.contacts.others
    geoms = np.array([each.geoms[1] for each in contacts if each.geoms[0] == floor], int)
    for joint in range(model.njnt) if lands else ():
        kind, root = word(mujoco.mjtJoint, model.jnt_type[joint]), model.jnt_bodyid[joint]
        carried = geoms[model.body_rootid[model.geom_bodyid[geoms]] == root]
        if carried.size and (kind == "free" or (kind == "slide" and data.xaxis[joint, 2] == 1)):
            lowest = (data.geom_xpos[carried, 2] - model.geom_size[carried, 0] / 2).min()
            qpos[model.jnt_qposadr[joint] + 2 * (kind == "free")] += (
                model.geom_pos[floor, 2] - lowest
            )
    return np.asarray(qpos)

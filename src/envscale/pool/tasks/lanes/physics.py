"""A compiled mjModel as an `es_lanes_model`."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from envscale._native import ffi, lib
from envscale.pool.tasks.lanes.constraints import Fields, floor_contacts
from envscale.pool.tasks.lanes.features import is_disabled, refusal, refuse_missing_features
from envscale.pool.tasks.lanes.skeleton import Array, Skeleton
from envscale.pool.tasks.mujoco.rules import pointer_to

_UNLIMITED = [-np.inf, np.inf]
_FIRST_TO_CORRECT_ROTATION = 4  # the release of MuJoCo whose RK4 took up the correction


@dataclass(frozen=True)
class Outcome:
    """A row per env, named as in mjData. `xpos` is the tracked body's."""

    qpos: Array
    qvel: Array
    qacc_warmstart: Array
    xpos: Array
    cfrc_ext: Array
    failures: list[str | None]


class Physics:
    """Only with a `tracked_body` are its position and the contact forces computed."""

    def __init__(self, model: mujoco.MjModel, tracked_body: int | None = None) -> None:
        refuse_missing_features(model)
        contacts = floor_contacts(model)
        skeleton = Skeleton(model, contacts, may_be_planar=tracked_body is None)
        if len(skeleton.balls) > lib.ES_LANES_MAX_BALLS:
            raise refusal([f"more than {lib.ES_LANES_MAX_BALLS} spheres and capsule ends"])
        self.tracked_body = tracked_body
        floor_height = model.geom_pos[contacts[0].floor, 2] if contacts else 0.0
        self._arrays = {
            "links": ffi.new("es_lanes_link[]", skeleton.links),
            "limbs": ffi.new("es_lanes_limb[]", skeleton.limbs()),
            "balls": ffi.new("es_lanes_ball[]", skeleton.balls),
            "trees": ffi.new("es_lanes_tree[]", skeleton.trees()),
            "dofs": ffi.new("es_lanes_dof[]", _dofs(model)),
            "motors": ffi.new("es_lanes_motor[]", _motors(model)),
        }
        tracked_link, tracked_point = skeleton.locate(tracked_body or 0)
        fields = {
            "is_planar": skeleton.is_planar,
            "qpos_count": model.nq,
            "dof_count": model.nv,
            "link_count": len(skeleton.links),
            "limb_count": len(self._arrays["limbs"]),
            "motor_count": model.nu,
            "body_count": model.nbody,
            "floor_height": floor_height,
            "tracked_link": tracked_link,
            "tracked_point": tracked_point,
        }
        self.pointer = ffi.new("es_lanes_model *", fields | self._arrays | _options(model))

    def simulate(self, qpos: Array, qvel: Array, controls: Array, steps: int, simd: int) -> Outcome:
        """`mj_step` from a state per row, outside any pool."""
        model, count = self.pointer, len(qpos)
        arrays: dict[str, Any] = {
            "qpos": np.array(qpos, np.float64, order="C").reshape(count, model.qpos_count),
            "qvel": np.array(qvel, np.float64, order="C").reshape(count, model.dof_count),
            "qacc": np.zeros((count, model.dof_count)),
            "tracked_position": np.zeros((count, 3)),
            "contact_forces": np.zeros((count, model.body_count, 6)),
            "controls": np.array(controls, np.float64, order="C").reshape(count, model.motor_count),
        }
        rows = [{name: pointer_to(rows[i]) for name, rows in arrays.items()} for i in range(count)]
        envs = ffi.new("es_lanes_env[]", rows)
        if not lib.es_lanes_simulate(model, simd, envs, count, steps):
            raise MemoryError
        return Outcome(
            arrays["qpos"],
            arrays["qvel"],
            arrays["qacc"],
            xpos=arrays["tracked_position"],
            cfrc_ext=arrays["contact_forces"],
            failures=[ffi.string(env.failure).decode() if env.failure else None for env in envs],
        )


def _options(model: mujoco.MjModel) -> Fields:
    major_release = int(mujoco.mj_versionString().partition(".")[0])
    is_damped = bool((model.dof_damping > 0).any())
    return {
        "gravity": list(model.opt.gravity * (not is_disabled(model, "GRAVITY"))),
        "timestep": model.opt.timestep,
        "uses_rk4": model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4),
        "corrects_rotation": major_release >= _FIRST_TO_CORRECT_ROTATION,
        "has_implicit_damping": is_damped and not is_disabled(model, "EULERDAMP"),
        "normalizes_at_reset": _kinematics_changes_qpos(model),
    }


def _kinematics_changes_qpos(model: mujoco.MjModel) -> bool:
    """Early releases of MuJoCo 3 normalize quaternions in place, which a reset then shows."""
    data = mujoco.MjData(model)
    data.qpos = 2 * model.qpos0
    mujoco.mj_kinematics(model, data)
    return not np.array_equal(data.qpos, 2 * model.qpos0)


def _dofs(model: mujoco.MjModel) -> list[Fields]:
    return [
        {"armature": armature, "damping": damping}
        for armature, damping in zip(model.dof_armature, model.dof_damping, strict=True)
    ]


def _motors(model: mujoco.MjModel) -> list[Fields]:
    clamps = model.actuator_ctrllimited & (not is_disabled(model, "CLAMPCTRL"))
    return [
        {
            "dof": model.jnt_dofadr[model.actuator_trnid[i, 0]],
            "control_range": list(model.actuator_ctrlrange[i]) if clamps[i] else _UNLIMITED,
            "gain": model.actuator_gainprm[i, 0],
            "force_range": (
                list(model.actuator_forcerange[i]) if model.actuator_forcelimited[i] else _UNLIMITED
            ),
            "gear": model.actuator_gear[i, 0],
        }
        for i in range(model.nu)
    ]

"""A model's part of `es_mujoco_rules`, and the layout of an env's bytes."""

import hashlib
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.pool.task import UnsupportedError

STATE_PARTS = int(mujoco.mjtState.mjSTATE_FULLPHYSICS) | int(mujoco.mjtState.mjSTATE_WARMSTART)

# What makes two models different bodies. The rest of an mjModel changes with MuJoCo's release.
_DEFINING_ARRAYS = (
    *("body_parentid", "body_pos", "body_mass", "qpos0"),
    *("jnt_type", "jnt_axis", "jnt_range", "jnt_stiffness", "dof_damping", "dof_armature"),
    *("geom_type", "geom_size", "geom_friction", "actuator_gear"),
)


def pointer_to(array: NDArray[Any]) -> Any:
    """A `void *` that does not keep the array alive."""
    return ffi.cast("void *", array.ctypes.data)


class ModelRules:
    """Owns an `es_mujoco_rules *` and the arrays that it points to."""

    def __init__(self, model: mujoco.MjModel, kind: int, observation_count: int) -> None:
        _refuse_hidden_state(model)
        self._model = model
        self._initial_state = np.empty(mujoco.mj_stateSize(model, STATE_PARTS))
        mujoco.mj_getState(model, mujoco.MjData(model), self._initial_state, STATE_PARTS)
        self._joint_ranges = np.where(model.jnt_limited[:, None], model.jnt_range, 0.0)
        sizes = {name: getattr(model, name) for name in ("nq", "nv", "nu", "nbody", "ntendon")}
        self.pointer = ffi.new(
            "es_mujoco_rules *",
            {
                **sizes,
                "kind": kind,
                "state_count": self._initial_state.size,
                "observation_count": observation_count,
                "timestep": model.opt.timestep,
                "initial_state": pointer_to(self._initial_state),
                "body_mass": pointer_to(model.body_mass),
                "total_mass": model.body_mass.sum(),
                "joint_ranges": pointer_to(self._joint_ranges),
            },
        )

    def checksum(self) -> str:
        """Of the model, and of the arguments that decide what an env's bytes hold."""
        model, rules = self._model, self.pointer
        layout = [rules.state_count, rules.observation_count, rules.skipped_positions]
        layout += [rules.main_body, rules.observes_cinert, rules.observes_cvel]
        layout += [rules.observes_qfrc_actuator, rules.observes_cfrc_ext]
        arrays = [getattr(model, name) for name in _DEFINING_ARRAYS]
        digest = hashlib.sha256()
        for values in (layout, [model.opt.timestep], model.opt.gravity, *arrays):
            # Rounded, because releases compile a model to different last bits.
            digest.update((np.round(np.asarray(values, np.float64), 6) + 0.0).tobytes())
        return digest.hexdigest()[:12]


class EnvView:
    """The parts of an env's bytes (`es_mujoco_env` in rules.h), as arrays that share its memory."""

    def __init__(self, rules: Any, env: NDArray[np.uint8]) -> None:
        counts = (4, 2, 1, rules.state_count, rules.observation_count, rules.state_count, rules.nu)
        parts = np.split(env[: 8 * sum(counts)].view(np.float64), np.cumsum(counts))
        self.rng = parts[0].view(np.uint64)
        self.has_replay = bool(parts[2].view(np.uint64)[0])
        self.state, self.observation, self.replay_state, self.replay_controls = parts[3:7]


def _refuse_hidden_state(model: mujoco.MjModel) -> None:
    """Envs share an mjData, so all that a step passes on to the next must be in the env's bytes."""
    sleep = int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
    plain_size = 1 + model.nq + 2 * model.nv + model.na
    features = {
        "plugins": model.nplugin,
        "flexes": model.nflex,
        "sleeping": model.opt.enableflags & sleep,
        "delays or other stored history": mujoco.mj_stateSize(model, STATE_PARTS) != plain_size,
        "no actuators": model.nu == 0,
    }
    for feature, present in features.items():
        if present:
            raise UnsupportedError(
                f'a MuJoCo model with {feature} cannot be stepped natively: use engine="process"'
            )

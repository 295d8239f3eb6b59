"""The C family that steps a task on MuJoCo itself."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.mujoco import library, places
from envscale.mujoco.exact import motors
from envscale.mujoco.expansion import Models
from envscale.mujoco.language.rules import Rules
from envscale.mujoco.places import pointer_to
from envscale.mujoco.queries import TOUCHING, contact_sides, ray_groups

_NO_SENSORS = int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
_NO_ACTUATION = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
_POSITIONS, _VELOCITIES, _FORCES = (
    int(getattr(mujoco.mjtStage, f"mjSTAGE_{name}")) for name in ("POS", "VEL", "ACC")
)
# MuJoCo's stages in their order, each with those that it needs and the arrays that it gives.
_KINEMATICS = {"xpos", "xmat", "xquat", "xipos", "ximat", "xanchor", "xaxis"}
_KINEMATICS |= {f"{kind}_{name}" for kind in ("geom", "site") for name in ("xpos", "xmat")}
_FRESH_STAGES: dict[str, tuple[tuple[str, ...], set[str | int]]] = {
    "mj_kinematics": ((), {*_KINEMATICS}),
    "mj_comPos": (("mj_kinematics",), {"subtree_com", "cinert"}),
    "mj_sensorPos": (("mj_comPos",), {_POSITIONS}),
    "mj_comVel": (("mj_comPos",), {"cvel"}),
    "mj_subtreeVel": (("mj_comVel",), {"subtree_linvel", "subtree_angmom"}),
    "mj_sensorVel": (("mj_comVel",), {_VELOCITIES}),
}
# mj_step leaves these stale, unless a sensor needs them.
_OPTIONAL_STAGES = {
    "mj_rnePostConstraint": {"cacc", "cfrc_int", "cfrc_ext"},
    "mj_subtreeVel": {"subtree_linvel", "subtree_angmom"},
}
_NEED_STEP1 = {
    *(_POSITIONS, _VELOCITIES, "qfrc_bias", "qfrc_passive"),
    *("ten_length", "ten_velocity", "actuator_length", "actuator_velocity"),
}
_AROUND_STEP1 = ("mj_rnePostConstraint", "mj_step1", "mj_subtreeVel")
_PLACES = {
    **{name: name for name in ("ctrl", "qfrc_applied", "cfrc_ext", "ncon")},
    **{name: name for name in ("actuator_gear", "actuator_gainprm", "actuator_ctrlrange")},
    **{name: name for name in ("geom_bodyid", "geom_group")},
    "disableflags": "opt.disableflags",
}


class Engine:
    """Owns `family`, an `es_family *`. Each thread makes its own copy of `model`, and an mjData."""

    def __init__(
        self,
        rules: Rules,
        model: mujoco.MjModel,
        num_threads: int,
        *,
        action_repeat: int = 1,
        keeps_replay: bool = False,
    ) -> None:
        self.rules = rules
        scratch_size = lib.es_mujoco_scratch_size(rules.pointer, len(rules.contacts))
        sets_controls = bool(rules.pointer.ctrl)  # such a task may also read and write forces
        plain_motors = [] if sets_controls else motors.plain_motors(model)
        self.models = Models(model, rules.model, num_threads, scratch_size)
        aliases = {"qfrc_actuator": "qfrc_applied"} if plain_motors else {}
        aliases[TOUCHING] = "ncon"  # any place will do: the engine has that array itself
        requests = [self.models.locate(aliases.get(name, name)) for name in rules.requests]
        self._arrays = {
            "motors": ffi.new("es_mujoco_motor[]", plain_motors) if plain_motors else ffi.NULL,
            "requests": ffi.new("es_mujoco_place[]", requests),
            "output_stages": _stage_array(_output_stages(rules)),
            "reset_stages": _stage_array(_optional_stages(rules) if sets_controls else []),
            "ray_groups": ffi.new("uint32_t[]", ray_groups(model)),
            "touching": self._touching(model),
        }
        fields = {
            "rules": rules.pointer[0],
            "models": self.models.pointer,
            "ngeom": model.ngeom,
            "nbody": model.nbody,
            "flags": _flags(rules, model.opt.disableflags | (_NO_ACTUATION if plain_motors else 0)),
            "actuates_in_reset": sets_controls or not rules.task.reads_new_state,
            "action_repeat": action_repeat,
            "keeps_replay": keeps_replay,
        }
        located = {member: self.models.locate(name) for member, name in _PLACES.items()}
        self.pointer = ffi.new("es_mujoco_engine *", fields | located | self._arrays)
        self.family = ffi.new("es_family *")
        step_ns = min(_rough_step_ns(model) * rules.pointer.frame_skip * action_repeat, 10**9)
        lib.es_mujoco_fill_family(self.family, self.pointer, step_ns)

    def serve(self, env_count: int) -> None:
        """Call this once, before any reset."""
        self.models.serve(env_count, "env")
        self.models.draw(self.rules.drawn, self.rules.sets_const)
        derived = self.models.in_use.keys() - self.rules.drawn.keys()
        self.pointer.reads_derived = not derived.isdisjoint(self.rules.requests)

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        """Bring an env's bytes up to date with their changed state. Returns why that failed."""
        info = ffi.new("double[]", self.rules.pointer.info_count)
        failure = ffi.new("char[]", lib.ES_MUJOCO_MESSAGE_SIZE)
        if lib.es_mujoco_observe_moved(self.pointer, env_id, pointer_to(env), info, failure):
            return None
        return str(ffi.string(failure).decode(errors="replace"))

    def _touching(self, model: mujoco.MjModel) -> dict[str, Any]:
        if not (pairs := self.rules.contacts):
            return {}
        sides = [side for pair in pairs for side in contact_sides(model, pair)]
        pointer = places.offset_of("mjData", "contact")
        return {
            "request": self.rules.requests.index(TOUCHING),
            "pair_count": len(pairs),
            "sides": ffi.new("es_mujoco_contact_side[]", sides),
            "contact": {"offset": pointer, "is_pointer": True},
            "contact_size": places.size_of("mjContact"),
            "geom_offset": places.offset_of("mjContact", "geom"),
        }


def _stage_array(names: list[str]) -> Any:
    return ffi.new("es_mujoco_stage[]", [*map(library.stage, names), ffi.NULL])


def _optional_stages(rules: Rules) -> list[str]:
    return [name for name, gives in _OPTIONAL_STAGES.items() if gives & {*rules.requests}]


def _output_stages(rules: Rules) -> list[str]:
    """What must follow mj_step, for the outputs that the task reads."""
    wanted = {*rules.requests, *rules.sensor_stages}
    if not rules.task.reads_new_state:
        return _optional_stages(rules)
    if rules.pointer.ctrl and wanted & _NEED_STEP1:  # dm_control's sensors are known to need less
        return sorted([*_optional_stages(rules), "mj_step1"], key=_AROUND_STEP1.index)
    wanted |= {*_optional_stages(rules)}
    for name, (earlier, gives) in reversed(_FRESH_STAGES.items()):
        if wanted & {name, *gives}:
            wanted |= {name, *earlier}
    return [name for name in ("mj_rnePostConstraint", *_FRESH_STAGES) if name in wanted]


def _flags(rules: Rules, usual: int) -> dict[str, int]:
    """Sensors are computed only when their values will be read."""
    if not rules.task.reads_new_state:
        flags = dict.fromkeys(("reset", "last_substep", "outputs"), usual)
        return flags | {"early_substeps": usual | _NO_SENSORS}
    return {
        "reset": usual if rules.pointer.ctrl else usual | _NO_ACTUATION,
        "early_substeps": usual | _NO_SENSORS,
        "last_substep": usual if _FORCES in rules.sensor_stages else usual | _NO_SENSORS,
        "outputs": usual,
    }


def _rough_step_ns(model: mujoco.MjModel) -> int:
    is_rk4 = model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4)
    return int(500 * model.nv * (4 if is_rk4 else 1))

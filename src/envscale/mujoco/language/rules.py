"""A description with its model, compiled to `es_mujoco_rules`; and the layout of an env's bytes."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import places
from envscale.mujoco.language import numpy_math
from envscale.mujoco.language.description import STATE_PARTS, Description, Env, Infos, Needs
from envscale.mujoco.language.program import REWARD, TERMINATED, addresses, array_and_index
from envscale.mujoco.language.values import Value, join
from envscale.mujoco.queries import Pair

_TRACKED_COUNT = 2  # es_mujoco_env's

# What makes two models move differently, as far as every release of MuJoCo compiles it alike.
_FIRST_CHECKSUM_FIELDS = (
    *("opt.timestep", "opt.gravity", "body_parentid", "body_pos", "body_mass", "qpos0"),
    *("jnt_type", "jnt_axis", "jnt_range", "jnt_stiffness", "dof_damping", "dof_armature"),
    *("geom_type", "geom_size", "geom_friction", "actuator_gear"),
)
_CHECKSUM_FIELDS = (
    *_FIRST_CHECKSUM_FIELDS,
    *("opt.integrator", "opt.cone", "opt.impratio", "opt.density", "opt.viscosity", "opt.wind"),
    *("body_quat", "body_ipos", "body_gravcomp", "qpos_spring", "dof_frictionloss"),
    *("jnt_pos", "jnt_limited", "jnt_margin", "jnt_solref", "jnt_solimp", "jnt_actfrcrange"),
    *("geom_pos", "geom_contype", "geom_conaffinity", "geom_condim"),
    *("geom_margin", "geom_solref", "geom_solimp", "pair_friction"),
    *("tendon_range", "tendon_stiffness", "tendon_damping", "wrap_prm", "actuator_trnid"),
    *("actuator_ctrlrange", "actuator_forcerange", "actuator_actrange"),
    *("actuator_gainprm", "actuator_biasprm", "actuator_dynprm"),
)


class Rules:
    """Owns `pointer`, an `es_mujoco_rules *`, and all that it points to."""

    info_names: list[str]  # in the order of the info row
    sets_const = False  # whether constants follow `drawn`, and a reset restores the model first
    casts_rays = False
    contacts: Sequence[Pair] = ()  # what the request `TOUCHING` has a flag for

    def __init__(self, description: Description, model: mujoco.MjModel, frame_skip: int) -> None:
        _refuse_hidden_state(model)
        self.description, self.model = description, model
        self.needs = needs = Needs(model, description)
        self.pointer = rules = ffi.new("es_mujoco_rules *")
        envs = {name: Env(needs, frame_skip) for name in ("start", "observe", "step", "before")}
        envs["start"].restart()
        description.start(envs["start"])
        self._report(envs["observe"], after_step=False)
        self._report(envs["step"], after_step=True)
        # For each field that the task writes: the flat indices, and where the memory has them.
        self.drawn: dict[str, tuple[list[int], list[int]]] = {}
        for (name, row), slot in needs.varied.items():
            if not name.startswith("light_"):  # only pictures have lights
                indices, offsets = self.drawn.setdefault(name, ([], []))
                indices += range(row * slot.size, (row + 1) * slot.size)
                offsets += [array_and_index(address)[1] for address in slot.ravel().tolist()]
        self._layout = description.layout(envs["step"])
        if lib.ES_MUJOCO_REQUESTED + len(needs.requests) >= lib.ES_MUJOCO_MAX_ARRAYS:
            raise UnsupportedError("the task reads too many of MuJoCo's arrays")

        self._programs = {name: env.program.assemble() for name, env in envs.items()}
        for name, instructions in self._programs.items():
            setattr(rules, name, {"instructions": instructions, "length": len(instructions)})
        loops = [numpy_math.inner_loop(ufunc) for ufunc in needs.tables.ufuncs]
        rules.ufuncs = self._ufuncs = ffi.new("es_mujoco_ufunc[]", loops)
        rules.constants = self._constants = ffi.new("double[]", needs.tables.constants)
        rules.initial_memory = self._memory = ffi.new("double[]", needs.initial_memory)
        rules.nq, rules.nv, rules.nu = model.nq, model.nv, model.nu
        rules.action_count, rules.state_parts = model.nu, STATE_PARTS
        rules.qacc_warmstart = needs.initial_state.size - model.nv
        rules.state_count, rules.memory_count = needs.initial_state.size, len(needs.initial_memory)
        rules.scratch_count = max(env.program.scratch_count for env in envs.values())
        rules.request_count = len(needs.requests)
        rules.frame_skip, rules.timestep = frame_skip, model.opt.timestep
        if not description.draws_from_random_state:
            rules.standard_normal = numpy_math.standard_normal()

    def indices_read(self, name: str) -> set[int]:
        """Of a requested field, flattened."""
        number = lib.ES_MUJOCO_REQUESTED + self.needs.requests.index(name)
        read = map(array_and_index, self.needs.tables.read)
        return {index for array, index in read if array == number}

    def identities(self, name: str) -> tuple[str, list[str]]:
        """For saved states: the task's identity, and the one that earlier releases wrote.

        They have a checksum of the model, and of the arguments that decide what an env's bytes
        hold.
        """
        layout = [self.pointer.state_count, self.pointer.observation_count, *self._layout]
        current = _checksum([*layout, self.pointer.frame_skip], self.model, _CHECKSUM_FIELDS)
        first = _checksum(layout, self.model, _FIRST_CHECKSUM_FIELDS)
        return f"{name} (model and layout {current})", [f"{name} (model and layout {first})"]

    def _report(self, env: Env, *, after_step: bool) -> None:
        """Record all that follows the physics."""
        description, program = self.description, env.program
        observation = description.observe(env)
        if isinstance(observation, Mapping):
            observation = join(*observation.values())
        self.pointer.observation_count = _deliver(env, lib.ES_MUJOCO_OBSERVATION, observation)

        if (tracked := description.track(env)) is not None:
            env.tracked = tracked
            env.tracked_before = (
                Value(program, addresses(lib.ES_MUJOCO_TRACKED, 0, tracked.size))
                if tracked.size <= _TRACKED_COUNT
                else env.memory("tracked", tracked.size)
            )
        infos: Infos = description.describe(env)
        if after_step:
            outcome = description.score(env)
            infos = {**infos, **outcome.infos}
            for address, value in ((REWARD, outcome.reward), (TERMINATED, outcome.terminated)):
                program.deliver(np.array(address), env.value(value).addresses)
        self.info_names = list(infos)
        self.pointer.info_count = _deliver(env, lib.ES_MUJOCO_INFO, *infos.values())
        if tracked is not None:
            env.tracked_before[:] = tracked


def _checksum(layout: list[int], model: mujoco.MjModel, fields: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for values in (layout, *(places.model_field(model, name) for name in fields)):
        # Rounded, because releases compile a model to different last bits.
        digest.update((np.round(np.asarray(values, np.float64), 6) + 0.0).tobytes())
    return digest.hexdigest()[:12]


def _deliver(env: Env, array: int, *parts: Any) -> int:
    """Write the parts to an array, one after another. Returns their size."""
    row = join(env.value([]), *parts)
    env.program.deliver(addresses(array, 0, row.size), row.addresses)
    return row.size


class EnvView:
    """The parts of an env's bytes (`es_mujoco_env` in rules.h), as arrays that share its memory.

    Given a row of bytes for each of several envs, each part has a row for each.
    """

    def __init__(self, rules: Rules, env: NDArray[np.uint8]) -> None:
        sizes = rules.pointer
        counts = (4, _TRACKED_COUNT, 1, sizes.state_count, sizes.observation_count)
        ends = np.cumsum([*counts, sizes.state_count, sizes.nu, sizes.memory_count])
        parts = np.split(env[..., : 8 * ends[-1]].view(np.float64), ends, axis=-1)
        self.has_replay = parts[2].view(np.uint64)[..., 0]
        self.state, self.observation = parts[3:5]
        self.replay_state, self.replay_controls, self._memory = parts[5:8]
        self.qpos = self.state[..., 1 : 1 + sizes.nq]
        self.qvel = self.state[..., 1 + sizes.nq : 1 + sizes.nq + sizes.nv]
        self._varied = rules.needs.varied

    def write_varied_values(self, model: mujoco.MjModel) -> None:
        """Give `model` the values that this env drew for itself."""
        for (name, row), slot in self._varied.items():
            getattr(model, name)[row] = self._memory[
                slot - addresses(lib.ES_MUJOCO_MEMORY, 0, 1)[0]
            ]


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
            raise UnsupportedError(f"a MuJoCo model with {feature} cannot be stepped natively")

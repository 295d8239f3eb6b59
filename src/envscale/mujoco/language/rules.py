"""A task compiled to `es_mujoco_rules`, and a view of its envs' bytes."""

import hashlib
import math
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import places
from envscale.mujoco.language import checksums
from envscale.mujoco.language.builtin import BuiltinTask
from envscale.mujoco.language.compiler.emit import Tables, emit
from envscale.mujoco.language.compiler.graph import Op
from envscale.mujoco.language.hooks import Hooks
from envscale.mujoco.language.layout import (
    STATE_BITS,
    STATE_PARTS,
    TRACKED_COUNT,
    Layout,
    Place,
    Space,
)
from envscale.mujoco.language.task import Task
from envscale.mujoco.language.tracing import numpy_math
from envscale.mujoco.queries import TOUCHING

MAX_CHOICES = 2**20  # of a Discrete action


class Rules:
    """Owns `pointer`, an `es_mujoco_rules *`, and all that it points to."""

    def __init__(self, task: Task) -> None:
        self.task, self.model = task, task.model
        # Whether the model's constants follow `drawn`, and a reset restores the model first.
        self.sets_const = not isinstance(task, BuiltinTask)
        _refuse_hidden_state(task)
        hooks = Hooks(task)
        self.layout = layout = hooks.layout
        self.report = report = hooks.report  # of a step: its shapes, and the observation's dtype
        self.info_names = [*report.infos, *(report.outcome.infos if report.outcome else ())]
        self.parameters = hooks.declared.parameters  # their defaults
        self._checksum = hooks.checksum
        self.casts_rays = any(hooks.nodes(Op.CAST))
        # For each field that the task writes: the flat indices, and where the memory has them.
        self.drawn = {
            name: spans
            for name, spans in layout.kept(Space.MODEL).items()
            if not name.startswith("light_")  # only pictures have lights
        }

        self._read = {node.detail for node in hooks.nodes(Op.LOAD)}
        for node in hooks.nodes(Op.LOAD, Op.STORE, Op.NORMAL):
            node.detail = node.detail and layout.address(node.detail)
        self.requests = layout.requests  # fields of mjData and mjModel, and TOUCHING
        self.contacts = layout.contacts if TOUCHING in self.requests else []
        sensors = np.searchsorted(
            self.model.sensor_adr, [*self.indices_read("sensordata")], "right"
        )
        self.sensor_stages: set[int] = set(self.model.sensor_needstage[sensors - 1].tolist())

        self._arrays: list[Any] = []
        fields = self._sizes(hooks) | self._actions() | self._programs(hooks)
        self.pointer = ffi.new("es_mujoco_rules *", fields)
        if fault := lib.es_mujoco_verify(self.pointer):
            raise UnsupportedError(f"the task cannot run in C: {ffi.string(fault).decode()}")

    def indices_read(self, name: str) -> set[int]:
        """Of an output of the physics, flattened."""
        return {place.offset for place in self._read if place[:2] == (Space.OUTPUT, name)}

    def identities(self, name: str) -> tuple[str, list[str]]:
        """For saved states: the task's identity, and those that earlier releases wrote.

        They have a checksum of the model, and of all that decides what an env's bytes hold.
        """
        model, sizes = self.model, [self.pointer.state_count, self.pointer.observation_count]
        if not isinstance(self.task, BuiltinTask):
            shared = checksums.of_model([*sizes, self.task.substeps], model, checksums.OF_TASKS)
            hooks = f"{self._checksum} {self.layout} {self.contacts} {self.task.reads_new_state}"
            own = hashlib.sha256(hooks.encode()).hexdigest()[:12]
            return f"{name} (model {shared}, hooks {own})", []
        sizes += self.task.settings()
        current = checksums.of_model([*sizes, self.task.substeps], model, checksums.FIELDS)
        first = checksums.of_model(sizes, model, checksums.FIRST_FIELDS)
        return f"{name} (model and layout {current})", [f"{name} (model and layout {first})"]

    def _sizes(self, hooks: Hooks) -> dict[str, Any]:
        model, layout = self.model, self.layout
        is_legacy = isinstance(self.task, BuiltinTask) and self.task.draws_from_random_state
        requests = [_request(layout, name) for name in self.requests]
        return {
            **{name: getattr(model, name) for name in ("nq", "nv", "nu")},
            **{name: layout.state_offset(name) for name in list(STATE_BITS)[4:]},
            "state_parts": layout.state_parts,
            "state_count": layout.initial_state().size,
            "observation_count": hooks.observation_count,
            "observes_float32": bool(self.report.observation_dtype == np.float32),
            "info_count": hooks.info_count,
            "initial_memory": self._array("double", layout.initial_memory),
            "memory_count": len(layout.slots),
            "parameter_count": sum(place.space is Space.PARAMETER for place in layout.slots),
            "requests": self._array("es_mujoco_request", requests),
            "request_count": len(requests),
            "frame_skip": self.task.substeps,
            "timestep": model.opt.timestep,
            "standard_normal": ffi.NULL if is_legacy else numpy_math.standard_normal(),
        }

    def _actions(self) -> dict[str, Any]:
        if isinstance(self.task, BuiltinTask):
            return {"action_count": self.model.nu}
        space = self.task.action_space
        if not isinstance(space, Discrete):
            return {"action_count": math.prod(space.shape)}
        if space.n > MAX_CHOICES:
            raise UnsupportedError(f"in C a Discrete may have at most {MAX_CHOICES:,} actions")
        choices = self._array("double", list(range(space.n)))
        return {"action_count": 1, "choices": choices, "choice_count": int(space.n)}

    def _programs(self, hooks: Hooks) -> dict[str, Any]:
        tables = Tables()
        programs = {name: emit(graph, tables) for name, graph in hooks.graphs.items()}
        loops = [numpy_math.inner_loop(*ufunc) for ufunc in tables.ufuncs]
        messages = [self._array("char", text.encode(errors="replace")) for text in tables.messages]
        fields = {
            "constants": self._array("double", tables.constants),
            "constant_count": len(tables.constants),
            "ufuncs": self._array("es_mujoco_ufunc", loops),
            "ufunc_count": len(loops),
            "messages": self._array("char *", messages),
            "message_count": len(messages),
            "scratch_count": max(program.scratch_count for program in programs.values()),
        }
        for name, program in programs.items():
            fields[name] = {
                "instructions": self._array("es_mujoco_instruction", program.instructions),
                "length": len(program.instructions),
                "operands": self._array("es_mujoco_operands", program.operands),
                "operand_count": len(program.operands),
                "register_count": program.register_count,
                "jumps": program.jumps,
            }
        return fields

    def _array(self, c_type: str, values: Any) -> Any:
        self._arrays.append(ffi.new(f"{c_type}[]", values))
        return self._arrays[-1]


class EnvView:
    """The parts of an env's bytes (`es_mujoco_env` in rules.h), as arrays that share its memory.

    Given a row of bytes for each of several envs, each part has a row for each.
    """

    def __init__(self, rules: Rules, env: NDArray[np.uint8]) -> None:
        sizes = rules.pointer
        counts = (4, TRACKED_COUNT, 1, sizes.state_count, sizes.observation_count)
        ends = np.cumsum([*counts, sizes.state_count, sizes.nu, sizes.memory_count])
        parts = np.split(env[..., : 8 * ends[-1]].view(np.float64), ends, axis=-1)
        self.has_replay = parts[2].view(np.uint64)[..., 0]
        self.state, self.observation = parts[3:5]
        self.replay_state, self.replay_controls, self._memory = parts[5:8]
        self.qpos = self.state[..., 1 : 1 + sizes.nq]
        self.qvel = self.state[..., 1 + sizes.nq : 1 + sizes.nq + sizes.nv]
        self._rules = rules

    def parameter(self, name: str) -> NDArray[np.float64]:
        layout, default = self._rules.layout, self._rules.parameters[name]
        values = self._memory[..., layout.slots[Place(Space.PARAMETER, name, 0)] :]
        return values[..., : default.size].reshape((*values.shape[:-1], *default.shape))

    def write_varied_values(self, model: mujoco.MjModel) -> None:
        """Give `model` the values that this env drew for itself."""
        for name, (indices, slots) in self._rules.layout.kept(Space.MODEL).items():
            places.model_field(model, name).flat[indices] = self._memory[slots]


def _request(layout: Layout, name: str) -> dict[str, Any]:
    if name == TOUCHING:
        return {"size": len(layout.contacts), "is_output": True}
    size = places.array(layout.model, layout.data, name).size
    return {"size": size, "is_output": hasattr(mujoco.MjData, name)}


def _refuse_hidden_state(task: Task) -> None:
    """Envs share an mjData, so all that a step passes on to the next must be in the env's bytes."""
    model = task.model
    sleep = int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
    plain_size = 1 + model.nq + 2 * model.nv + model.na
    features = {
        "plugins": model.nplugin,
        "flexes": model.nflex,
        "sleeping": model.opt.enableflags & sleep,
        "delays or other stored history": mujoco.mj_stateSize(model, STATE_PARTS) != plain_size,
        "no actuators": model.nu == 0 and isinstance(task, BuiltinTask),
    }
    for feature, present in features.items():
        if present:
            raise UnsupportedError(f"a MuJoCo model with {feature} cannot be stepped natively")

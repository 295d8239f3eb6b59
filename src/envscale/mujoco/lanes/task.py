"""A task's description, over the lanes engine's physics."""

import copy
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library, places
from envscale.mujoco.control_task import ControlTask
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.expansion import Expansions, Rows
from envscale.mujoco.gymnasium_task import GymnasiumTask
from envscale.mujoco.lanes.check import check_physics
from envscale.mujoco.lanes.features import refusal
from envscale.mujoco.lanes.numbers import VARIABLE
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.probes import FIELDS, Wanted
from envscale.mujoco.language.program import addresses
from envscale.mujoco.task import MujocoTask

_PHYSICS = (lib.ES_MUJOCO_FORWARD, lib.ES_MUJOCO_COLLIDE, lib.ES_MUJOCO_SETTLE)
_DERIVED = ("body_invweight0", "dof_invweight0")


class _OnLanes(MujocoTask):
    """Its native engine, with a solver that converges, takes the steps that lanes defers."""

    def tune_model(self) -> mujoco.MjModel:
        return copy.copy(self.model)

    def move_to_lanes(self, converge: object) -> None:
        if not isinstance(converge, bool | np.bool_):
            raise TypeError(f"converge must be True or False, not {converge!r}")
        description = self.rules.description
        with library.silenced_warnings():
            self.physics = Physics(self.model, self._outputs())
        simd = check_physics(self.physics, converge=bool(converge))
        self.tuned_model = converged(self.model)
        memory = addresses(lib.ES_MUJOCO_MEMORY, 0, 1)[0]
        for (name, row), slot in self.rules.needs.varied.items():
            if name in VARIABLE:
                self.physics.tap(name, row, slot - memory)
        has_forces = self._has_forces_at_reset()
        fields = {
            "model": self.physics.pointer,
            "simd": simd,
            "sources": [self._source(name, has_forces) for name in self.rules.needs.requests],
            "action_repeat": self.action_repeat,
            "step_stage": lib.ES_LANES_STAGE_VEL * description.reads_new_state,
            "reset_stage": lib.ES_LANES_STAGE_ACC if has_forces else lib.ES_LANES_STAGE_VEL,
        }
        self.pointer = ffi.new("es_lanes_task *", fields | self._share_the_start())

    def family(self, num_threads: int) -> Any:
        self.engine = Engine(self.rules, self.tuned_model, num_threads)
        self.pointer.exact = self.engine.pointer
        if not (family := lib.es_lanes_new_family(self.pointer)):
            raise MemoryError
        self._family = ffi.gc(family, lib.es_lanes_free_family)
        return self._family

    def new_expansions(self, num_envs: int, wait_for_steps: Callable[[], None]) -> Expansions:
        return _LanesExpansions(self, num_envs, wait_for_steps)

    def _outputs(self) -> dict[str, Wanted]:
        """All that the programs request, so that both number it alike."""
        read = {name: self.rules.indices_read(name) for name in self.rules.needs.requests}
        for name, _ in self.rules.needs.varied:
            if read.get(name):
                raise UnsupportedError(f"on lanes a task cannot read the {name} that it draws")
        return {name: read[name] if hasattr(mujoco.MjData, name) else () for name in read}

    def _source(self, name: str, has_forces: bool) -> dict[str, Any]:
        if not hasattr(mujoco.MjData, name):
            return {
                "values": ffi.cast("double *", places.model_field(self.model, name).ctypes.data)
            }
        size = max(1, getattr(self.rules.needs.data, name).size)
        is_zero = name == "cfrc_ext" or (name == "qfrc_actuator" and not has_forces)
        return {"output_size": size, "is_zero_at_reset": is_zero}

    def _has_forces_at_reset(self) -> bool:
        """Without a step there is no cfrc_ext, and without an action a plain motor is idle."""
        needs, idle = self.rules.needs, not self.model.actuator_ctrlrange.prod(1).max() > 0
        zero = {"cfrc_ext"} | (
            {"qfrc_actuator"} if idle and not self.physics.pointer.has_feedback else set()
        )
        stages = {FIELDS[name][1] for name in needs.requests if name in FIELDS.keys() - zero}
        return lib.ES_LANES_STAGE_ACC in stages | needs.sensor_stages

    def _share_the_start(self) -> dict[str, Any]:
        """MuJoCo serves a start that asks for physics, but for all but the first of the steps
        in which a robot settles: nothing after those reads or moves it."""
        start = self.rules.pointer.start
        steps = [start.instructions[i] for i in range(start.length)]
        fields = {"starts_in_mujoco": any(step.operation in _PHYSICS for step in steps)}
        while steps and _sets_only_the_time(steps[-1]):
            steps.pop()
        is_settling = steps and steps[-1].operation == lib.ES_MUJOCO_SETTLE
        if not is_settling or len(steps) == start.length or self.rules.pointer.frame_skip > 1:
            return fields
        left, steps[-1].detail = steps[-1].detail - 1, 1
        return fields | {"settling_steps": left}


def _sets_only_the_time(step: Any) -> bool:
    is_constant = step.operation == lib.ES_MUJOCO_COPY and step.a.array == lib.ES_MUJOCO_CONSTANTS
    return bool(
        is_constant and (step.to.array, step.to.start, step.count) == (lib.ES_MUJOCO_STATE, 0, 1)
    )


class GymnasiumOnLanes(_OnLanes, GymnasiumTask):
    def __init__(self, env_id: str, *, converge: bool = False, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        # The Humanoids' solver stops a little short; docs/lanes.md says by how much.
        is_stock = env_id.startswith("Humanoid") and self._has_stock_model()
        self.move_to_lanes(converge or is_stock)

    def _has_stock_model(self) -> bool:
        import gymnasium.envs.mujoco

        return str(self.reference.fullpath).startswith(gymnasium.envs.mujoco.__path__[0])


class ControlOnLanes(_OnLanes, ControlTask):
    def __init__(self, env_id: str, *, converge: bool = False, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        self.require_equality()  # of the description with the installed dm_control
        self.move_to_lanes(converge)


class _LanesExpansions(Expansions):
    """What the native engine takes up, the lanes' numbers follow before the next step."""

    def __init__(self, task: _OnLanes, num_envs: int, wait_for_steps: Callable[[], None]) -> None:
        super().__init__(task.engine, num_envs, wait_for_steps)
        self._physics, self._task = task.physics, task.pointer
        self._is_stale = np.zeros(num_envs, np.bool_)

    def commit(self) -> None:
        super().commit()
        if not self._is_stale.any():
            return
        self._wait_for_steps()
        derived = {name: self._in_use[name] for name in _DERIVED if name in self._in_use}
        self._physics.set_own_values(self._accepted | derived, np.flatnonzero(self._is_stale))
        for source, name in zip(self._task.sources, self._physics.outputs, strict=False):
            if (rows := self._accepted.get(name)) is not None:
                source.values, source.row_size = (
                    ffi.cast("double *", rows.ctypes.data),
                    rows[0].size,
                )
        self._is_stale[:] = False

    def _refuse_if_fixed(self, name: str) -> None:
        super()._refuse_if_fixed(name)
        if name not in VARIABLE:
            raise refusal([f"its own {name} in each env"])

    def _with_derived(self, chosen: Rows, envs: Any) -> Rows:
        rows = super()._with_derived(chosen, envs)
        self._physics.check(chosen)
        self._is_stale[envs if isinstance(envs, np.ndarray) else slice(None)] = True
        return rows

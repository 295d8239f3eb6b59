"""A task's description, over the lanes engine's physics."""

import copy
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library, places
from envscale.mujoco.control_task import ControlTask
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.gymnasium_task import GymnasiumTask
from envscale.mujoco.lanes.check import check_physics
from envscale.mujoco.lanes.physics import Physics, for_fallback
from envscale.mujoco.lanes.sensors import FIELDS, Wanted
from envscale.mujoco.language.program import addresses
from envscale.mujoco.task import MujocoTask

_PHYSICS = (lib.ES_MUJOCO_FORWARD, lib.ES_MUJOCO_COLLIDE, lib.ES_MUJOCO_SETTLE)


class _OnLanes(MujocoTask):
    """Its native engine, with a solver that converges, takes the steps that fall back."""

    def tune_model(self) -> mujoco.MjModel:
        return copy.copy(self.model)

    def move_to_lanes(self, converge: object, by_default: bool = False) -> None:
        if converge is None:
            converge = by_default
        if not isinstance(converge, bool | np.bool_):
            raise TypeError(f"converge must be True or False, not {converge!r}")
        description = self.rules.description
        with library.silenced_warnings():
            self.physics = Physics(self.model, self._outputs())
        simd = check_physics(self.physics, converge=bool(converge))
        self.tuned_model = for_fallback(self.model)
        memory = addresses(lib.ES_MUJOCO_MEMORY, 0, 1)[0]
        for (name, row), slot in self.rules.needs.varied.items():
            self.physics.add_drawn(name, row, slot - memory)
        fields = {
            "model": self.physics.pointer,
            "simd": simd,
            "sources": [self._source(name) for name in self.rules.needs.requests],
            "action_repeat": self.action_repeat,
            "step_stage": lib.ES_LANES_STAGE_VEL * description.reads_new_state,
            "reset_stage": self._reset_stage(),
        }
        self.pointer = ffi.new("es_lanes_task *", fields | self._share_the_start())

    def family(self, num_threads: int) -> Any:
        self.engine = Engine(self.rules, self.tuned_model, num_threads)
        self.engine.models.pass_on_to(self.physics.pointer)
        self.pointer.exact = self.engine.pointer
        if not (family := lib.es_lanes_new_family(self.pointer)):
            raise MemoryError
        self._family = ffi.gc(family, lib.es_lanes_free_family)
        return self._family

    def expand(self, name: str) -> NDArray[np.float64]:
        values = super().expand(name)
        for source, request in zip(self.pointer.sources, self.physics.outputs, strict=False):
            if (rows := self.engine.models.in_use.get(request)) is not None:
                source.values = places.pointer_to(rows)
                source.row_size = rows[0].size
        return values

    def physics_steps(self) -> tuple[int, int]:
        return self.pointer.counts.steps, self.pointer.counts.fallback_steps

    def _outputs(self) -> dict[str, Wanted]:
        """All that the programs request, so that both number it alike."""
        read = {name: self.rules.indices_read(name) for name in self.rules.needs.requests}
        for name, _ in self.rules.needs.varied:
            if read.get(name):
                raise UnsupportedError(
                    f"on lanes a task cannot read the {name} that it draws", engines=["native"]
                )
        return {name: read[name] if hasattr(mujoco.MjData, name) else () for name in read}

    def _source(self, name: str) -> dict[str, Any]:
        if not hasattr(mujoco.MjData, name):
            return {"values": places.pointer_to(places.model_field(self.model, name))}
        size = max(1, getattr(self.rules.needs.data, name).size)
        return {"output_size": size, "is_zero_at_reset": name == "cfrc_ext"}

    def _reset_stage(self) -> int:
        """Without a step there is no cfrc_ext, and qfrc_actuator takes no solve."""
        needs = self.rules.needs
        names = (FIELDS.keys() - {"cfrc_ext", "qfrc_actuator"}).intersection(needs.requests)
        stages = {FIELDS[name][1] for name in names} | needs.sensor_stages
        return max({lib.ES_LANES_STAGE_VEL, *stages})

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
    def __init__(self, env_id: str, *, converge: bool | None = None, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        # The Humanoids' solver stops a little short; docs/lanes.md says by how much.
        is_humanoid = env_id.startswith("Humanoid") and self._has_gymnasiums_model()
        self.move_to_lanes(converge, by_default=is_humanoid)

    def _has_gymnasiums_model(self) -> bool:
        import gymnasium.envs.mujoco

        return str(self.reference.fullpath).startswith(gymnasium.envs.mujoco.__path__[0])


class ControlOnLanes(_OnLanes, ControlTask):
    def __init__(self, env_id: str, *, converge: bool | None = None, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        self.move_to_lanes(converge)

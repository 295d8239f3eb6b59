"""A compiled task, over the lanes engine's physics."""

import copy
import math
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library, places
from envscale.mujoco.compiled_task import CompiledTask
from envscale.mujoco.control_task import ControlTask
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.gymnasium_task import GymnasiumTask
from envscale.mujoco.lanes import rays
from envscale.mujoco.lanes.check import check_physics
from envscale.mujoco.lanes.physics import Physics, for_fallback
from envscale.mujoco.lanes.sensors import FIELDS, Wanted
from envscale.mujoco.lanes.tree import Record
from envscale.mujoco.queries import TOUCHING
from envscale.mujoco.task import MujocoTask
from envscale.pool.envs import Envs

_PHYSICS = (lib.ES_MUJOCO_FORWARD, lib.ES_MUJOCO_COLLIDE, lib.ES_MUJOCO_SETTLE)


class OnLanes(MujocoTask):
    """Its native engine, with a solver that converges, takes the steps that fall back."""

    def tune_model(self) -> mujoco.MjModel:
        return copy.copy(self.model)

    def move_to_lanes(self, converge: object, by_default: bool = False) -> None:
        if converge is None:
            converge = by_default
        if not isinstance(converge, bool | np.bool_):
            raise TypeError(f"converge must be True or False, not {converge!r}")
        rules, outputs = self.rules, self._outputs()
        rangefinders = self._take_rangefinders(outputs)
        with library.silenced_warnings():
            self.physics = Physics(self.model, outputs)
        simd = check_physics(self.physics, converge=bool(converge))
        self.tuned_model = for_fallback(self.model)
        fields = {
            "model": self.physics.pointer,
            "simd": simd,
            "sources": [self._source(name) for name in outputs],
            "output_sizes": [math.prod(self.physics.shape_of(name)) for name in outputs],
            "action_repeat": self.action_repeat,
            "step_stage": lib.ES_LANES_STAGE_VEL * rules.task.reads_new_state,
            "reset_stage": self._reset_stage(),
        }
        self.pointer = ffi.new("es_lanes_task *", fields | self._share_the_start())
        self._ray_scene: rays.Scene | None = None
        if rules.casts_rays and not rays.can_cast(self.model):
            raise UnsupportedError("lanes cannot cast rays at an SDF", engines=["native"])
        if rules.casts_rays or rangefinders:
            self._ray_scene = rays.Scene(self.tuned_model, simd, rangefinders)
            self.pointer.ray_scene = self._ray_scene.pointer
            self.pointer.sensordata = list(outputs).index("sensordata") if rangefinders else 0

    def family(self, num_threads: int) -> Any:
        self.engine = Engine(self.rules, self.tuned_model, num_threads)
        self.engine.models.pass_on_to(self.physics.pointer)
        self.pointer.exact = self.engine.pointer
        if not (family := lib.es_lanes_new_family(self.pointer)):
            raise MemoryError
        self._family = ffi.gc(family, lib.es_lanes_free_family)
        return self._family

    def attach(self, envs: Envs) -> None:
        super().attach(envs)
        if self.engine.models.pointer.lanes:  # the check's pool is a native one
            drawn, sets_const = self.rules.drawn, self.rules.sets_const
            self.pointer.needs_only_invweights = self.physics.serve(envs.count, drawn, sets_const)
            self._follow_rows()

    def expand(self, name: str) -> NDArray[np.float64]:
        values = super().expand(name)
        self.pointer.needs_only_invweights = False  # the user's values may have other constants
        self._follow_rows()
        return values

    def physics_steps(self) -> tuple[int, int]:
        return self.pointer.counts.steps, self.pointer.counts.fallback_steps

    def _follow_rows(self) -> None:
        """Have programs and rays read each env's own values."""
        in_use = self.engine.models.in_use
        for source, name in zip(self.pointer.sources, self.physics.outputs, strict=False):
            if name in in_use:
                source.values = places.pointer_to(in_use[name])
                source.row_size = in_use[name][0].size
            else:  # it may have had rows in an earlier pool
                source.values, source.row_size = self._source(name).get("values", ffi.NULL), 0
        if self._ray_scene:
            self._ray_scene.follow(in_use)

    def _outputs(self) -> dict[str, Wanted]:
        """All that the programs request, so that both number it alike."""
        outputs: dict[str, Wanted] = {
            name: self.rules.indices_read(name) if hasattr(mujoco.MjData, name) else ()
            for name in self.rules.requests
        }
        return outputs | {TOUCHING: self.rules.contacts} if self.rules.contacts else outputs

    def _take_rangefinders(self, outputs: dict[str, Wanted]) -> list[Record]:
        """Out of the outputs, since they are read after lanes' steps."""
        read = set(outputs.get("sensordata") or ())
        found = [sensor for sensor in rays.rangefinders(self.model) if sensor["adr"] in read]
        if found:
            outputs["sensordata"] = read - {sensor["adr"] for sensor in found} or ()
        return found

    def _source(self, name: str) -> dict[str, Any]:
        if name != TOUCHING and not hasattr(mujoco.MjData, name):
            return {"values": places.pointer_to(places.model_field(self.model, name))}
        return {"is_zero_at_reset": name == "cfrc_ext" and not self.rules.pointer.ctrl}

    def _reset_stage(self) -> int:
        """qfrc_actuator takes no solve. Gymnasium's tasks have no cfrc_ext without a step."""
        rules, is_users = self.rules, bool(self.rules.pointer.ctrl)
        if self.rules.contacts:
            return int(lib.ES_LANES_STAGE_ACC)
        if not (is_users or self.physics.pointer.sensor_count or rules.sensor_stages):
            return int(lib.ES_LANES_STAGE_NONE)
        names = (FIELDS.keys() - {"qfrc_actuator"}).intersection(rules.requests)
        stages = {FIELDS[name][1] for name in names if not self._source(name)["is_zero_at_reset"]}
        return max({lib.ES_LANES_STAGE_VEL, *stages, *rules.sensor_stages})

    def _share_the_start(self) -> dict[str, Any]:
        """MuJoCo serves a start that asks for physics, but for all but the first of the steps
        in which a robot settles: nothing after those reads or moves it."""
        start = self.rules.pointer.start
        steps = [start.instructions[i] for i in range(start.length)]
        fields = {"starts_in_mujoco": any(step.operation in _PHYSICS for step in steps)}
        is_settling = len(steps) > 1 and steps[-2].operation == lib.ES_MUJOCO_SETTLE
        if not is_settling or not _sets_only_the_time(start) or self.rules.pointer.frame_skip > 1:
            return fields
        left, steps[-2].detail = steps[-2].detail - 1, 1
        return fields | {"settling_steps": left}


def _sets_only_the_time(program: Any) -> bool:
    """In its last instruction."""
    last = program.instructions[program.length - 1]
    copy_of_constants = lib.ES_MUJOCO_COPY, lib.ES_MUJOCO_STATE, lib.ES_MUJOCO_CONSTANTS, 1
    operands = program.operands[last.first]
    is_copy = (last.operation, last.detail, last.other, last.count) == copy_of_constants
    return is_copy and (operands.to, operands.b) == (0, 1)


class GymnasiumOnLanes(OnLanes, GymnasiumTask):
    def __init__(self, env_id: str, *, converge: bool | None = None, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        # The Humanoids' solver stops a little short; docs/benchmarks.md says by how much.
        is_humanoid = env_id.startswith("Humanoid") and self._has_gymnasiums_model()
        self.move_to_lanes(converge, by_default=is_humanoid)

    def _has_gymnasiums_model(self) -> bool:
        import gymnasium.envs.mujoco

        return str(self.reference.fullpath).startswith(gymnasium.envs.mujoco.__path__[0])


class ControlOnLanes(OnLanes, ControlTask):
    def __init__(self, env_id: str, *, converge: bool | None = None, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        self.move_to_lanes(converge)


class CompiledOnLanes(OnLanes, CompiledTask):
    def __init__(self, env_id: str, *, converge: bool | None = None, **kwargs: Any) -> None:
        super().__init__(env_id, **kwargs)
        self.move_to_lanes(converge, by_default=self.reference.task.converge)

"""What Gymnasium's and dm_control's tasks need beyond a user's, to give their originals' bits.

They are only ever compiled: the process engine runs the originals.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import mujoco
import numpy as np

from envscale.mujoco.language.compiler.graph import Op
from envscale.mujoco.language.env import Array, Declared, Env, Shape
from envscale.mujoco.language.layout import TRACKED_COUNT, Layout, Place, Space
from envscale.mujoco.language.task import Task
from envscale.mujoco.language.tracing.array import Traced, lift
from envscale.mujoco.language.tracing.tracer import Tracer

_SPARE_NORMAL = "spare normal"


class BuiltinTask(Task):
    """Its action is the controls. Its memory lasts until the next seed, and it may give NaN."""

    draws_from_random_state: ClassVar[bool] = False  # NumPy's legacy generator, in place of PCG64
    shared_fields: ClassVar[tuple[str, ...]] = ()  # read from `env.model`: no env may change them

    def __init__(self) -> None:
        """The model comes later, from the original env."""

    def on(self, model: mujoco.MjModel, substeps: int) -> Self:
        task = copy.copy(self)
        task.model, task.substeps, task.observation_dtype = model, substeps, np.dtype(np.float64)
        return task

    def tracked(self, env: Env) -> Array | None:
        """What the next step finds as `env.tracked_before`."""
        return None

    def settings(self) -> list[int]:
        """Those that decide what an env's saved bytes mean."""
        return []


class BuiltinTracer(Tracer):
    def __init__(self, layout: Layout, task: BuiltinTask) -> None:
        super().__init__(layout)
        self._is_legacy = task.draws_from_random_state

    def standard_normal(self, shape: Shape) -> Traced:
        if not self._is_legacy:
            return super().standard_normal(shape)
        self.layout.keep(Space.MEMORY, _SPARE_NORMAL, range(2))
        return self.draws(Op.NORMAL, shape, Place(Space.MEMORY, _SPARE_NORMAL, 0))

    def require_finite(self, value: Array, what: str) -> None:
        pass


class BuiltinEnv(Env):
    """A reset may read outputs, once it has called `forward`."""

    _backend: BuiltinTracer

    def __init__(self, task: BuiltinTask, tracer: BuiltinTracer, declared: Declared) -> None:
        super().__init__(task.model, task.substeps, tracer, declared)

    def _field(self, name: str) -> Array:
        if name == "ctrl":
            return self._backend.array(Space.ROW, "controls", (self.model.nu,), False)
        if name == "time":
            return self._backend.field(name, writable=True)
        return super()._field(name)

    def _require_physics(self, name: str) -> None:
        pass

    def tracked_before(self, size: int) -> Array:
        if size > TRACKED_COUNT:
            return self.memory("tracked", size)
        return self._backend.array(Space.ROW, "tracked", (size,), True)

    def action_cost(self, weight: Any) -> Array:
        """`weight * np.sum(np.square(action))`, in the precision that the user gave the action."""
        single, double = (weight * np.sum(self.ctrl.astype(x) ** 2) for x in (np.float32, float))
        return np.where(Traced(self._backend.graph.add(Op.WAS_FLOAT32), bool), single, double)

    # For a reset

    def vary(self, name: str, row: int | str) -> Array:
        """A row of any field of the model, to write. Nothing is derived from it anew."""
        if isinstance(row, str):
            row = getattr(self.model, name.partition("_")[0])(row).id
        values = self._backend.field(name, writable=True)[row, ...]
        first = int(row) * values.size
        self._backend.layout.keep_model_values(name, range(first, first + values.size))
        return values

    def randint(self, below: int) -> Array:
        """`RandomState.randint`"""
        return self._backend.draws(Op.INTEGER, (), below - 1)

    @contextlib.contextmanager
    def when(self, condition: Array) -> Iterator[None]:
        """Its draws and physics happen only if so. No value that it makes can be used after it."""
        skips = lift(~condition).values.item()
        with self._backend.barrier() as graph:
            jump = graph.add(Op.JUMP, skips)
        yield
        with self._backend.barrier() as graph:
            jump.detail = graph.block

    def retry(self, attempt: Callable[[], Array]) -> None:
        """Do it again for as long as it returns true. Only the env's arrays pass between turns."""
        with self._backend.barrier() as graph:
            beginning = graph.block
        repeats = lift(attempt()).values.item()
        with self._backend.barrier() as graph:
            graph.add(Op.JUMP, repeats, detail=beginning)

    def restart(self) -> None:
        """`mj_resetData`"""
        with self._backend.barrier():
            self._backend.deliver("state", [self._backend.layout.initial_state()])

    def forward(self) -> None:
        """`mj_forward`"""
        self._simulate(Op.FORWARD)

    def has_contacts(self) -> Array:
        """As after `forward`, which is spared where it would leave nothing else behind."""
        return self._simulate(Op.FORWARD if _forward_changes_state() else Op.COLLIDE) > 0

    def settle(self, steps: int) -> None:
        """Steps with no action. The first has the forces of the last `forward`'s pose."""
        self._simulate(Op.SETTLE, steps)

    def _simulate(self, op: Op, steps: int | None = None) -> Array:
        with self._backend.barrier() as graph:
            contact_count = graph.add(op, detail=steps)
        return Traced(contact_count)


@functools.cache
def _forward_changes_state() -> bool:
    """Older releases of MuJoCo keep the solver's warm start from every mj_forward."""
    ball = '<body><freejoint/><geom size="1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{ball}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return bool(data.qacc_warmstart.any())

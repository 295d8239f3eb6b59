"""How a task is described: functions of one env, written as if in NumPy.

They run once, at `make`, on recording arrays (values.py). What they did becomes the programs that
either physics engine runs for every env, and what they read is their request to the physics.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import lib
from envscale.mujoco import places
from envscale.mujoco.language.program import Addresses, Program, Tables, addresses
from envscale.mujoco.language.values import Value, as_value, join, reduction

STATE_PARTS = int(mujoco.mjtState.mjSTATE_FULLPHYSICS) | int(mujoco.mjtState.mjSTATE_WARMSTART)

Infos = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    reward: Any
    terminated: Any = False
    infos: Infos = field(default_factory=dict)


class Description(ABC):
    # False: the outputs that a step reads are as mj_step and mj_rnePostConstraint leave them, from
    # before the last integration, as in Gymnasium. True: what depends only on positions and
    # velocities is of the new state, and a reset has no actuation, as in dm_control.
    reads_new_state: ClassVar[bool]
    draws_from_random_state: ClassVar[bool]  # NumPy's legacy generator, in place of PCG64
    shared_fields: ClassVar[
        tuple[str, ...]
    ] = ()  # read from `env.model`, so no env may change them

    @abstractmethod
    def start(self, env: "Env") -> None:
        """Draw the first state, by changing the model's initial one."""

    @abstractmethod
    def observe(self, env: "Env") -> Value | Mapping[str, Value]: ...

    @abstractmethod
    def score(self, env: "Env") -> Outcome:
        """After a step."""

    def track(self, env: "Env") -> Value | None:
        """What `score` finds as `env.tracked`, and from the step before as `env.tracked_before`."""
        return None

    def describe(self, env: "Env") -> Infos:
        """The infos that a reset has too."""
        return {}

    def layout(self, env: "Env") -> list[int]:
        """The settings that decide what an env's saved bytes mean."""
        return []


class Needs:
    """What the functions of one description ask for, all told."""

    def __init__(self, model: mujoco.MjModel, description: Description) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.description = description
        self.tables = Tables()
        self.initial_state = np.empty(mujoco.mj_stateSize(model, STATE_PARTS))
        mujoco.mj_getState(model, self.data, self.initial_state, STATE_PARTS)
        self.requests: list[str] = []  # fields of mjData and mjModel
        self.sensor_stages: set[int] = set()
        self.varied: dict[tuple[str, int], Addresses] = {}  # (field, row): its copy in the memory
        self.initial_memory: list[float] = []
        self._slots: dict[str, Addresses] = {}

    def request(self, name: str) -> Addresses:
        template = places.array(self.model, self.data, name)
        self.requests += [] if name in self.requests else [name]
        array = lib.ES_MUJOCO_REQUESTED + self.requests.index(name)
        return addresses(array, 0, template.size).reshape(template.shape)

    def slot(self, name: str, initial: NDArray[np.float64]) -> Addresses:
        if name not in self._slots:
            slot = addresses(lib.ES_MUJOCO_MEMORY, len(self.initial_memory), initial.size)
            self._slots[name] = slot.reshape(initial.shape)
            self.initial_memory += initial.ravel().tolist()
        return self._slots[name]


class Env:
    """One env, as a description sees it. Any array of mjData or mjModel is an attribute.

    `model` is the model as loaded, for what no env can change, such as the joints' ranges.
    """

    tracked: Value
    tracked_before: Value

    def __init__(self, needs: Needs, frame_skip: int) -> None:
        self._needs = needs
        self.model = model = needs.model
        self.dt = model.opt.timestep * frame_skip
        self.program = Program(needs.tables)
        self._state = self._at(addresses(lib.ES_MUJOCO_STATE, 0, needs.initial_state.size))
        self.time = self._state[:1]
        self.qpos_and_qvel = self._state[1:][: model.nq + model.nv]
        self.qpos, self.qvel = self.qpos_and_qvel[: model.nq], self.qpos_and_qvel[model.nq :]
        self.act = self._state[1 + model.nq + model.nv :][: model.na]
        self.action = self._at(addresses(lib.ES_MUJOCO_CONTROLS, 0, model.nu))

    # Reading

    def __getattr__(self, name: str) -> Value:
        value = self._at(self._needs.request(name))
        return value.reshape(-1, 3, 3) if name.endswith("xmat") else value

    @property
    def gravity(self) -> Value:
        return self._at(self._needs.request("opt.gravity"))

    def body(self, *names: str | int) -> "Parts":
        return Parts(self, "body", names)

    def geom(self, *names: str) -> "Parts":
        return Parts(self, "geom", names)

    def site(self, *names: str) -> "Parts":
        return Parts(self, "site", names)

    def light(self, *names: str) -> "Parts":
        return Parts(self, "light", names)

    def joint(self, *names: str | int) -> "Joints":
        joints = [self.model.joint(name) for name in names]
        views = [self._needs.data.joint(joint.id) for joint in joints]
        spans = list(zip(joints, views, strict=True))
        return Joints(
            join(*(self.qpos[joint.qposadr[0] :][: view.qpos.size] for joint, view in spans)),
            join(*(self.qvel[joint.dofadr[0] :][: view.qvel.size] for joint, view in spans)),
        )

    def sensor(self, *names: str | int) -> Value:
        """Their values, one after another."""
        sensors = [self.model.sensor(name) for name in names]
        self._needs.sensor_stages.update(int(sensor.needstage[0]) for sensor in sensors)
        return join(*(self.sensordata[sensor.adr[0] :][: sensor.dim[0]] for sensor in sensors))

    def action_cost(self, weight: Any) -> Value:
        """`weight * np.sum(np.square(action))`, in the precision that the user gave the action."""
        stays_float32 = isinstance(weight * np.float32(1), np.float32)
        return reduction(lib.ES_MUJOCO_ACTION_COST, self.action, weight, detail=stays_float32)

    def memory(self, name: str, size: int = 1) -> Value:
        """Values that the env keeps from step to step. A seed clears them."""
        return self._at(self._needs.slot(name, np.zeros(size)))

    def vary(self, name: str, row: int) -> Value:
        """A row of a model's field that this env has for itself, for `start` to write."""
        slot = self._needs.slot(f"{name} {row}", np.asarray(getattr(self.model, name)[row]))
        self._needs.varied[name, row] = slot
        return self._at(slot)

    # Drawing, in `start`

    def random(self, *shape: int) -> Value:
        return self._produce(lib.ES_MUJOCO_RANDOM, shape)

    def uniform(self, low: Any, high: Any, *shape: int) -> Any:
        low, high = (x if isinstance(x, Value) else np.asarray(x, np.float64) for x in (low, high))
        return low + (high - low) * self.random(*(shape or low.shape))

    def normal(self, *shape: int) -> Value:
        if not self._needs.description.draws_from_random_state:
            return self._produce(lib.ES_MUJOCO_NORMAL, shape)
        return self._produce(lib.ES_MUJOCO_NORMAL, shape, self.memory("spare normal", 2)[0])

    def integer(self, below: int) -> Value:
        return self._produce(lib.ES_MUJOCO_INTEGER, (), detail=below - 1)

    # Control and physics, in `start`

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        self._produce(lib.ES_MUJOCO_JUMP, (), ~condition)
        jump = self.program.position() - 1
        yield
        self.program.aim_jump(jump)

    def retry(self, attempt: Callable[[], Value]) -> None:
        """Do it again for as long as it returns true."""
        beginning = self.program.position()
        self._produce(lib.ES_MUJOCO_JUMP, (), attempt(), detail=beginning)

    def restart(self) -> None:
        """`mj_resetData`"""
        self._state[:] = self._needs.initial_state

    def forward(self) -> None:
        """`mj_forward`"""
        self._produce(lib.ES_MUJOCO_FORWARD, ())

    def has_contacts(self) -> Any:
        """As after `forward`, which is spared where it would leave nothing else behind."""
        operation = lib.ES_MUJOCO_FORWARD if _forward_changes_state() else lib.ES_MUJOCO_COLLIDE
        return self._produce(operation, ()) > 0

    def settle(self, steps: int) -> None:
        """Steps with no action. The first has the forces of the last `forward`'s pose."""
        self._produce(lib.ES_MUJOCO_SETTLE, (), detail=steps)

    def value(self, given: Any) -> Value:
        return as_value(self.program, given)

    def copy(self, value: Value) -> Value:
        """One that stays as it is when `value` is written to."""
        return self._produce(lib.ES_MUJOCO_COPY, value.shape, value)

    def _at(self, where: Addresses) -> Value:
        return Value(self.program, where)

    def _produce(
        self, operation: int, shape: tuple[int, ...], *inputs: Value, detail: int = 0
    ) -> Value:
        to = self.program.scratch(math.prod(shape)).reshape(shape)
        sources = (np.broadcast_to(each.addresses, shape) for each in inputs)
        self.program.emit(operation, to, *sources, detail=detail)
        return self._at(to)


@dataclass(frozen=True)
class Joints:
    qpos: Value
    qvel: Value


class Parts:
    """Bodies, geoms, sites or lights, with the attributes of MuJoCo's named views: `xpos`, `size`.

    An attribute has a row for each part, or is the row itself if there is one.
    """

    def __init__(self, env: Env, kind: str, names: tuple[str | int, ...]) -> None:
        self._env, self._kind = env, kind
        ids = [getattr(env.model, kind)(name).id for name in names]
        self._rows: Any = ids if len(ids) > 1 else ids[0]

    def __getattr__(self, name: str) -> Value:
        is_bare = self._kind == "body" and not hasattr(self._env.model, f"body_{name}")
        value: Value = getattr(self._env, name if is_bare else f"{self._kind}_{name}")
        return value[self._rows]

    def vary(self, name: str) -> Value:
        return self._env.vary(f"{self._kind}_{name}", self._rows)


@functools.cache
def _forward_changes_state() -> bool:
    """Older releases of MuJoCo keep the solver's warm start from every mj_forward."""
    ball = '<body><freejoint/><geom size="1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{ball}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return bool(data.qacc_warmstart.any())

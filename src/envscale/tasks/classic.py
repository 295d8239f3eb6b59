"""Gymnasium's classic-control tasks."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.pool.task import Task
from envscale.tasks import registry, ufuncs
from envscale.tasks.reference import GYMNASIUM, Check, check_task


@dataclass(frozen=True)
class _Kind:
    code: int
    options: Mapping[str, float]  # of reset, with their defaults
    edges: Sequence[tuple[float, ...]]  # states on both sides of each ending, and past each bound


_CARTPOLE = _Kind(
    lib.ES_CARTPOLE,
    {"low": -0.05, "high": 0.05},
    [(x, 0, 0, 0) for x in (-2.41, -2.39, 2.39, 2.41)]
    + [(0, 0, angle, 0) for angle in (-0.21, -0.209, 0.209, 0.21)],
)
_ACROBOT = _Kind(
    lib.ES_ACROBOT,
    {"low": -0.1, "high": 0.1},
    [(2.1, 0, 0, 0), (2.3, 0, 0, 0), (3, 1, 20, 40), (-3, -1, -20, -40)],
)
_VALLEY = {"low": -0.6, "high": -0.4}
_SLOPES = [(-1.19, -0.08), (0.59, 0.08), *((x, 0.02) for x in (0.425, 0.44, 0.475, 0.49))]
_KINDS = {
    "Acrobot-v1": _ACROBOT,
    "CartPole-v0": _CARTPOLE,
    "CartPole-v1": _CARTPOLE,
    "MountainCar-v0": _Kind(lib.ES_MOUNTAIN_CAR, _VALLEY, _SLOPES),
    "MountainCarContinuous-v0": _Kind(lib.ES_MOUNTAIN_CAR_CONTINUOUS, _VALLEY, _SLOPES),
    "Pendulum-v1": _Kind(lib.ES_PENDULUM, {"x_init": math.pi, "y_init": 1.0}, [(2, 9), (-5, -9)]),
}
_checked: set[str] = set()


def create(env_id: str, **kwargs: Any) -> Task:
    if kwargs.get("render_mode") not in (None, "rgb_array"):
        raise UnsupportedError("the native engine renders only with render_mode='rgb_array'")
    spec = dataclasses.replace(  # whatever a user has registered under this id
        gymnasium.registry.get(env_id) or EnvSpec(env_id),
        entry_point=registry.entries()[env_id].entry_point,
        kwargs={},
        additional_wrappers=(),
    )
    task = _ClassicTask(_KINDS[env_id], gymnasium.make(spec, **kwargs))
    if (rules := task.rules()) not in _checked:  # the check takes longer than the rest of `make`
        task.check()
        _checked.add(rules)
    return task


class _ClassicTask(Task):
    """The Python env checks the keyword arguments, gives the spaces and draws the frames."""

    def __init__(self, kind: _Kind, reference: gymnasium.Env[Any, Any]) -> None:
        assert reference.spec is not None
        self._kind = kind
        self._reference: Any = reference.unwrapped
        self.spec = reference.spec
        self.identity = reference.spec.id
        self.max_episode_steps = reference.spec.max_episode_steps
        self.observation_space = reference.observation_space
        self.action_space = reference.action_space
        self.metadata = reference.metadata
        self.render_mode = reference.render_mode
        self._constants = ffi.new("es_classic_constants *")
        self._constants.default_options = list(kind.options.values())
        self._constants.sutton_barto_reward = bool(self.spec.kwargs.get("sutton_barto_reward"))
        self._constants.goal_velocity = self._number("goal_velocity")
        self._constants.gravity = self._number("g")
        if kind.code == lib.ES_ACROBOT:
            self._constants.float32_sin = ufuncs.inner_loop(np.sin, "f->f")
            self._constants.float32_cos = ufuncs.inner_loop(np.cos, "f->f")

    def rules(self) -> str:
        """What a check's verdict depends on. A user may change the constants on a class."""
        env_class = type(self._reference)
        constants = [v for v in vars(env_class).values() if isinstance(v, Real | str | list)]
        assert self.spec is not None
        switches = [name for name, value in self.spec.kwargs.items() if value]
        return repr((env_class, constants, switches))

    def check(self) -> Check:
        moves = [functools.partial(self._move, state) for state in self._kind.edges]
        check = Check(f"the native {self.identity}", GYMNASIUM)
        return check_task(check, self, self._reference, moves)

    def _move(self, state: tuple[float, ...], _: object) -> None:
        ids = np.zeros(1, np.int32)
        copies = self.envs.copy_out("check", ids)
        self._state_in(copies.envs[0])[:] = self._reference.state = np.array(state, np.float64)
        self.envs.copy_in(ids, copies)

    def _state_in(self, env: NDArray[np.uint8]) -> NDArray[np.float64]:
        return env.view(np.float64)[: len(self._kind.edges[0])]

    def _number(self, name: str) -> float:
        value = getattr(self._reference, name, 0.0)
        if isinstance(value, np.floating) and value.dtype != np.float64:
            raise UnsupportedError(f"{name} is a {value.dtype}: the native engine takes a float")
        if not isinstance(value, int | float | np.integer) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value!r}")
        return float(value)

    def family(self, num_threads: int) -> Any:
        return ffi.new("es_family *", lib.es_classic_family(self._kind.code, self._constants))

    def reset_options(self, options: Mapping[str, Any]) -> Sequence[float]:
        given = {name: options.get(name, default) for name, default in self._kind.options.items()}
        try:
            first, second = (float(value) for value in given.values())
        except (TypeError, ValueError):
            raise ValueError(f"reset options must be numbers, not {given}") from None
        widths = (second - first,) if "low" in given else (2 * first, 2 * second)
        if not all(0 <= width < math.inf for width in widths):
            raise ValueError(f"reset options must give a finite range from low to high: {given}")
        return first, second

    def render(self, env: NDArray[np.uint8]) -> Any:
        self._reference.state = self._state_in(env).copy()
        if self._kind.code == lib.ES_PENDULUM:
            torque = env.view(np.float64)[2]
            self._reference.last_u = None if math.isnan(torque) else torque
        return self._reference.render()

    def close(self) -> None:
        self._reference.close()

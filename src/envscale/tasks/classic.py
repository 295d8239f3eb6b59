"""Gymnasium's classic-control tasks."""

import ctypes
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.pool.task import Task
from envscale.tasks import registry


@dataclass(frozen=True)
class _Kind:
    code: int
    state_size: int
    options: Mapping[str, float]  # of reset, with their defaults


_CARTPOLE = _Kind(lib.ES_CARTPOLE, 4, {"low": -0.05, "high": 0.05})
_VALLEY = {"low": -0.6, "high": -0.4}
_KINDS = {
    "Acrobot-v1": _Kind(lib.ES_ACROBOT, 4, {"low": -0.1, "high": 0.1}),
    "CartPole-v0": _CARTPOLE,
    "CartPole-v1": _CARTPOLE,
    "MountainCar-v0": _Kind(lib.ES_MOUNTAIN_CAR, 2, _VALLEY),
    "MountainCarContinuous-v0": _Kind(lib.ES_MOUNTAIN_CAR_CONTINUOUS, 2, _VALLEY),
    "Pendulum-v1": _Kind(lib.ES_PENDULUM, 2, {"x_init": math.pi, "y_init": 1.0}),
}
# Acrobot keeps its constants on its class, where a user may change them for all envs.
_ACROBOT_IN_C: Mapping[str, Any] = {
    **dict.fromkeys(("LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI"), 1.0),
    **dict.fromkeys(("LINK_COM_POS_1", "LINK_COM_POS_2"), 0.5),
    "MAX_VEL_1": 4 * math.pi,
    "MAX_VEL_2": 9 * math.pi,
    "AVAIL_TORQUE": [-1, 0, 1],
    "dt": 0.2,
    "torque_noise_max": 0,
    "book_or_nips": "book",
}


def create(env_id: str, **kwargs: Any) -> Task:
    if kwargs.get("render_mode") not in (None, "rgb_array"):
        raise UnsupportedError("the native engine renders only with render_mode='rgb_array'")
    spec = dataclasses.replace(  # whatever a user has registered under this id
        gymnasium.registry.get(env_id) or EnvSpec(env_id),
        entry_point=registry.entries()[env_id].entry_point,
        kwargs={},
        additional_wrappers=(),
    )
    return _ClassicTask(_KINDS[env_id], gymnasium.make(spec, **kwargs))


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
            for name, value in _ACROBOT_IN_C.items():
                if not np.array_equal(getattr(self._reference, name), value):
                    raise UnsupportedError(f"AcrobotEnv.{name} has been changed from {value}")
            self._constants.float32_sin = _float32_loop(np.sin)
            self._constants.float32_cos = _float32_loop(np.cos)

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
        state = env[:32].view(np.float64)
        self._reference.state = state[: self._kind.state_size].copy()
        if self._kind.code == lib.ES_PENDULUM:
            self._reference.last_u = None if math.isnan(state[2]) else state[2]
        return self._reference.render()

    def close(self) -> None:
        self._reference.close()


class _UfuncStart(ctypes.Structure):
    """The first fields of PyUFuncObject, which are part of NumPy's C interface."""

    _fields_ = (
        ("object_header", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def _float32_loop(ufunc: np.ufunc) -> dict[str, Any]:
    """The `es_numpy_loop` that `ufunc` runs on float32 values."""
    start = _UfuncStart.from_address(id(ufunc))
    is_known = (start.nin, start.nout, start.nargs, start.ntypes) == (1, 1, 2, ufunc.ntypes)
    if not is_known or "f->f" not in ufunc.types:
        raise UnsupportedError(f"cannot find the float32 {ufunc.__name__} of this NumPy")
    index = ufunc.types.index("f->f")
    data = start.data[index] if start.data else None
    return {
        "run": ffi.cast("void *", start.functions[index]),
        "data": ffi.cast("void *", data or 0),
    }

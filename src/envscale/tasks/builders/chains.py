"""A build's wrappers as three chains, each cut where it calls a Python function.

What lies between the task and the first function runs on the pool's threads. The functions need
the GIL, so they, and the wrappers outside them, run on the calling thread.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.tasks.builders.functions import Function, enclose_the_same, is_elementwise
from envscale.tasks.builders.layers import Layer

Array = NDArray[Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_TYPES = {_FLOAT64: lib.ES_FLOAT64, _FLOAT32: lib.ES_FLOAT32, np.dtype(np.uint8): lib.ES_UINT8}
_ARRAYS = ("low", "high", "at_zero", "at_negative_zero", "gradient", "intercept")
_NUMBERS = ("gamma", "epsilon", "frames", "time_limit", "is_monitor")


@dataclass(frozen=True)
class Form:
    """Of an observation, which is not always what its space declares."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(space: spaces.Space[Any]) -> "Form":
        return Form(np.dtype(space.dtype), space.shape or ())

    @property
    def size(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)


class Rows:
    """Some envs of a pool, with what happened to each: an `es_wrapped_rows`."""

    def __init__(self, addresses: NDArray[np.uintp], ids: Array, events: Array | None = None):
        self.ids = np.ascontiguousarray(ids, np.int32)
        self.events = np.zeros(len(ids), np.uint8) if events is None else events
        self._addresses = addresses
        self.pointer = ffi.new("es_wrapped_rows *")
        self.pointer.envs = ffi.from_buffer("uintptr_t[]", addresses)
        self.pointer.ids = ffi.from_buffer("int32_t[]", self.ids)
        self.pointer.events = ffi.from_buffer("uint8_t[]", self.events)
        self.pointer.count = len(ids)

    def select(self, rows: Array) -> "Rows":
        return Rows(self._addresses, self.ids[rows], self.events[rows])

    def read(self, offset: int, form: Form) -> Array:
        values = np.empty((len(self.ids), *form.shape), form.dtype)
        lib.es_wrapped_read(self.pointer, offset, form.size, ffi.from_buffer(values))
        return values

    def write(self, offset: int, values: Array) -> None:
        values = np.ascontiguousarray(values)
        lib.es_wrapped_write(self.pointer, offset, values[0].nbytes, ffi.from_buffer(values))


class Run:
    """Consecutive wrappers in C."""

    def __init__(self, form: Form | None = None) -> None:
        self.input_form = self.form = form  # and that of the result, in a chain of observations
        self.chain = ffi.new("es_wrapper_chain *")
        self._wrappers: list[dict[str, Any]] = []
        if form is not None:
            self.chain.input_size = form.size
            self.set_form(form)

    def append(self, wrapper: dict[str, Any]) -> None:
        self._wrappers.append(wrapper)  # which keeps its arrays alive
        self.chain.wrappers = self._table = ffi.new("es_wrapper[]", self._wrappers)
        self.chain.count = len(self._wrappers)

    def as_input(self, values: Array) -> Array:
        """A function of the user's may have returned another dtype than it did at first."""
        assert self.input_form is not None
        dtype = self.input_form.dtype
        if values.dtype != dtype and not np.can_cast(values.dtype, dtype, "same_kind"):
            raise ValueError(
                f"TransformObservation's function returned {values.dtype}, not {dtype} as at "
                "first: let it return one dtype, or pass engine='process'"
            )
        return np.ascontiguousarray(values, dtype)

    def set_form(self, form: Form) -> None:
        self.form, self.chain.output_size = form, form.size
        self.chain.widest = max(self.chain.widest, _aligned(form.size))


@dataclass
class Call:
    """A wrapper that calls Python."""

    name: str
    functions: Sequence[Function]  # one for each env
    takes_batches: bool
    form: Form | None = None  # of its result, in a chain of observations
    takes_numpy: bool = True  # or else a Python float, in a chain of outcomes

    def __post_init__(self) -> None:
        self._closures = [getattr(function, "__closure__", None) for function in self.functions]

    def __call__(self, ids: Array, values: Array) -> Array:
        if self.takes_batches and enclose_the_same(self._closures):
            return np.asarray(self.functions[0](values))
        arguments = values if self.takes_numpy else values.tolist()
        functions = self.functions
        results = [functions[i](value) for i, value in zip(ids.tolist(), arguments, strict=True)]
        return np.array(results)


class Chains:
    """Also lays out the wrappers' states, after the `task_size` bytes of the task's env."""

    def __init__(
        self,
        envs: Sequence[Sequence[Layer]],
        samples: Mapping[int, tuple[Any, Any]],
        task_form: Form,
        task_size: int,
        task_info_count: int,
    ) -> None:
        """`samples` has an argument and the result of the function of each layer that has one."""
        self._envs, self._samples = envs, samples
        self.layers = envs[0]
        self.calls: dict[int, Call] = {}  # by layer
        self.wrapped = ffi.new("es_wrapped *")
        self.wrapped.env_size = _aligned(task_size)
        self.wrapped.info_count = task_info_count
        self.wrapped.episode = self.reserve(ffi.sizeof("es_wrapped_episode"))
        self.offsets = [self.reserve(len(layer.state)) for layer in self.layers]
        self.early_statistics: list[str] = []  # the info keys that the pool's threads write
        self.late_statistics: list[str] = []

        self.action_calls, self.action_run = self._plan_actions()
        self.outcome_run, *self.late_outcomes = self._plan_outcomes()
        self.observation_run, *self.late_observations = self._plan_observations(task_form)
        self.wrapped.actions = self.action_run.chain[0]
        self.wrapped.outcomes = self.outcome_run.chain[0]
        self.wrapped.observations = self.observation_run.chain[0]

    def reserve(self, size: int) -> int:
        offset: int = self.wrapped.env_size
        self.wrapped.env_size += _aligned(size)
        return offset

    def write_states(self, rows: Rows) -> None:
        """As the builders left them."""
        for index, offset in enumerate(self.offsets):
            if self.layers[index].state:
                states = b"".join(self._envs[env_id][index].state for env_id in rows.ids)
                rows.write(offset, np.frombuffer(states, np.uint8).reshape(len(rows.ids), -1))

    def wrap_actions(self, ids: Array, actions: Array) -> Array:
        for call in self.action_calls:
            actions = call(ids, actions)
        return actions

    def wrap_outcomes(
        self,
        steps: Sequence[Run | Call],
        rows: Rows,
        rewards: Array,
        terminated: Array,
        infos: Array,
    ) -> None:
        """Changes `rewards`, and writes three columns of `infos` for each episode's statistics."""
        stepped = rows.events & lib.ES_STEPPED != 0
        for step in steps:
            if isinstance(step, Run):
                lib.es_wrap_outcomes(
                    self.wrapped,
                    step.chain,
                    rows.pointer,
                    ffi.from_buffer("double[]", rewards),
                    ffi.from_buffer("uint8_t[]", terminated),
                    ffi.from_buffer("double[]", infos),
                    infos.shape[1],
                )
            elif stepped.any():
                rewards[stepped] = step(rows.ids[stepped], rewards[stepped]).reshape(-1)

    def wrap_observations(self, steps: Sequence[Run | Call], rows: Rows, values: Array) -> Array:
        for step in steps:
            assert step.form is not None
            shape = (len(values), *step.form.shape)
            if isinstance(step, Call):
                values = step(rows.ids, values)
                if values.shape != shape:
                    raise ValueError(
                        f"{step.name}'s function returned shape {values.shape[1:]}, "
                        f"not {step.form.shape} as at first"
                    )
            elif step.chain.count == 0:
                values = values.reshape(shape)
            else:
                inputs, values = step.as_input(values), np.empty(shape, step.form.dtype)
                buffers = map(ffi.from_buffer, (inputs, values, np.empty(step.chain.widest // 4)))
                lib.es_wrap_observations(step.chain, rows.pointer, *buffers)
        return values

    def _of_chain(self, chain: str) -> list[tuple[int, Layer]]:
        return [(index, layer) for index, layer in enumerate(self.layers) if layer.chain == chain]

    def _call(self, index: int) -> Call:
        layer = self.layers[index]
        if layer.kind is None:
            functions: Any = [layers[index].function for layers in self._envs]
            call = Call(layer.name, functions, is_elementwise(functions))
        else:  # Gymnasium's own functions are the same in every env, and elementwise
            functions = [layer.function] * len(self._envs)
            call = Call(layer.name, functions, "shape" not in layer.settings)
        self.calls[index] = call
        return call

    def _wrapper(self, index: int, **fields: Any) -> dict[str, Any]:
        """The fields of the layer's `es_wrapper`."""
        layer = self.layers[index]
        wrapper = {"kind": layer.kind, "state": self.offsets[index]}
        for name, value in layer.settings.items():
            if name in _ARRAYS:
                wrapper[name] = ffi.new("double[]", value.ravel().tolist())
                wrapper["count"] = value.size
            elif name in _NUMBERS:
                wrapper[name] = value
        return wrapper | fields

    def _plan_actions(self) -> tuple[list[Call], Run]:
        """An action passes the outermost wrapper first."""
        calls: list[Call] = []
        in_c: list[int] = []
        for index, layer in self._of_chain("action"):
            keeps_dtype = all(array.dtype == _FLOAT32 for array in layer.settings.values())
            if calls or layer.kind is None or not keeps_dtype:
                calls.insert(0, self._call(index))
            else:
                in_c.insert(0, index)
        run = Run()
        for index in in_c:
            run.append(self._wrapper(index))
        return calls, run

    def _plan_outcomes(self) -> list[Any]:
        steps: list[Any] = [Run()]
        reward: Any = 0.0
        for index, layer in self._of_chain("outcome"):
            if not isinstance(reward, float | int | np.integer):
                raise UnsupportedError(
                    f"{layer.name} runs in C only on rewards that are floats, not on a "
                    f"{type(reward).__name__}: let the function inside it return float(reward)"
                )
            if layer.kind is None:
                argument, reward = self._samples[index]
                steps.append(self._call(index))
                steps[-1].takes_numpy = isinstance(argument, np.generic)
                continue
            if isinstance(steps[-1], Call):
                steps.append(Run())
            fields = {}
            if layer.kind == lib.ES_WRAP_RECORD_EPISODE:
                fields = self._plan_statistics(layer.settings["key"], is_early=len(steps) == 1)
            steps[-1].append(self._wrapper(index, **fields))
        return steps

    def _plan_statistics(self, key: str, is_early: bool) -> dict[str, Any]:
        if is_early:
            column = self.wrapped.info_count
            self.wrapped.info_count += 3
        else:
            column = 3 * len(self.late_statistics)
        (self.early_statistics if is_early else self.late_statistics).append(key)
        started = [time.monotonic()] * len(self._envs)
        return {"column": column, "started": ffi.new("double[]", started)}

    def _plan_observations(self, form: Form) -> list[Any]:
        steps: list[Any] = [Run(form)]
        for index, layer in self._of_chain("observation"):
            form = steps[-1].form
            dtype = _working_dtype(layer, form.dtype)
            if layer.kind is not None and _can_cast(form.dtype, dtype):
                if isinstance(steps[-1], Call):
                    steps.append(Run(form))
                self._plan_observation(steps[-1], index, dtype)
            elif layer.function is not None:
                result = np.asarray(self._samples[index][1])
                if result.dtype.kind not in "biuf":
                    raise UnsupportedError(
                        f"{layer.name}'s function must return an array of numbers"
                    )
                steps.append(self._call(index))
                steps[-1].form = Form(result.dtype, result.shape)
            else:
                raise UnsupportedError(f"{layer.name} does not run in C on {form.dtype} values")
        return steps

    def _plan_observation(self, run: Run, index: int, dtype: Any) -> None:
        assert run.form is not None
        layer, form = self.layers[index], run.form
        settings, count = layer.settings, math.prod(form.shape)
        shape = settings["shape"] if "shape" in settings else settings["gradient"].shape
        if math.prod(shape) != count:
            raise ValueError(f"{layer.name} expects shape {shape}, but is given {form.shape}")
        if dtype != form.dtype:
            types = {"type": _TYPES[form.dtype], "cast_type": _TYPES[dtype]}
            run.append({"kind": lib.ES_WRAP_CAST, "count": count, **types})
        run.set_form(form := Form(dtype, shape))
        if layer.kind == lib.ES_WRAP_STACK_FRAMES:
            padding = settings["padding"]
            padding = ffi.NULL if padding is None else ffi.from_buffer(padding.tobytes())
            run.append(self._wrapper(index, frame_size=form.size, padding=padding))
            run.set_form(Form(dtype, (settings["frames"], *shape)))
        elif layer.kind != lib.ES_WRAP_CAST:
            run.append(self._wrapper(index, count=count, type=_TYPES[dtype]))
        if layer.kind == lib.ES_WRAP_NORMALIZE_OBSERVATION:
            run.set_form(Form(_FLOAT32, shape))


def _working_dtype(layer: Layer, given: np.dtype[Any]) -> Any:
    """What NumPy turns the observation into for this wrapper; None if C cannot follow it."""
    if layer.kind == lib.ES_WRAP_NORMALIZE_OBSERVATION:
        return given if given in (_FLOAT32, _FLOAT64) else _FLOAT64 if given in _TYPES else None
    if layer.kind == lib.ES_WRAP_RESCALE_OBSERVATION:
        dtype = np.result_type(given, layer.settings["gradient"])
        return dtype if dtype in (_FLOAT32, _FLOAT64) else None
    return layer.settings.get("dtype", given)


def _can_cast(given: np.dtype[Any], wanted: Any) -> bool:
    return wanted is not None and (
        wanted == given or (given in _TYPES and wanted in (_FLOAT32, _FLOAT64))
    )


def _aligned(size: int) -> int:
    return -(-size // 8) * 8

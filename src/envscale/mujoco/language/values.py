"""Arrays whose arithmetic is recorded, to be done later in C with NumPy's rounding."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from envscale._native import lib
from envscale.mujoco.language import numpy_math
from envscale.mujoco.language.program import Addresses, Program

_OPERATIONS: dict[np.ufunc, int] = {
    np.negative: lib.ES_MUJOCO_NEGATE,
    np.absolute: lib.ES_MUJOCO_ABSOLUTE,
    np.sqrt: lib.ES_MUJOCO_SQRT,
    np.add: lib.ES_MUJOCO_ADD,
    np.subtract: lib.ES_MUJOCO_SUBTRACT,
    np.multiply: lib.ES_MUJOCO_MULTIPLY,
    np.divide: lib.ES_MUJOCO_DIVIDE,
    np.less: lib.ES_MUJOCO_LESS,
    np.less_equal: lib.ES_MUJOCO_LESS_EQUAL,
    np.bitwise_and: lib.ES_MUJOCO_MULTIPLY,
}
_MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}
_PARTIAL_SUMS, _LONGEST_BLOCK = 8, 128  # of NumPy's pairwise sum


class Value(NDArrayOperatorsMixin):
    """An array of doubles that each env has. Like a NumPy array, its slices are views.

    It takes arithmetic, comparisons, `&`, `~` and NumPy's functions such as `np.sin`.
    """

    def __init__(self, program: Program, addresses: Any) -> None:
        self.program = program
        self.addresses: Addresses = np.asarray(addresses)
        self.shape, self.size = self.addresses.shape, self.addresses.size

    def __getitem__(self, index: Any) -> "Value":
        return Value(self.program, self.addresses[index])

    def __setitem__(self, index: Any, source: Any) -> None:
        to = np.asarray(self.addresses[index])
        sources = np.broadcast_to(as_value(self.program, source).addresses, to.shape)
        if not np.array_equal(to, sources):
            self.program.emit(lib.ES_MUJOCO_COPY, to, sources)

    def __iter__(self) -> Iterator["Value"]:
        return (Value(self.program, row) for row in self.addresses)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Value is not known until the task runs: use where() or env.when()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = ()) -> Any:
        if method != "__call__":
            return NotImplemented
        if out:
            out[0][...] = ufunc(*inputs)
            return out[0]
        if ufunc in _MIRRORED:
            return _MIRRORED[ufunc](*reversed(inputs))
        if ufunc is np.invert:
            return 1 - self
        if ufunc is np.multiply and any(np.isscalar(each) and each == 1 for each in inputs):
            return self
        if ufunc is np.power and np.isscalar(inputs[1]) and inputs[1] == 2:
            # NumPy multiplies an array by itself, but gives a scalar to pow().
            return self * self if self.shape else _each(lib.ES_MUJOCO_POWER, *inputs)
        if ufunc in _OPERATIONS:
            return _each(_OPERATIONS[ufunc], *inputs)
        ufuncs = self.program.tables.ufuncs
        ufuncs += [] if ufunc in ufuncs else [ufunc]
        return _each(lib.ES_MUJOCO_UFUNC, inputs[0], inputs[-1], detail=ufuncs.index(ufunc))

    def reshape(self, *shape: int) -> "Value":
        return Value(self.program, self.addresses.reshape(shape))

    def transpose(self) -> "Value":
        return Value(self.program, self.addresses.T)

    def ravel(self) -> "Value":
        return self.reshape(self.size)

    def sum(self) -> Any:
        """In NumPy's order: halves if long, then eight interleaved sums, then the tail."""
        flat = self.ravel()
        if self.size > _LONGEST_BLOCK:
            half = self.size // 2 // _PARTIAL_SUMS * _PARTIAL_SUMS
            return flat[:half].sum() + flat[half:].sum()
        if self.size < _PARTIAL_SUMS:
            return functools.reduce(operator.add, flat)
        whole = self.size // _PARTIAL_SUMS * _PARTIAL_SUMS
        partial = functools.reduce(operator.add, flat[:whole].reshape(-1, _PARTIAL_SUMS))
        while partial.size > 1:
            partial = partial[::2] + partial[1::2]
        return functools.reduce(operator.add, flat[whole:], partial[0])

    def mean(self) -> Any:
        return self.sum() / self.size

    def prod(self) -> Any:
        return functools.reduce(operator.mul, self.ravel())

    def min(self) -> Any:
        return functools.reduce(lambda a, b: where(b < a, b, a), self.ravel())

    def clip(self, low: float, high: float) -> "Value":
        return _each(lib.ES_MUJOCO_CLIP, self, low, high)

    def all_inside(self, low: float, high: float) -> "Value":
        """Strictly, so NaN is outside, and so is an infinity."""
        return reduction(lib.ES_MUJOCO_ALL_INSIDE, self, low, high)

    def sum_of_squares(self, low: float = -np.inf, high: float = np.inf) -> "Value":
        """`np.sum(np.square(np.clip(self, low, high)))`"""
        return reduction(lib.ES_MUJOCO_SUM_OF_SQUARES, self, low, high)

    def dot(self, other: "Value") -> "Value":
        """Of vectors and matrices, as NumPy's BLAS rounds it."""
        fused = numpy_math.dot_is_fused(self.shape, other.shape)
        columns = other.addresses.reshape(other.shape[0], -1).T
        products = [
            sum_of_products(row, Value(self.program, column), fused=fused)
            for row in self.reshape(-1, self.shape[-1])
            for column in columns
        ]
        return join(*products).reshape(*self.shape[:-1], *other.shape[1:])

    def norm(self) -> Any:
        return np.sqrt(self.ravel().dot(self.ravel()))


def as_value(program: Program, given: Any) -> Value:
    """Of a Value, of numbers, or of a list of either."""
    if isinstance(given, Value):
        return given
    if isinstance(given, list | tuple) and any(isinstance(each, Value) for each in given):
        return Value(program, [as_value(program, each).addresses for each in given])
    return Value(program, program.constants(np.asarray(given, np.float64)))


def join(*parts: Any) -> Value:
    """The parts, flattened, one after another. Nothing is copied."""
    values = _as_values(parts)
    return Value(values[0].program, np.concatenate([each.addresses.ravel() for each in values]))


def where(condition: Value, if_true: Any, if_false: Any) -> Value:
    return _each(lib.ES_MUJOCO_SELECT, condition, if_true, if_false)


def sum_of_products(left: Value, right: Value, *, fused: bool) -> Value:
    """Added in order, with one rounding for each product if `fused`, else with two."""
    return reduction(lib.ES_MUJOCO_FUSED_DOT if fused else lib.ES_MUJOCO_DOT, left, right)


def reduction(operation: int, *inputs: Any, detail: int = 0) -> Value:
    values = _as_values(inputs)
    program = values[0].program
    to = program.scratch(1)
    program.emit(operation, to, *(each.addresses for each in values), detail=detail)
    return Value(program, to[0])


def _each(operation: int, *inputs: Any, detail: int = 0) -> Value:
    values = _as_values(inputs)
    program = values[0].program
    sources = np.broadcast_arrays(*(each.addresses for each in values))
    to = program.scratch(math.prod(sources[0].shape)).reshape(sources[0].shape)
    program.emit(operation, to, *sources, detail=detail)
    return Value(program, to)


def _as_values(inputs: tuple[Any, ...]) -> list[Value]:
    program = next(each.program for each in inputs if isinstance(each, Value))
    return [as_value(program, each) for each in inputs]

"""NumPy's ufuncs and conversions, for single values of each dtype.

A register holds a double. So a float32 is rounded after each operation, and an integer is exact up
to 2**53 and never -0.0.
"""

import inspect
import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from envscale.mujoco.language.compiler.graph import Kind, Op, TraceError, Value, current_graph

Rule = Callable[..., Value]

_DTYPES = frozenset(map(np.dtype, ("bool", "int32", "int64", "float32", "float64")))


def operation(op: Op) -> Rule:
    return lambda *inputs: current_graph().add(op, *inputs)


def _numpys(ufunc: np.ufunc, code: str = "d", kind: Kind | None = None) -> Rule:
    """NumPy's own loop, so that it rounds alike."""
    detail = ufunc, code
    return lambda *x: current_graph().add(Op.UFUNC, x[0], x[-1], detail=detail, kind=kind)


_add, _subtract, _multiply = map(operation, (Op.ADD, Op.SUBTRACT, Op.MULTIPLY))
_less, _less_equal, _equal = map(operation, (Op.LESS, Op.LESS_EQUAL, Op.EQUAL))
_not_equal, _maximum, _minimum = map(operation, (Op.NOT_EQUAL, Op.MAXIMUM, Op.MINIMUM))
_absolute, _divide, _to_float32 = map(operation, (Op.ABSOLUTE, Op.DIVIDE, Op.TO_FLOAT32))
select = operation(Op.SELECT)


def require(condition: Value, message: str) -> None:
    """Fail the env unless it holds, with the line of the task that is being traced."""
    for frame, number in traceback.walk_stack(inspect.currentframe()):
        if not str(frame.f_globals.get("__name__")).startswith(("numpy.", __package__)):
            message = f"{frame.f_code.co_filename}:{number}: {message}"
            break
    current_graph().add(Op.REQUIRE_FINITE, select(condition, 0.0, math.nan), detail=message)


def _same(x: Value) -> Value:
    return x


def _whole(ufunc: np.ufunc) -> Rule:
    return lambda *inputs: _add(_numpys(ufunc, kind=Kind.WHOLE)(*inputs), 0.0)


def _whole_division(ufunc: np.ufunc) -> Rule:
    return lambda a, b: select(_equal(b, 0.0), 0.0, _whole(ufunc)(a, b))


def _whole_power(base: Value, exponent: Value) -> Value:
    message = "an integer was raised to a negative integer power: make the base a float"
    if isinstance(exponent, float) and exponent < 0:
        raise ValueError(message)
    require(_less_equal(0.0, exponent), message)
    return _whole(np.float_power)(base, exponent)


_FOR_ALL: dict[np.ufunc, Rule] = {
    np.less: _less,
    np.less_equal: _less_equal,
    np.greater: lambda a, b: _less(b, a),
    np.greater_equal: lambda a, b: _less_equal(b, a),
    np.equal: _equal,
    np.not_equal: _not_equal,
    np.minimum: _minimum,
    np.maximum: _maximum,
    np.positive: _same,
    np.isnan: lambda x: _not_equal(x, x),
    np.isinf: lambda x: _equal(_absolute(x), math.inf),
    np.isfinite: lambda x: _less(_absolute(x), math.inf),
}
_FOR_WHOLE: dict[np.ufunc, Rule] = {
    **dict.fromkeys((np.floor, np.ceil, np.trunc), _same),
    np.fmin: _minimum,
    np.fmax: _maximum,
}
_FOR_BOOLS: dict[np.ufunc, Rule] = {
    **_FOR_WHOLE,
    **dict.fromkeys((np.logical_and, np.bitwise_and, np.multiply), _multiply),
    **dict.fromkeys((np.logical_or, np.bitwise_or, np.add), _maximum),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), _not_equal),
    **dict.fromkeys((np.logical_not, np.invert), lambda x: _equal(x, 0.0)),
    np.absolute: _same,
}
_FOR_INTEGERS: dict[np.ufunc, Rule] = {
    **_FOR_WHOLE,
    **{ufunc: _whole_division(ufunc) for ufunc in (np.floor_divide, np.remainder, np.fmod)},
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: lambda a, b: _add(_multiply(a, b), 0.0),
    np.square: lambda x: _multiply(x, x),
    np.negative: lambda x: _subtract(0.0, x),
    np.absolute: _absolute,
    np.sign: _whole(np.sign),
    np.power: _whole_power,
}
_FOR_FLOATS: dict[np.ufunc, Rule] = {
    np.negative: operation(Op.NEGATE),
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.signbit: lambda x: _less(_numpys(np.copysign)(1.0, x), 0.0),
}
_BY_KIND = {"b": _FOR_BOOLS, "i": _FOR_INTEGERS, "f": _FOR_FLOATS}
# Done on doubles and then rounded, these give what they give on float32s.
_ARITHMETIC: dict[np.ufunc, Rule] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: _divide,
    np.square: lambda x: _multiply(x, x),
    np.reciprocal: lambda x: _divide(1.0, x),
    np.sqrt: operation(Op.SQRT),
}


def rule_for(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Rule:
    """For inputs of that dtype."""
    if rule := _FOR_ALL.get(ufunc) or _BY_KIND.get(dtype.kind, {}).get(ufunc):
        return rule
    if dtype.kind == "f" and (exact := _ARITHMETIC.get(ufunc)):
        return exact if dtype == np.float64 else lambda *inputs: _to_float32(exact(*inputs))
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc
    if is_numpys and dtype.kind == "f" and f"{dtype.char * ufunc.nin}->{dtype.char}" in ufunc.types:
        return _numpys(ufunc, dtype.char)
    raise TraceError(
        f"{ufunc.__name__} of {dtype} is not in the task language: write it with NumPy's "
        "arithmetic on floats, or with &, | and ~ on bools"
    )


def conversion(source: np.dtype[Any], to: np.dtype[Any]) -> Rule | None:
    """None if the values stay as they are."""
    require_supported(to)
    if source == to or source.kind == "b":
        return None
    if to.kind == "b":
        return lambda x: _not_equal(x, 0.0)
    if to.kind == "i":
        return _whole(np.trunc) if source.kind == "f" else None
    return _to_float32 if to == np.float32 else None


def require_supported(dtype: np.dtype[Any]) -> None:
    if dtype not in _DTYPES:
        raise TraceError(
            f"this would give {dtype}, and a task has only bool, int32, int64, float32 and "
            "float64: convert the inputs with .astype(float)"
        )

"""NumPy's functions for traced arrays. Sums and products add in the order that NumPy's do."""

import functools
import math
import string
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from envscale.mujoco.language.compiler.graph import Op, TraceError, current_graph
from envscale.mujoco.language.tracing import elementwise, numpy_math
from envscale.mujoco.language.tracing.array import (
    FUNCTIONS,
    Traced,
    common_dtype,
    converted,
    each,
    holds_traced,
    lift,
)

Array = Any  # traced, plain, or nested lists of either
_Function = TypeVar("_Function", bound=Callable[..., Any])
_PARTIAL_SUMS, _LONGEST_BLOCK = 8, 128  # of NumPy's pairwise sum


def _implements(*functions: Any) -> Callable[[_Function], _Function]:
    def register(own: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, own))
        return own

    return register


# Those that only move values: NumPy runs them on the arrays of nodes.


def _rearranged(function: Any, array: Array, *args: Any, **kwargs: Any) -> Array:
    array = lift(array)
    result = function(array.values, *args, **kwargs)
    if isinstance(result, list | tuple):
        return list(map(array.rearranged, result))
    return array.rearranged(result)


def _joined(function: Any, arrays: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Traced:
    arrays = [lift(array) for array in arrays]
    dtype = np.dtype(common_dtype(*arrays) if dtype is None else dtype)
    values = [array.astype(dtype, copy=False).values for array in arrays]
    return Traced(function(values, *args, **kwargs), dtype)


def _measured(function: Any, array: Array, *args: Any, **kwargs: Any) -> Any:
    return function(lift(array).values, *args, **kwargs)


_BY_NUMPY: dict[Callable[..., Any], str] = {
    _rearranged: """reshape ravel transpose swapaxes moveaxis squeeze expand_dims broadcast_to flip
        fliplr flipud roll tile repeat delete diagonal split array_split hsplit vsplit""",
    _joined: "concatenate stack hstack vstack column_stack",
    _measured: "shape ndim size",
}
for _how, _names in _BY_NUMPY.items():
    for _function in (getattr(np, name) for name in _names.split()):
        FUNCTIONS[_function] = functools.partial(_how, _function)
for _function in (np.atleast_1d, np.atleast_2d):
    FUNCTIONS[_function] = lambda array, function=_function: _rearranged(function, array)


@_implements(np.append)
def _append(arr: Array, values: Array, axis: int | None = None) -> Traced:
    return _joined(np.concatenate, [arr, values], axis=axis)


@_implements(np.take)
def _take(a: Array, indices: Array, axis: int | None = None) -> Array:
    if not holds_traced(indices):
        return _rearranged(np.take, a, indices, axis)
    a, indices = lift(a), converted(indices, np.result_type(lift(indices).dtype, int))
    if axis is None:
        return a.ravel()[indices].copy()
    picked = np.moveaxis(a, axis, 0)[indices].copy()
    places = range(axis % a.ndim, axis % a.ndim + indices.ndim)
    return np.moveaxis(picked, range(indices.ndim), places) if indices.ndim else picked


# New arrays. Given `like=`, NumPy sends those here that have no array to dispatch on.


@_implements(np.array, np.copy)
def _array(given: Array, dtype: Any = None, *, copy: bool | None = True) -> Traced:
    array = lift(given)
    array = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
    return Traced(array.values.copy(), array.dtype) if array.is_scalar else array


@_implements(np.asarray, np.asanyarray)
def _asarray(a: Array, dtype: Any = None) -> Traced:
    return _array(a, dtype, copy=False)


@_implements(np.full)
def _full(shape: Any, fill_value: Array, dtype: Any = None) -> Traced:
    return _array(np.broadcast_to(lift(fill_value), shape).copy(), dtype)


@_implements(np.full_like)
def _full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Traced:
    a = lift(a)
    return _full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def _filled(value: int, shape: Any, dtype: Any = None, order: str = "C") -> Traced:
    return lift(np.full(shape, value, dtype or float, order))  # type: ignore[call-overload]


def _filled_like(value: int, a: Array, dtype: Any = None, *, shape: Any = None) -> Traced:
    return _full_like(a, value, dtype, shape=shape)


for _name, _value in {"zeros": 0, "empty": 0, "ones": 1}.items():
    FUNCTIONS[getattr(np, _name)] = functools.partial(_filled, _value)
    FUNCTIONS[getattr(np, f"{_name}_like")] = functools.partial(_filled_like, _value)


# Elementwise


@_implements(np.where)
def _where(condition: Array, x: Array = None, y: Array = None) -> Traced:
    if x is None or y is None:
        raise TraceError("the shape of np.where(mask) depends on the values: give it x and y too")
    dtype = common_dtype(x, y)
    arrays = converted(condition, np.dtype(bool)), converted(x, dtype), converted(y, dtype)
    return Traced(each(elementwise.select, dtype, *arrays).values, dtype)


@_implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    result = converted(default, common_dtype(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(condition, choice, result)
    return result


@_implements(np.clip)
def _clip(a: Array, a_min: Array = None, a_max: Array = None, **ends: Array) -> Array:
    low, high = ends.pop("min", a_min), ends.pop("max", a_max)
    if ends:
        raise TraceError(f"in a task, NumPy's clip takes no {min(ends)}=")
    a = lift(a).astype(common_dtype(lift(a), *(end for end in (low, high) if end is not None)))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@_implements(np.round, np.around)
def _round(a: Array, decimals: int = 0) -> Array:
    a, scale = lift(a), 10.0 ** abs(decimals)
    if a.dtype.kind == "i" and decimals >= 0:
        return a.copy()
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return rounded.astype(a.dtype)


@_implements(np.nan_to_num)
def _nan_to_num(x: Array, *, nan: Array = 0.0, posinf: Array = None, neginf: Array = None) -> Array:
    if (x := lift(x)).dtype.kind != "f":
        return x.copy()
    largest = float(np.finfo(x.dtype.name).max)
    others = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _select([np.isnan(x), x == np.inf, x == -np.inf], others, x).astype(x.dtype)[()]


@_implements(np.isclose)
def _isclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    a, b = lift(a), lift(b) * 1.0
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


FUNCTIONS[np.divmod] = lambda a, b: (a // b, a % b)


@_implements(np.searchsorted)
def _searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    a, v = lift(a), lift(v)[..., None]
    return _sum(~(a >= v if side == "left" else a > v), axis=-1)


@_implements(np.interp)
def _interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (converted(array, np.dtype(float)) for array in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size < 2:
        raise ValueError(f"interp needs xp and fp of one length over 1: {xp.shape}, {fp.shape}")
    knot = _sum(x[..., None] >= xp[1:-1], axis=-1)
    inside = (_diff(fp) / _diff(xp))[knot] * (x - xp[knot]) + fp[knot]
    ends = fp[0] if left is None else left, fp[-1] if right is None else right, fp[-1]
    return _select([x < xp[0], x > xp[-1], x == xp[-1]], ends, inside)[()]


# Reductions


def _reduction(
    combine: Callable[[Array, bool], Array], a: Array, axis: Any, keepdims: bool
) -> Array:
    """`combine` gets the values to reduce as rows, and whether they were next to each other."""
    a = lift(a)
    if not a.ndim and axis in (0, -1):  # NumPy lets that pass
        axis = None
    axes = sorted(normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim))
    count = math.prod(a.shape[number] for number in axes)
    moved = np.moveaxis(a, axes, range(len(axes)))
    result = combine(moved.reshape(count, *moved.shape[len(axes) :]), a.ndim - 1 in axes).copy()
    return np.expand_dims(result, axes) if keepdims else result


def _fold(ufunc: np.ufunc, rows: Array) -> Array:
    if len(rows):
        return functools.reduce(ufunc, rows)
    return lift(ufunc.reduce(np.empty(rows.shape, rows.dtype)))


def _pairwise_sum(rows: Array) -> Array:
    """Halves if long, then eight interleaved sums, then the tail."""
    count = len(rows)
    if count > _LONGEST_BLOCK:
        half = count // 2 // _PARTIAL_SUMS * _PARTIAL_SUMS
        return _pairwise_sum(rows[:half]) + _pairwise_sum(rows[half:])
    if count < _PARTIAL_SUMS:
        return _fold(np.add, rows)
    whole = count // _PARTIAL_SUMS * _PARTIAL_SUMS
    partial = _fold(np.add, rows[:whole].reshape(-1, _PARTIAL_SUMS, *rows.shape[1:]))
    while len(partial) > 1:
        partial = partial[::2] + partial[1::2]
    return functools.reduce(np.add, rows[whole:], partial[0])


def _accumulated(a: Array, dtype: Any, of_integers: type) -> Array:
    a = lift(a)
    return a.astype(dtype or (a.dtype if a.dtype.kind == "f" else of_integers), copy=False)


@_implements(np.sum)
def _sum(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    def add(rows: Array, are_adjacent: bool) -> Array:
        total = _pairwise_sum(rows) if are_adjacent else _fold(np.add, rows)
        return total + 0.0 if total.dtype.kind == "f" else total  # NumPy's is never -0.0

    return _reduction(add, _accumulated(a, dtype, int), axis, keepdims)


@_implements(np.prod)
def _prod(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _folded(np.multiply, _accumulated(a, dtype, int), axis, keepdims=keepdims)


def _folded(ufunc: np.ufunc, a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if ufunc in (np.logical_or, np.logical_and):
        a = converted(a, np.dtype(bool))
    return _reduction(lambda rows, _: _fold(ufunc, rows), a, axis, keepdims)


for _ufunc, _functions in {
    np.minimum: (np.min, np.amin),
    np.maximum: (np.max, np.amax),
    np.logical_or: (np.any,),
    np.logical_and: (np.all,),
}.items():
    _implements(*_functions)(functools.partial(_folded, _ufunc))


@_implements(np.count_nonzero)
def _count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _sum(converted(a, np.dtype(bool)), axis, keepdims=keepdims)


@_implements(np.mean)
def _mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    a = _accumulated(a, dtype, float)
    total = _sum(a, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


@_implements(np.var)
def _var(a: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    a = lift(a)
    total = _sum(np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / max(a.size // max(total.size, 1) - ddof, 0)


@_implements(np.std)
def _std(a: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


def _arg_best(beats: np.ufunc, a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The first of the best, or the first NaN."""

    def find(rows: Array, _: bool) -> Array:
        best, where = rows[0], _full(rows.shape[1:], 0)
        for number, row in enumerate(rows[1:], 1):
            wins = beats(row, best) | (np.isnan(row) & ~np.isnan(best))
            best, where = _where(wins, row, best), _where(wins, number, where)
        return where[()]

    return _reduction(find, a, axis, keepdims)


FUNCTIONS[np.argmin] = functools.partial(_arg_best, np.less)
FUNCTIONS[np.argmax] = functools.partial(_arg_best, np.greater)


@_implements(np.cumsum)
def _cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    sums = _accumulated(a, dtype, int).copy()
    sums = sums.ravel() if axis is None or not sums.ndim else sums
    rows = np.moveaxis(sums, axis or 0, 0)
    for number in range(1, len(rows)):
        rows[number] += rows[number - 1]
    return sums


@_implements(np.diff)
def _diff(a: Array, n: int = 1, axis: int = -1) -> Array:
    rows: Array = lift(a)
    rows = np.moveaxis(rows, axis, 0)
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if rows.dtype == bool else rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@_implements(np.trace)
def _trace(a: Array) -> Array:
    return _sum(lift(a).diagonal(), axis=-1)


# Products


def _sum_of_products(a: Array, b: Array, *, fused: bool | None) -> Array:
    """Along the last axes, in order. `fused` is None where NumPy's way is not known."""
    dtype = common_dtype(lift(a), lift(b))
    a, b = converted(a, dtype), converted(b, dtype)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-1]:
        raise ValueError(f"the axes to multiply differ in length: {a.shape[-1:]}, {b.shape[-1:]}")
    current_graph().rounds_as_numpy &= fused is not None
    total = _full(np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), 0, dtype)
    for left, right in zip(np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0), strict=True):
        if fused and dtype == np.float64:
            total = each(elementwise.operation(Op.FMA), dtype, left, right, total)
        else:
            total = left * right + total
    return total[()]


@_implements(np.matmul)
def _matmul(a: Array, b: Array) -> Array:
    a, b = lift(a), lift(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
    fused = numpy_math.dot_is_fused(a.shape, b.shape)
    if b.ndim > 1:
        b = b.swapaxes(-1, -2)
        a, b = (a[..., None, :], b[..., None, :, :]) if a.ndim > 1 else (a, b)
    return _sum_of_products(a, b, fused=fused)


@_implements(np.dot)
def _dot(a: Array, b: Array) -> Array:
    a, b = lift(a), lift(b)
    if a.ndim > 1 and b.ndim > 2:
        raise TraceError("np.dot of stacks of matrices is not in the task language: write a @ b")
    return _matmul(a, b) if a.ndim and b.ndim else a * b


FUNCTIONS[np.vecdot] = lambda a, b: _sum_of_products(a, b, fused=None)
FUNCTIONS[np.outer] = lambda a, b: lift(a).reshape(-1, 1) * lift(b).reshape(1, -1)


@_implements(np.einsum)
def _einsum(subscripts: str, first: Array, second: Array = True) -> Array:
    given, arrow, kept = str(subscripts).replace(" ", "").partition("->")
    if not arrow or not set(given + kept) <= set(f"{string.ascii_letters},"):
        raise TraceError("in a task, einsum takes letters and an arrow, as in 'ij,j->i'")
    letters = [*kept, *sorted(set(given) - set(f"{kept},"))]
    spread = []
    for own, array in zip(f"{given},".split(","), map(lift, (first, second)), strict=False):
        positions = np.arange(array.size).reshape(array.shape)
        positions = np.einsum(f"{own}->{''.join(x for x in letters if x in own)}", positions)
        missing = [number for number, letter in enumerate(letters) if letter not in own]
        spread.append(array.ravel()[np.expand_dims(positions, missing)])
    shape = np.broadcast_shapes(*(array.shape for array in spread))
    a, b = (np.broadcast_to(x, shape).reshape(*shape[: len(kept)], -1) for x in spread)
    return _sum_of_products(a, b, fused=numpy_math.einsum_is_fused())


@_implements(np.cross, np.linalg.cross)
def _cross(a: Array, b: Array) -> Array:
    a, b = lift(a), lift(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"cross needs shapes that end in 3, not {a.shape} and {b.shape}")
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return (a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead]).copy()


@_implements(np.linalg.norm)
def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = _accumulated(x, None, float)
    is_of_vectors = len(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)) == 1
    if ord is None or ord == (2 if is_of_vectors else "fro"):
        if axis is None and not keepdims:
            return np.sqrt(_matmul(x.ravel(), x.ravel()))
        return np.sqrt(_sum(x * x, axis, keepdims=keepdims))
    if not is_of_vectors or ord not in (1, np.inf):
        raise TraceError("in a task, norm takes ord=1, 2 or np.inf, and for a matrix only 'fro'")
    return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)

"""`Traced`: an array of a graph's values. NumPy itself does the shapes, views and broadcasting."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from envscale.mujoco.language.compiler.graph import Kind, Node, Op, TraceError, current_graph
from envscale.mujoco.language.tracing import elementwise

MAX_TABLE_SIZE = 2**20  # of a plain array that meets a traced one

# NumPy's functions, and its ufuncs that are not elementwise. functions.py fills it.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
_SIMPLE_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}
_VIEWING_METHODS = ("reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "diagonal")
_FUNCTION_METHODS = (
    *("sum", "prod", "mean", "std", "var", "min", "max", "any", "all", "argmin", "argmax"),
    *("cumsum", "clip", "round", "dot", "trace", "take", "repeat"),
)


class Traced(NDArrayOperatorsMixin):
    """Made from one value rather than an array of them, it is a NumPy scalar: it never changes."""

    def __init__(self, values: Any, dtype: DTypeLike = np.float64, base: "Traced | None" = None):
        self.is_scalar = not isinstance(values, np.ndarray)
        self._values: NDArray[Any] = np.array(values, object) if self.is_scalar else values
        self.dtype = np.dtype(dtype)
        is_view = base is not None and np.may_share_memory(self._values, base._values)
        self._pick: _Pick | None = base._pick if base is not None and is_view else None

    @property
    def values(self) -> NDArray[Any]:
        """Nodes and floats."""
        if self._pick:
            self._pick.refresh()
        return self._values.copy() if self.is_scalar else self._values

    shape = property(lambda self: self._values.shape)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    T = property(lambda self: self.transpose())

    def __repr__(self) -> str:
        return f"<traced {self.dtype} of shape {self.shape}; engine='process' shows the values>"

    def __format__(self, _: str) -> str:
        return repr(self)

    # Elements

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> "Traced":
        if not holds_traced(index):
            return Traced(self.values[index], self.dtype, self)
        parts, position, chosen = _traced_part(index)
        if chosen.dtype == bool:
            raise TraceError(
                "the shape of x[mask] depends on the values: write np.where(mask, x, 0)"
            )
        if chosen.ndim:
            return np.stack([self[row] for row in chosen])  # type: ignore[return-value]
        picked = _pick(self, parts, position, chosen)
        is_basic = chosen.is_scalar and not any(np.ndim(part) for part in parts)
        if is_basic and not picked.is_scalar:
            picked._pick = _Pick(self, index, picked._values)
            picked._values.flags.writeable = self._values.flags.writeable
        return picked

    def __setitem__(self, index: Any, source: Any) -> None:
        if self.is_scalar:
            raise TypeError("a number has no elements to assign to: assign to a slice of its array")
        source = lift(source).astype(self.dtype, copy=False)
        if holds_traced(index):
            _assign_at_traced(self, index, source)
            return
        # An array of objects would take a whole array as one element, where NumPy's refuse it.
        np.empty(self.shape, bool)[index] = np.empty(source.shape, bool)
        is_element = not isinstance(self.values[index], np.ndarray)
        self.values[index] = source.values.item() if is_element else source.values
        if self._pick:
            self._pick.write_back()

    # Methods

    def __getattr__(self, name: str) -> Any:
        if name in _VIEWING_METHODS:
            method = getattr(self.values, name)
            return lambda *args, **kwargs: self.rearranged(method(*args, **kwargs))
        if name in _FUNCTION_METHODS:
            return lambda *args, **kwargs: call(getattr(np, name), (self, *args), kwargs)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise TraceError(f"an array's .{name} is not in the task language: {_ADVICE}")
        raise AttributeError(f"an array has no attribute {name!r}")

    def rearranged(self, values: Any) -> "Traced":
        """With the values that one of NumPy's functions made of its own: maybe a view of them."""
        is_scalar = self.is_scalar and isinstance(values, np.ndarray) and not values.ndim
        return Traced(values.item() if is_scalar else values, self.dtype, self)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Traced":
        if rule := elementwise.conversion(self.dtype, np.dtype(dtype)):
            converted = each(rule, dtype, self)
            return converted if self.is_scalar else Traced(converted.values, dtype)
        if not copy and self.dtype == dtype:
            return self
        return Traced(self.values.item() if self.is_scalar else self.values.copy("K"), dtype)

    def copy(self) -> "Traced":
        return self if self.is_scalar else Traced(self.values.copy(), self.dtype)

    def __copy__(self) -> "Traced":
        return self.copy()

    def __deepcopy__(self, _: object) -> "Traced":
        return self.copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: int) -> "Traced":
        """Python's bools add as integers do, and its floats are doubles."""
        return Traced(self.values.item(*index), float if self.dtype.kind == "f" else int)

    # What needs the values, which are not known yet

    def __bool__(self) -> NoReturn:
        _refuse(
            "Python's if, while, and, or, not, bool, min and max cannot look at a value that "
            "differs from env to env: write np.where(condition, a, b), &, |, ~, np.minimum or "
            "np.maximum"
        )

    def __float__(self) -> NoReturn:
        _refuse(_NO_NUMBER)

    __int__ = __float__

    def __index__(self) -> NoReturn:
        raise TraceError(
            "a value that differs from env to env cannot be a length, or index a list, a dict or "
            "a plain array: write np.take(table, index, axis=0), or np.where"
        )

    __hash__ = __index__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        if self.dtype.kind == "i":
            self.__index__()
        raise TraceError(_NO_NUMBER)  # NumPy itself may catch this one, and go on

    def __round__(self, digits: int | None = None) -> Any:
        return self.round().astype(int) if digits is None else self.round(digits)

    # NumPy's protocols

    def __array_function__(self, function: Any, _: object, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **kwargs: Any
    ) -> Any:
        if method != "__call__":
            result = call(getattr(ufunc, method), inputs, kwargs)
        elif (function := getattr(np, ufunc.__name__, None)) in FUNCTIONS or ufunc.signature:
            result = call(function or ufunc, inputs, kwargs)
        elif kwargs:
            raise TraceError(f"{ufunc.__name__} cannot take {min(kwargs)}= in a task: {_ADVICE}")
        else:
            result = _apply(ufunc, inputs)
        return _deliver(result, out[0]) if out else result


_ADVICE = "write it with arithmetic, np.where, indexing and reductions, or use engine='process'"
_NO_NUMBER = (
    "a value that differs from env to env cannot become a Python number or go into a plain array: "
    "leave out float(), use np.sin for math.sin and @ for .dot, and make the array with np.stack "
    "or np.zeros(shape, like=env.qpos)"
)


def _refuse(message: str) -> NoReturn:
    """Even if the hook catches the error, since it would then take the wrong branch for ever."""
    current_graph().refusal = refusal = TraceError(message)
    raise refusal


def holds_traced(given: Any) -> bool:
    if isinstance(given, slice):
        given = given.start, given.stop, given.step
    if isinstance(given, list | tuple):
        return any(map(holds_traced, given))
    return isinstance(given, Traced)


def lift(given: Any) -> Traced:
    """Of a traced array, of plain numbers, or of nested lists of either."""
    if isinstance(given, Traced):
        return given
    if holds_traced(given):
        return np.stack([lift(part) for part in given])  # type: ignore[return-value]
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, not {type(given).__name__} {given!r:.80}")
    if array.size > MAX_TABLE_SIZE:
        raise TraceError(f"an array in a task may hold at most {MAX_TABLE_SIZE:,} values")
    values = array.astype(np.float64).astype(object)
    return Traced(
        values if isinstance(given, np.ndarray) or array.ndim else values[()], array.dtype
    )


def converted(given: Any, dtype: np.dtype[Any]) -> Traced:
    if type(given) in (int, float):
        return Traced(float(dtype.type(given)), dtype)
    if holds_traced(given):
        return lift(given).astype(dtype, copy=False)
    lift(given)  # refuses what is no number
    return lift(np.asarray(given).astype(dtype))


def common_dtype(*given: Any) -> np.dtype[Any]:
    """Python's own numbers take the precision of the others."""
    return np.result_type(*(x if type(x) in (int, float) else lift(x).dtype for x in given))


def each(rule: elementwise.Rule, dtype: DTypeLike, *inputs: Traced) -> Traced:
    """Apply a rule for single values to arrays that broadcast."""
    arrays = [array.values for array in inputs]
    if not any(array.ndim for array in arrays):
        return Traced(rule(*(array.item() for array in arrays)), dtype)
    current_graph().require_room(math.prod(np.broadcast_shapes(*(a.shape for a in arrays))))
    with np.errstate(all="ignore"):  # Python's comparisons of NaN raise the CPU's flags
        return Traced(np.frompyfunc(rule, len(arrays), 1)(*arrays), dtype)


def call(function: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", repr(function))
    if (own := FUNCTIONS.get(function)) is None:
        raise TraceError(f"NumPy's {name} is not in the task language: {_ADVICE}")
    out = kwargs.get("out")
    kwargs = {key: value for key, value in kwargs.items() if key not in ("out", "like")}
    try:
        _signature(own).bind(*args, **kwargs)
    except TypeError as error:
        raise TraceError(f"in a task, NumPy's {name} {error}") from None
    result = own(*args, **kwargs)
    return result if out is None else _deliver(result, out)


_signature = functools.cache(inspect.signature)


def _apply(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Traced:
    if ufunc.nout != 1:
        raise TraceError(f"NumPy's {ufunc.__name__} is not in the task language: {_ADVICE}")
    given = [type(x) if type(x) in (int, float) else lift(x).dtype for x in inputs]
    *dtypes, result = ufunc.resolve_dtypes((*given, None))
    elementwise.require_supported(result)
    if ufunc in _LOGICAL:
        dtypes = [result] * ufunc.nin
    arrays = [converted(x, dtype) for x, dtype in zip(inputs, dtypes, strict=True)]
    if ufunc is np.power and result.kind == "f":
        # NumPy gives scalars to C's pow(), and has short cuts for an array and a number.
        if result == np.float64 and not any(array.ndim for array in arrays):
            ufunc = np.float_power
        elif np.isscalar(inputs[1]) and inputs[1] in _SIMPLE_POWERS:
            ufunc, arrays = _SIMPLE_POWERS[inputs[1]], arrays[:1]  # type: ignore[index]
    return each(elementwise.rule_for(ufunc, dtypes[0]), result, *arrays)


def _deliver(result: Traced, out: Any) -> Traced:
    """For `out=`, and so for `+=` and the like."""
    if not isinstance(out, Traced):
        raise TraceError(
            "a value that differs from env to env cannot go into a plain array: write x = x + y "
            "for x += y, or make the array with np.zeros(shape, like=env.qpos)"
        )
    if out.is_scalar:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"{result.dtype} cannot be put in place into an array of {out.dtype}")
    if np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit the shape {out.shape}")
    out[...] = result
    return out


# Indexing by traced values

Parts = tuple[Any, ...]


def _traced_part(index: Any) -> tuple[Parts, int, Traced]:
    """The parts of an index, and the position and value of the first that is traced."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, slice) and holds_traced(part) for part in parts):
        raise TraceError(
            "a slice cannot have ends that differ from env to env: write x[start + np.arange(n)]"
        )
    position = next(number for number, part in enumerate(parts) if holds_traced(part))
    chosen = lift(parts[position])
    if chosen.dtype.kind == "f":
        raise IndexError("an index must be an integer, not a float: convert it with .astype(int)")
    if len(parts) > 1 and (chosen.ndim or chosen.dtype == bool):
        raise TraceError(
            "a traced mask or array of indices must be the whole index: write x[indices][:, 0], "
            "np.take(x, indices, axis) or np.where"
        )
    return parts, position, chosen


def _choices(array: Traced, parts: Parts, position: int, chosen: Traced) -> tuple[Any, list[Parts]]:
    """The traced index, checked and counted from the start, and the whole index for each value."""

    def axes(some: Parts) -> int:
        masks = [lift(x).ndim - 1 for x in some if np.ndim(x) and lift(x).dtype == bool]
        return sum(part is not None and part is not Ellipsis for part in some) + sum(masks)

    before, after = parts[:position], parts[position + 1 :]
    is_from_end = any(part is Ellipsis for part in before)
    if axes(parts) > array.ndim:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    length = array.shape[-1 - axes(after) if is_from_end else axes(before)]
    is_inside: Any = (-length <= chosen) & (chosen < length)
    elementwise.require(
        is_inside.values.item(), f"an index is out of bounds for an axis of size {length}"
    )
    return chosen + length * (chosen < 0), [(*before, row, *after) for row in range(length)]


def _pick(array: Traced, parts: Parts, position: int, chosen: Traced) -> Traced:
    row, indices = _choices(array, parts, position, chosen)
    options = [array[index] for index in indices]
    graph, row = current_graph(), row.values.item()
    kind = {"b": Kind.TRUTH, "f": Kind.REAL}.get(array.dtype.kind, Kind.WHOLE)
    is_row = functools.cache(lambda number: graph.add(Op.EQUAL, row, float(number)))

    def pick(values: list[Any]) -> Any:
        if not any(isinstance(value, Node) for value in values):
            return graph.add(Op.LOOKUP, row, detail=np.array(values).tobytes(), kind=kind)
        result = values[0]
        for number, value in enumerate(values[1:], 1):
            result = elementwise.select(is_row(number), value, result)
        return result

    columns = np.stack([option.values.ravel() for option in options], axis=1).tolist()
    picked = np.array(list(map(pick, columns)), object).reshape(options[0].shape)
    return Traced(picked[()] if options[0].is_scalar else picked, array.dtype)


def _assign_at_traced(array: Traced, index: Any, source: Traced) -> None:
    parts, position, chosen = _traced_part(index)
    if chosen.dtype == bool:
        if chosen.shape != array.shape[: chosen.ndim]:
            raise IndexError(f"a mask of shape {chosen.shape} does not fit {array.shape}")
        if source.ndim > array.ndim - chosen.ndim and source.size != 1:
            raise TraceError("x[mask] can only be given one value: write np.where(mask, new, x)")
        mask = chosen[(..., *[None] * (array.ndim - chosen.ndim))]
        array[...] = np.where(mask, source, array)
    elif chosen.ndim:
        rows: Any = np.broadcast_to(source.copy(), (*chosen.shape, *array.shape[1:]))
        for row, values in zip(chosen.copy(), rows, strict=True):
            array[row] = values
    else:
        row, indices = _choices(array, parts, position, chosen)
        source = source.copy()
        for number, plain in enumerate(indices):
            array[plain] = np.where(row == number, source, array[plain])


class _Pick:
    """Makes `array[traced integer]` a view, as it is in NumPy: each follows the other's changes."""

    def __init__(self, array: Traced, index: Any, values: NDArray[Any]) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        self._index = tuple(part.copy() if isinstance(part, Traced) else part for part in parts)
        self._array, self._values, self._seen = array, values.view(), array.values.copy()

    def refresh(self) -> None:
        if any(a is not b for a, b in zip(self._array.values.flat, self._seen.flat, strict=True)):
            self._values[...] = self._array[self._index].values
            self._seen = self._array.values.copy()

    def write_back(self) -> None:
        self._array[self._index] = Traced(self._values, self._array.dtype)
        self._seen = self._array.values.copy()

"""How this installation of NumPy rounds and draws, which depends on its build and on the CPU."""

import ctypes
import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.errors import UnsupportedError
from envscale.mujoco.library import function_address

_Vector = NDArray[np.float64]
_SAMPLES = 48


def _sum_of_products(left: _Vector, right: _Vector, *, fused: bool) -> float:
    total = 0.0
    for a, b in zip(left.tolist(), right.tolist(), strict=True):
        total = float(Fraction(a) * Fraction(b) + Fraction(total)) if fused else a * b + total
    return total


def _is_fused(name: str, dot: Callable[[_Vector, _Vector], Any], *shapes: tuple[int, ...]) -> bool:
    """Whether `dot` adds its products in order with one rounding each, rather than with two."""
    rng = np.random.default_rng(0)
    samples = [[rng.normal(size=shape) for shape in shapes] for _ in range(_SAMPLES)]
    for fused in (False, True):
        if all(
            np.ravel(dot(a, b)).tolist()
            == [
                _sum_of_products(row, column, fused=fused)
                for row in np.atleast_2d(a)
                for column in b.reshape(len(b), -1).T
            ]
            for a, b in samples
        ):
            return fused
    raise UnsupportedError(f"this NumPy's {name} rounds in a way that envscale does not know")


@functools.cache
def dot_is_fused(left_shape: tuple[int, ...], right_shape: tuple[int, ...]) -> bool:
    return _is_fused("dot", np.dot, left_shape, right_shape)


@functools.cache
def einsum_is_fused() -> bool:
    return _is_fused("einsum", functools.partial(np.einsum, "b,bj->j"), (14,), (14, 3))


class _UfuncHead(ctypes.Structure):
    """The beginning of NumPy's public PyUFuncObject."""

    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


@functools.cache
def inner_loop(ufunc: np.ufunc) -> dict[str, Any]:
    """An `es_mujoco_ufunc`. With AVX-512, NumPy's `exp` and others are not the C library's."""
    head = _UfuncHead.from_address(id(ufunc))
    if (head.nin, head.nout, head.ntypes) == (ufunc.nin, 1, ufunc.ntypes):
        index = ufunc.types.index("d" * ufunc.nin + "->d")
        if loop := head.functions[index]:
            data = head.data[index] if head.data else None
            return {
                "loop": ffi.cast("void *", loop),
                "data": ffi.cast("void *", data or 0),
                "inputs": ufunc.nin,
            }
    raise UnsupportedError(f"this NumPy's {ufunc.__name__} cannot be called from C")


@functools.cache
def standard_normal() -> Any:
    """The address of the function behind `Generator.standard_normal`."""
    extension = ctypes.CDLL(np.random._generator.__file__)
    return function_address(extension, "random_standard_normal")

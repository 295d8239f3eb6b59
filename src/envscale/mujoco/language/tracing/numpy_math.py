"""How this installation of NumPy rounds and draws, which depends on its build and on the CPU."""

import ctypes
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.mujoco.library import function_address
from envscale.tasks import ufuncs

_Vector = NDArray[np.float64]
_SAMPLES = 48
_MOST_PRODUCTS = 32  # BLAS adds longer vectors in another order


def _sum_of_products(left: _Vector, right: _Vector, *, fused: bool) -> float:
    total = 0.0
    for a, b in zip(left.tolist(), right.tolist(), strict=True):
        total = float(Fraction(a) * Fraction(b) + Fraction(total)) if fused else a * b + total
    return total


def _is_fused(dot: Callable[[_Vector, _Vector], Any], *shapes: tuple[int, ...]) -> bool | None:
    """Whether `dot` adds its products in order with one rounding each, or two; None if neither."""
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
    return None


@functools.cache
def dot_is_fused(left: tuple[int, ...], right: tuple[int, ...]) -> bool | None:
    """For arrays of those shapes."""
    products = math.prod(left) * math.prod(right[1:])
    is_small = max(len(left), len(right)) <= 2 and 0 < products <= _MOST_PRODUCTS
    return _is_fused(np.dot, left, right) if is_small else None


@functools.cache
def einsum_is_fused() -> bool | None:
    return _is_fused(functools.partial(np.einsum, "b,bj->j"), (14,), (14, 3))


@functools.cache
def inner_loop(ufunc: np.ufunc, code: str) -> tuple[Any, Any, int, bool]:
    """An `es_mujoco_ufunc`. With AVX-512, NumPy's `exp` and others are not the C library's."""
    return *ufuncs.inner_loop(ufunc, f"{code * ufunc.nin}->{code}"), ufunc.nin, code == "f"


@functools.cache
def standard_normal() -> Any:
    """The address of the function behind `Generator.standard_normal`."""
    extension = ctypes.CDLL(np.random._generator.__file__)
    return function_address(extension, "random_standard_normal")

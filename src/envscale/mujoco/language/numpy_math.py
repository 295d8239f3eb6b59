"""How this installation of NumPy rounds and draws, which depends on its build and on the CPU."""

import ctypes
import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.errors import UnsupportedError
from envscale.mujoco.library import function_address
from envscale.tasks import ufuncs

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


@functools.cache
def inner_loop(ufunc: np.ufunc) -> tuple[Any, Any, int]:
    """An `es_mujoco_ufunc`. With AVX-512, NumPy's `exp` and others are not the C library's."""
    return *ufuncs.inner_loop(ufunc, "d" * ufunc.nin + "->d"), ufunc.nin


@functools.cache
def standard_normal() -> Any:
    """The address of the function behind `Generator.standard_normal`."""
    extension = ctypes.CDLL(np.random._generator.__file__)
    return function_address(extension, "random_standard_normal")

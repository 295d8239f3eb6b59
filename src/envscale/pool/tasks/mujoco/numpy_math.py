"""How this installation of NumPy rounds and draws, which depends on its build and on the CPU."""

import ctypes
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale.pool.task import UnsupportedError
from envscale.pool.tasks.mujoco.library import function_address

_Vector = NDArray[np.float64]


def _sum_of_products(left: _Vector, right: _Vector, *, fused: bool) -> float:
    total = 0.0
    for a, b in zip(left.tolist(), right.tolist(), strict=True):
        total = float(Fraction(a) * Fraction(b) + Fraction(total)) if fused else a * b + total
    return total


def _is_fused(name: str, dot: Callable[[_Vector, _Vector], Any], lengths: tuple[int, ...]) -> bool:
    """Whether `dot` adds its products in order with one rounding each, rather than with two."""
    rng = np.random.default_rng(0)
    samples = [tuple(rng.normal(size=(2, length))) for length in lengths * 24]
    for fused in (False, True):
        if all(dot(a, b) == _sum_of_products(a, b, fused=fused) for a, b in samples):
            return fused
    raise UnsupportedError(f"this NumPy's {name} rounds in a way that envscale does not know")


@functools.cache
def dot_is_fused() -> bool:
    return _is_fused("dot", np.dot, (2, 3))


@functools.cache
def einsum_is_fused() -> bool:
    def weighted_sum(weights: _Vector, values: _Vector) -> Any:
        return np.einsum("b,bj->j", weights, np.stack([values] * 3, axis=1))[0]

    return _is_fused("einsum", weighted_sum, (14,))


@functools.cache
def require_libm_trigonometry() -> None:
    angles = np.random.default_rng(0).uniform(-10, 10, 2000)
    for ours, numpys in ((math.sin, np.sin), (math.cos, np.cos)):
        if [ours(angle) for angle in angles.tolist()] != numpys(angles).tolist():
            raise UnsupportedError(f"this NumPy's {ours.__name__} is not the C library's")


@functools.cache
def standard_normal() -> Any:
    """The address of the function behind `Generator.standard_normal`."""
    extension = ctypes.CDLL(np.random._generator.__file__)
    return function_address(extension, "random_standard_normal")

"""The C kernels of csrc/wrappers, and arrays made safe to hand to them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.pool.task import simd_path

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, (np.bool_, np.int64, np.float32, np.float64))

kernels = lib.es_wrapper_kernels_for(simd_path())
_C_TYPES = {
    dtype: ffi.typeof(f"{name}[]")
    for dtype, name in zip(
        (BOOL, np.dtype(np.uint8), INT64, FLOAT32, FLOAT64),
        ("uint8_t", "uint8_t", "int64_t", "float", "double"),
        strict=True,
    )
}


def buffer(array: NDArray[Any]) -> Any:
    return ffi.from_buffer(_C_TYPES[array.dtype], array)


def column(values: Any, dtype: np.dtype[Any], num_envs: int) -> Any:
    """A step's value per env, for a kernel to read."""
    array = np.ascontiguousarray(values, dtype)
    if array.shape != (num_envs,):
        raise ValueError(
            f"this wrapper needs one reward and flag per env, not an array of shape {array.shape}"
        )
    return ffi.from_buffer(_C_TYPES[dtype], array)


def own_column(array: NDArray[Any], dtype: np.dtype[Any], num_envs: int) -> Any:
    """One of a wrapper's public arrays, which the user may have replaced, for a kernel to write."""
    if array.dtype != dtype or array.shape != (num_envs,):
        raise ValueError(
            f"this wrapper's arrays must keep their shape and dtype: one is now {array.dtype} of "
            f"shape {array.shape}, not {dtype} of shape ({num_envs},)"
        )
    return ffi.from_buffer(_C_TYPES[dtype], array, True)

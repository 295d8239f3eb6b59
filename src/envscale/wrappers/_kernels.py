"""The C kernels of csrc/wrappers, and arrays made safe to hand to them."""

import operator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from envscale._native import ffi, lib

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, (np.bool_, np.int64, np.float32, np.float64))

from_buffer = ffi.from_buffer
BYTES, FLOATS, DOUBLES = map(ffi.typeof, ("uint8_t[]", "float[]", "double[]"))
_C_TYPES = {BOOL: BYTES, INT64: ffi.typeof("int64_t[]"), FLOAT32: FLOATS, FLOAT64: DOUBLES}


class UsesKernels:
    _kernels = lib.es_wrapper_kernels_for(lib.ES_SIMD_PORTABLE)  # until a check passes wider ones


def outcomes(result: tuple[Any, ...], num_envs: int) -> tuple[Any, Any, Any]:
    """A step's rewards and its two flags, for a kernel to read."""
    rewards = np.ascontiguousarray(result[1], FLOAT64)
    terminated, truncated = (
        np.ascontiguousarray(result[2], BOOL),
        np.ascontiguousarray(result[3], BOOL),
    )
    if not rewards.shape == terminated.shape == truncated.shape == (num_envs,):
        raise ValueError(
            f"this wrapper needs one reward and flag per env, not arrays of shape {rewards.shape}"
        )
    return (
        from_buffer(DOUBLES, rewards),
        from_buffer(BYTES, terminated),
        from_buffer(BYTES, truncated),
    )


class Binding:
    """A C struct that points at a wrapper's public arrays, which the user may replace."""

    def __init__(self, struct: str, dtypes: tuple[np.dtype[Any], ...]) -> None:
        self._struct, self._dtypes = struct, dtypes
        self._arrays: tuple[Any, ...] = (None,)
        self._bound: tuple[Any, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Binding, (self._struct, self._dtypes)

    def to(self, wrapper: Any, *arrays: NDArray[Any]) -> Any:
        if not all(map(operator.is_, arrays, self._arrays)):
            self._bind(wrapper.num_envs, wrapper._autoreset_mode, arrays)
        return self._bound[0]

    def _bind(self, num_envs: int, mode: AutoresetMode, arrays: tuple[Any, ...]) -> None:
        for array, dtype in zip(arrays, self._dtypes, strict=True):
            if array.dtype != dtype or array.shape != (num_envs,):
                raise ValueError(
                    "this wrapper's arrays must keep their shape and dtype: one is now "
                    f"{array.dtype} of shape {array.shape}, not {dtype} of shape ({num_envs},)"
                )
        pointers = [ffi.from_buffer(_C_TYPES[array.dtype], array, True) for array in arrays]
        fields = (num_envs, mode is AutoresetMode.SAME_STEP, *pointers)
        self._bound, self._arrays = (ffi.new(f"{self._struct} *", fields), pointers), arrays

"""NumPy's own loops, for C to call where they round otherwise than the C library's functions."""

import ctypes
from typing import Any

import numpy as np

from envscale._native import ffi
from envscale.errors import UnsupportedError


class _UfuncHead(ctypes.Structure):
    """The beginning of NumPy's public PyUFuncObject."""

    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: np.ufunc, types: str) -> tuple[Any, Any]:
    """The function and its data, as two `void *`, for `types` such as "f->f"."""
    head = _UfuncHead.from_address(id(ufunc))
    is_known = (head.nin, head.nout, head.ntypes) == (ufunc.nin, 1, ufunc.ntypes)
    if is_known and types in ufunc.types:
        index = ufunc.types.index(types)
        if loop := head.functions[index]:
            data = head.data[index] if head.data else None
            return ffi.cast("void *", loop), ffi.cast("void *", data or 0)
    raise UnsupportedError(f"this NumPy's {ufunc.__name__} cannot be called from C")

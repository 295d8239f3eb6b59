"""Rotations over leading axes. Nothing goes through BLAS, whose rounding depends on the batch."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def apply(matrix: Array, vector: Array) -> Array:
    product: Array = (matrix * vector[..., None, :]).sum(-1)
    return product


def compose(a: Array, b: Array) -> Array:
    """Of quaternions."""
    w = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdims=True)
    v = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([w, v], -1)


def conjugate(quaternion: Array) -> Array:
    return quaternion * [1, -1, -1, -1]


def axes_of(quaternion: Array) -> Array:
    """The images of the three axes, in rows."""
    w, x, y, z = np.moveaxis(quaternion, -1, 0)
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)],
        [2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)],
        [2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))

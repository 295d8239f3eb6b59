"""Rotations for a task's hooks, in ordinary NumPy. A quaternion is (w, x, y, z), as in MuJoCo.

Each function also takes arrays of them, with the components on the last axis.
"""

from typing import Any

import numpy as np

Array = Any  # NumPy's, or what stands for one while a task is compiled


def multiply(first: Array, second: Array) -> Array:
    """The rotation by `second`, and then by `first`."""
    (a, b, c, d), (w, x, y, z) = _components(first, 4), _components(second, 4)
    return _vector(
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def conjugate(quat: Array) -> Array:
    """The opposite rotation."""
    w, x, y, z = _components(quat, 4)
    return _vector(w, -x, -y, -z)


def normalize(quat: Array) -> Array:
    w, x, y, z = _components(quat, 4)
    length = np.sqrt(w * w + x * x + y * y + z * z)
    return _vector(w / length, x / length, y / length, z / length)


def rotate(quat: Array, vector: Array) -> Array:
    """From the frame that has this orientation to the world's."""
    (w, x, y, z), (a, b, c) = _components(quat, 4), _components(vector, 3)
    i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return _vector(
        a + w * i + (y * k - z * j), b + w * j + (z * i - x * k), c + w * k + (x * j - y * i)
    )


def rotate_inverse(quat: Array, vector: Array) -> Array:
    """From the world's frame to the one that has this orientation."""
    return rotate(conjugate(quat), vector)


def from_axis_angle(axis: Array, angle: Array) -> Array:
    """`axis` has unit length."""
    x, y, z = _components(axis, 3)
    sine = np.sin(angle / 2)
    return _vector(np.cos(angle / 2), x * sine, y * sine, z * sine)


def to_matrix(quat: Array) -> Array:
    """Of shape (3, 3)."""
    w, x, y, z = _components(quat, 4)
    rows = [
        _vector(w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)),
        _vector(2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)),
        _vector(2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z),
    ]
    return np.stack(rows, axis=-2)


def yaw(quat: Array) -> Array:
    """The heading of the frame's x axis, about the world's z axis."""
    w, x, y, z = _components(quat, 4)
    return np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


def angle_between(first: Array, second: Array) -> Array:
    """Of the shortest rotation from one to the other: from 0 to pi."""
    w, x, y, z = _components(multiply(conjugate(first), second), 4)
    return 2 * np.arctan2(np.sqrt(x * x + y * y + z * z), np.abs(w))


def _components(values: Array, count: int) -> list[Array]:
    if isinstance(values, list | tuple):
        values = np.stack(values)
    if values.shape[-1:] != (count,):
        raise ValueError(f"expected {count} values on the last axis, not the shape {values.shape}")
    return [values[..., index] for index in range(count)]


def _vector(*components: Array) -> Array:
    shape = np.broadcast_shapes(*(each.shape for each in components))
    return np.stack([np.broadcast_to(each, shape) for each in components], axis=-1)

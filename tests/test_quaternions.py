import mujoco
import numpy as np
import pytest

from envscale import quaternions

RNG = np.random.default_rng(0)
FIRST, SECOND = quaternions.normalize(RNG.normal(size=(2, 20, 4)))
VECTORS = RNG.normal(size=(20, 3))


def by_mujoco(function, size, *batches):
    results = np.empty((20, size))
    for result, *arguments in zip(results, *batches, strict=True):
        function(result, *arguments)
    return results


def test_each_equals_mujocos():
    axes = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    matrices = by_mujoco(mujoco.mju_quat2Mat, 9, FIRST).reshape(-1, 3, 3)
    turns = by_mujoco(mujoco.mju_subQuat, 3, FIRST, SECOND)
    pairs = [
        (quaternions.multiply(FIRST, SECOND), by_mujoco(mujoco.mju_mulQuat, 4, FIRST, SECOND)),
        (quaternions.conjugate(FIRST), by_mujoco(mujoco.mju_negQuat, 4, FIRST)),
        (quaternions.rotate(FIRST, VECTORS), by_mujoco(mujoco.mju_rotVecQuat, 3, VECTORS, FIRST)),
        (quaternions.rotate_inverse(FIRST, VECTORS), np.einsum("nji,nj->ni", matrices, VECTORS)),
        (quaternions.to_matrix(FIRST), matrices),
        (quaternions.yaw(FIRST), np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])),
        (quaternions.angle_between(FIRST, SECOND), np.linalg.norm(turns, axis=1)),
        (
            quaternions.from_axis_angle(axes, 3 * FIRST[:, 0]),
            by_mujoco(mujoco.mju_axisAngle2Quat, 4, axes, 3 * FIRST[:, 0]),
        ),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_lists_broadcast_and_a_wrong_length_is_refused():
    assert quaternions.from_axis_angle([0, 0, 1], np.zeros(5)).shape == (5, 4)
    with pytest.raises(ValueError, match="expected 4 values"):
        quaternions.rotate([0, 0, 1], FIRST[0])

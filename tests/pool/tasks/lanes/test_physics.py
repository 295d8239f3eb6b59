"""The physics alone, against MuJoCo's on random robots."""

import mujoco
import numpy as np
import pytest
from lanes_tasks import VECTOR_PATHS
from random_robots import RandomRobot

from envscale.pool.task import simd_path
from envscale.pool.tasks.lanes.physics import Physics

STATES, STEPS = 11, 2
KINDS = pytest.mark.parametrize("is_planar", [False, True], ids=["spatial", "planar"])


def robot(seed, is_planar):
    model = RandomRobot(seed, is_planar=is_planar).compile()
    physics = Physics(model, None if is_planar else seed % model.nbody)
    assert physics.pointer.is_planar == is_planar
    rng = np.random.default_rng(seed)
    qpos = np.tile(model.qpos0, (STATES, 1))
    for pose in qpos:
        mujoco.mj_integratePos(model, pose, rng.normal(size=model.nv), rng.uniform(0, 0.6))
    qvel, controls = rng.normal(0, 2, (STATES, model.nv)), rng.normal(size=(STATES, model.nu))
    return model, physics, (qpos, qvel, controls)


def assert_steps_as_mujoco(seed, is_planar):
    """Returns how many constraints were in force."""
    model, physics, starts = robot(seed, is_planar)
    ours, constraints = physics.simulate(*starts, STEPS, simd_path()), 0
    assert not any(ours.failures)
    for i, start in enumerate(zip(*starts, strict=True)):
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl = start
        mujoco.mj_step(model, data, STEPS)
        mujoco.mj_rnePostConstraint(model, data)
        constraints += data.nefc
        theirs = {"qpos": data.qpos, "qvel": data.qvel, "qacc_warmstart": data.qacc_warmstart}
        if not is_planar:
            theirs |= {"xpos": data.xpos[physics.tracked_body], "cfrc_ext": data.cfrc_ext}
        for name, expected in theirs.items():
            error = np.abs(getattr(ours, name)[i] - expected).max()
            assert error < 1e-8 * (1 + np.abs(expected).max()), f"{name}, robot {seed}, state {i}"
    return constraints


@KINDS
@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_random_robots_step_as_in_mujoco(path, is_planar, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    assert sum(assert_steps_as_mujoco(seed, is_planar) for seed in range(20)) > 1000


@pytest.mark.slow
@KINDS
def test_many_more_random_robots(is_planar):
    for seed in range(20, 120):
        assert_steps_as_mujoco(seed, is_planar)


@KINDS
@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_neighbours_leave_no_trace(path, is_planar, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    for seed in range(10):
        _, physics, starts = robot(seed, is_planar)
        starts[1][5] = np.nan
        starts[0][2, -1] = 1e200
        together = vars(physics.simulate(*starts, 30, simd_path()))
        failures = together.pop("failures")
        assert [i for i, failure in enumerate(failures) if failure] == [2, 5]
        for i in set(range(STATES)) - {2, 5}:
            alone = physics.simulate(*(rows[i : i + 1] for rows in starts), 30, simd_path())
            for name, rows in together.items():
                assert getattr(alone, name).tobytes() == rows[i].tobytes(), (seed, i, name)


def test_no_precision_is_lost_far_from_the_origin():
    _, physics, (qpos, qvel, controls) = robot(0, is_planar=True)
    near = physics.simulate(qpos, qvel, controls, 20, simd_path())
    qpos[:, 0] += 1e6
    assert np.array_equal(physics.simulate(qpos, qvel, controls, 20, simd_path()).qvel, near.qvel)

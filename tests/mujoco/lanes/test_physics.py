"""The physics alone, against MuJoCo's on random robots."""

import collections
import functools

import mujoco
import numpy as np
import pytest
from lanes_tasks import VECTOR_PATHS
from random_robots import RandomRobot, random_inputs

from envscale._native import lib
from envscale.mujoco.lanes.physics import Physics
from envscale.mujoco.lanes.rows import simulate
from envscale.mujoco.lanes.sensors import FIELDS
from envscale.pool.task import simd_path

STATES, STEPS = 11, 2
OUTPUTS = dict.fromkeys([*FIELDS, "sensordata"])
KINDS = pytest.mark.parametrize("is_planar", [False, True], ids=["spatial", "planar"])


@functools.cache
def robot(seed, is_planar):
    model = RandomRobot(seed, is_planar=is_planar).compile()
    physics = Physics(model, OUTPUTS)
    assert physics.pointer.is_planar == is_planar
    return model, physics


def starts_of(model, seed):
    rng = np.random.default_rng(seed)
    qpos = np.tile(model.qpos0, (STATES, 1))
    for pose in qpos:
        mujoco.mj_integratePos(model, pose, rng.normal(size=model.nv), rng.uniform(0, 0.6))
    sizes = {"qvel": model.nv, "ctrl": model.nu, "qfrc_applied": model.nv}
    starts = {name: rng.normal(0, 2, (STATES, n)) for name, n in sizes.items()}
    return starts | {"qpos": qpos} | random_inputs(model, rng, STATES)


def stepped(model, start, nudge=0.0):
    data = mujoco.MjData(model)
    for name, values in start.items():
        setattr(data, name, values)
    data.qpos *= 1 + nudge
    mujoco.mj_step(model, data, STEPS)
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_subtreeVel(model, data)
    return data


def is_close(ours, theirs):
    error = np.abs(np.ravel(ours) - np.ravel(theirs)).max(initial=0)
    return error < 1e-8 * (1 + np.abs(theirs).max(initial=0))


def assert_steps_as_mujoco(seed, is_planar):
    """Returns what MuJoCo met in the states that lanes stepped itself."""
    model, physics = robot(seed, is_planar)
    starts, met = starts_of(model, seed), collections.Counter()
    ours = simulate(physics, simd_path(), STEPS, **starts)
    for i in np.flatnonzero(ours.is_done):
        start = {name: rows[i] for name, rows in starts.items()}
        data = stepped(model, start)
        met.update(states=1, rows=data.nefc, frictions=data.nf, limits=data.nl)
        met.update(between_links=np.count_nonzero(data.contact.geom[:, 0]))
        for name, rows in ours.fields.items():
            is_right = is_close(rows[i], getattr(data, name))
            if name == "sensordata" and not is_right:
                # Rounding orders equal forces in a contact sensor, so MuJoCo has several answers.
                nudged = (stepped(model, start, k * 1e-15) for k in range(1, 17))
                is_right = any(is_close(rows[i], each.sensordata) for each in nudged)
            assert is_right, f"{name}, robot {seed}, state {i}"
    return met


@KINDS
@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_random_robots_step_as_in_mujoco(path, is_planar, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    met = sum((assert_steps_as_mujoco(s, is_planar) for s in range(20)), collections.Counter())
    assert met["states"] > 0.7 * 20 * STATES and met["rows"] > 1000
    assert min(met["frictions"], met["limits"], met["between_links"]) > 10


@pytest.mark.slow
@KINDS
def test_many_more_random_robots(is_planar):
    for seed in range(20, 220):
        assert_steps_as_mujoco(seed, is_planar)


@KINDS
@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_neighbours_leave_no_trace(path, is_planar, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    for seed in range(10):
        model, physics = robot(seed, is_planar)
        starts = starts_of(model, seed)
        starts["qvel"][5] = np.nan
        starts["qpos"][2, -1] = 1e200
        together = simulate(physics, simd_path(), 30, **starts)
        assert (together.outcomes[[2, 5]] == lib.ES_LANES_DIVERGED).all()
        for i in range(STATES):
            alone = simulate(physics, simd_path(), 30, **{n: v[[i]] for n, v in starts.items()})
            assert alone.outcomes[0] == together.outcomes[i]
            for name, rows in together.fields.items() if alone.is_done[0] else ():
                assert alone.fields[name].tobytes() == rows[i].tobytes(), (seed, i, name)


def test_no_precision_is_lost_far_from_the_origin():
    model, physics = robot(0, is_planar=True)
    starts = starts_of(model, 0)
    near = simulate(physics, simd_path(), 20, **starts)
    starts["qpos"][:, physics.tree.place(0)] += 1e6
    assert np.array_equal(
        simulate(physics, simd_path(), 20, **starts).fields["qvel"], near.fields["qvel"]
    )


def test_a_force_range_on_a_ball_joint_bounds_its_first_dof_as_in_mujoco():
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><joint name="j" type="ball"/><geom size="1"/></body></worldbody>'
        '<actuator><motor joint="j" gear="3 4 5"/></actuator></mujoco>'
    )
    model.jnt_actfrclimited[0], model.jnt_actfrcrange[0] = True, (-1, 1)
    data = mujoco.MjData(model)
    data.ctrl = 1
    ours = simulate(Physics(model, OUTPUTS), simd_path(), 1, qpos=[data.qpos], ctrl=[data.ctrl])
    mujoco.mj_step(model, data)
    assert np.array_equal(ours.fields["qfrc_actuator"][0], data.qfrc_actuator)


def test_rk4_follows_a_body_that_turns_past_half_a_turn_in_a_step():
    model = mujoco.MjModel.from_xml_string("""<mujoco><option integrator="RK4" timestep="0.01"/>
        <worldbody><body><freejoint/><geom type="box" size=".1 .11 .12"/></body></worldbody>
        </mujoco>""")
    angles = np.array([1, 3, 3.3, 5, 6.5, 12, 20])
    starts = {"qpos": np.tile(model.qpos0, (len(angles), 1)), "qvel": np.zeros((len(angles), 6))}
    starts["qvel"][:, 3:] = np.outer(angles / model.opt.timestep, [0.6, 0.48, 0.64])
    ours = simulate(Physics(model, {}), simd_path(), 1, **starts)
    assert ours.is_done.all()
    for i, qvel in enumerate(starts["qvel"]):
        data = mujoco.MjData(model)
        data.qvel = qvel
        mujoco.mj_step(model, data)
        assert is_close(ours.fields["qpos"][i], data.qpos)

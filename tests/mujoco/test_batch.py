"""envscale.Batch against mujoco.batch.Batch: one program, with only that name changed."""

import contextlib
import copy
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import psutil
import pytest
from descendants import eventually

import envscale
from envscale.mujoco.expansion import FIELDS

exact = pytest.importorskip("mujoco.batch")

SIMS = 70
WALKER = """<mujoco>
<option integrator="implicitfast" timestep="0.004" tolerance="0"/>
<default><joint damping=".2" armature=".02" frictionloss=".1" range="-70 70"/>
<position kp="30" kv="1" ctrlrange="-3 3" forcerange="-9 9"/></default>
<worldbody><geom name="floor" type="plane" size="9 9 1"/>
<body name="trunk" pos="0 0 .33"><freejoint/><geom size=".1 .15" type="capsule"/><site name="imu"/>
<body><joint name="left" axis="0 1 0"/>
<geom name="foot" type="box" size=".06 .03 .02" pos="0 .12 -.3"/></body>
<body><joint name="right" axis="1 0 0"/>
<geom type="box" size=".06 .03 .02" pos="0 -.12 -.3"/></body>
</body></worldbody>
<actuator><position joint="left"/><position joint="right"/></actuator>
<sensor><gyro name="gyro" site="imu"/><accelerometer site="imu"/>
<contact geom1="foot" geom2="floor" data="found" reduce="mindist"/></sensor>
<keyframe><key qpos="0 0 .32 1 0 0 0 .1 .9"/></keyframe>
</mujoco>"""
EXTRAS = """<tendon><fixed stiffness="2"><joint joint="left" coef="1"/></fixed></tendon>
<contact><pair geom1="foot" geom2="floor" friction=".5 .5"/></contact>"""
LEFT_TO_MUJOCO = np.inf  # a control, which MuJoCo clamps


@pytest.fixture(scope="module")
def model():
    return mujoco.MjModel.from_xml_string(WALKER)


def program(make, model, threads=2):
    batch, rng = make(model, SIMS, threads), np.random.default_rng(0)
    qpos, xpos = batch.bind("qpos"), batch.bind("xpos")
    batch.body("trunk").mass = rng.uniform(8, 14, (SIMS, 1))
    batch.set_const()
    batch.reset(keyframe=0)
    for step in range(12):
        batch.ctrl = rng.uniform([-1, 0], [1, 2], (SIMS, 2))  # the box feet meet in some
        batch.expand("geom_friction")[step, :, 0] = rng.uniform(0.2, 1)
        batch.ctrl[5, 0] = LEFT_TO_MUJOCO if step < 11 else 0
        batch.xfrc_applied[3, 1, 0], batch.qfrc_applied[4, 6] = step, 0.5
        ids = (None, np.arange(0, SIMS, 3), qpos[:, 2] > 0.3)[step % 3]
        batch.step(ids, nstep=1 + step % 4, stage=step % 4)
        yield from (batch.state, xpos, batch.sensor("gyro").data, batch.sensordata, batch.time)
    batch.forward()
    yield from (batch.sensordata, batch.joint("left").qvel, batch.get_data(5).qpos)
    control = rng.uniform(-1, 1, (3, 6, 2))
    record = ("qpos", "sensordata", mujoco.mjtState.mjSTATE_FULLPHYSICS)
    yield from batch.rollout(6, control, record=record, ids=[1, 3, 9]).values()
    pushes = rng.normal(size=(SIMS, 4, 2 + 6 * model.nbody)) * (rng.random((SIMS, 4, 1)) < 0.2)
    spec = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)
    yield from (*batch.rollout(4, pushes, spec, ["qvel"]).values(), xpos, batch.state)
    yield from batch.jac(2, rng.normal(size=(SIMS, 3)))
    directions = rng.normal(size=(5, 3))
    yield from batch.ray(
        qpos[::2, None, :3], directions, None, True, 1, np.arange(0, SIMS, 2), True
    )
    batch.expand("qpos0")[:, 2] += rng.uniform(0, 0.1, SIMS)
    batch.set_const()
    batch.reset([0, 5])
    yield from (batch.state, xpos, batch.sensordata, batch.body("trunk").subtreemass)
    yield batch.get_model(7).dof_invweight0


def test_a_program_gives_mujocos_results(model):
    both = zip(program(envscale.Batch, model), program(exact.Batch, model), strict=True)
    for ours, theirs in both:
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def test_threads_change_no_bit(model):
    both = zip(program(envscale.Batch, model, 1), program(envscale.Batch, model, 3), strict=True)
    assert all(one.tobytes() == three.tobytes() for one, three in both)


def test_it_has_the_threads_that_were_asked_for_and_ends_them(model):
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    before = threads()
    batch = envscale.Batch(model, SIMS, 3)
    batch.ctrl[::2, 0] = LEFT_TO_MUJOCO
    batch.step(nstep=3)
    workers = threads() - before
    assert len(workers) == 2 and batch.nthread == 3
    del batch
    eventually(lambda: not workers & threads())  # the kernel lists one for a moment after its join


def test_a_rollout_is_a_step_of_that_length_whatever_the_neighbours(model):
    stepped, rolled, alone = (envscale.Batch(model, 9) for _ in range(3))
    for batch in (stepped, rolled, alone):
        batch.ctrl = np.random.default_rng(0).uniform([-1, -1], [1, 0], (9, 2))
    rolled.ctrl[0, 0] = LEFT_TO_MUJOCO
    stepped.step(nstep=40)
    rolled.rollout(40)
    alone.rollout(40, ids=[2])
    assert rolled.state[1:].tobytes() == stepped.state[1:].tobytes()
    assert alone.state[2].tobytes() == stepped.state[2].tobytes()


def test_fallback_share_counts_the_steps_that_mujoco_takes(model):
    batch = envscale.Batch(model, 8)
    assert batch.fallback_share == 0
    batch.ctrl[5, 0] = LEFT_TO_MUJOCO
    batch.step()
    batch.bind("xpos")
    assert batch.fallback_share == 1 / 8 and batch.time.all()


@pytest.mark.parametrize("name", FIELDS)
def test_each_field_follows_mujoco_on_lanes_and_in_its_own_steps(name):
    model = mujoco.MjModel.from_xml_string(WALKER.replace("<actuator>", EXTRAS + "<actuator>"))
    states = []
    for make in (envscale.Batch, exact.Batch):
        batch, rng = make(model, 4), np.random.default_rng(0)
        values = batch.expand(name)
        values *= rng.uniform(
            0.7, 1.3, (4, *(1,) * (values.ndim - 1)) if "fric" in name else values.shape
        )
        if name.endswith("quat"):
            values /= np.linalg.norm(values, axis=-1, keepdims=True)
        batch.set_const()
        batch.bind("sensordata")
        batch.reset()
        batch.ctrl = [[1, -1]] * 3 + [[LEFT_TO_MUJOCO, -1]]
        batch.step(nstep=30)
        states.append(np.hstack([batch.qpos, batch.qvel, batch.sensordata]))
    np.testing.assert_allclose(*states, rtol=1e-6, atol=1e-6)


def test_a_value_that_lanes_refuses_undoes_all_changes(model):
    batch, untouched = envscale.Batch(model, 4), envscale.Batch(model, 4)
    batch.expand("body_mass")[0] *= 2
    batch.expand("dof_frictionloss")[2, 0] = 1
    with pytest.raises(ValueError, match=r"simulation 2.*dof_frictionloss.*undone"):
        batch.step()
    assert (batch.expand("body_mass") == model.body_mass).all() and not batch.time.any()
    for each in (batch, untouched):
        each.step(nstep=20)
    assert batch.state.tobytes() == untouched.state.tobytes()


def test_a_diverging_simulation_is_reported_as_by_mujoco_and_spares_the_others(model, tmp_path):
    ours, theirs = envscale.Batch(model, 6), exact.Batch(model, 6)
    records = []
    with contextlib.chdir(tmp_path):
        for batch in (ours, theirs):
            batch.qvel[2, 0], batch.ctrl[4, 0] = 1e200, np.nan
            batch.step(nstep=3)
            control = np.zeros((6, 4, 2))
            control[1, 2] = np.nan
            records.append(batch.rollout(4, control)["qpos"])
    np.testing.assert_allclose(*records, atol=1e-8)
    assert np.array_equal(ours.warning, theirs.warning) and ours.warning[2].any()
    np.testing.assert_allclose(ours.state, theirs.state, atol=1e-8)


def test_calls_from_several_threads_take_turns(model):
    batch = envscale.Batch(model, 200, 2)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda part: batch.step(np.arange(part % 4, 200, 4)), range(40)))
    assert batch.time == pytest.approx(10 * 0.004)


def test_a_forked_child_steps_on_threads_of_its_own(model):
    batch = envscale.Batch(model, 256, 2)
    batch.ctrl[::7, 0] = LEFT_TO_MUJOCO
    batch.step()
    if (child := os.fork()) == 0:
        batch.step()
        os._exit(int(batch.time[-1] != 0.008))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.bind("qfrc_bias"), "cannot bind qfrc_bias"),
        (lambda b: b.cfrc_ext, "a touch or force sensor gives it"),
        (lambda b: b.bind("qposs"), "qpos"),
        (lambda b: b.expand("jnt_axis"), "cannot expand jnt_axis"),
        (lambda b: b.set_models(b.model), "expand the fields that differ"),
        (lambda b: b.step([2, 1]), "sorted and unique"),
        (lambda b: b.step([99]), "must be in [0, 4)"),
        (lambda b: b.step(nstep=-1), "nstep"),
        (lambda b: (b.expand("body_mass").fill(np.nan), b.step()), "[0] of simulation 0"),
        (lambda b: (b.expand("dof_damping").fill(-1), b.step()), "must be at least 0"),
        (lambda b: b.step(stage=4), "stage"),
        (lambda b: b.rollout(2, 0, mujoco.mjtState.mjSTATE_QPOS), "bits of mjSTATE_USER"),
        (lambda b: b.rollout(2, out={"qpos": np.empty((4, 2, 18))[..., ::2]}), "contiguous"),
        (lambda b: b.jac(4, np.zeros(3)), "body must be whole numbers in [0, 4)"),
        (lambda b: b.ray(np.zeros(3), np.ones(3), [1]), "geomgroup"),
    ],
)
def test_a_mistake_is_named_and_steps_nothing(model, mistake, message):
    batch = envscale.Batch(model, 4)
    with pytest.raises((ValueError, mujoco.FatalError), match=re.escape(message)):
        mistake(batch)
    assert not batch.time.any()


def test_a_model_or_a_sensor_that_lanes_lacks_points_to_mujocos_batch(model):
    hasty = copy.copy(model)
    hasty.opt.iterations = 1
    with pytest.raises(ValueError, match=r"iterations=1.*converge=True"):
        envscale.Batch(hasty, 4)
    assert envscale.Batch(hasty, 4, converge=True).model is hasty
    sleeping = WALKER.replace('tolerance="0"/>', '><flag sleep="enable"/></option>')
    with pytest.raises(ValueError, match=r"flag sleep.*mujoco.batch.Batch"):
        envscale.Batch(mujoco.MjModel.from_xml_string(sleeping), 4, persistent=True)
    ranging = WALKER.replace(
        "<sensor>", '<sensor><rangefinder name="eye" site="imu" data="point"/>'
    )
    batch = envscale.Batch(mujoco.MjModel.from_xml_string(ranging), 4)
    with pytest.raises(ValueError, match=r"rangefinder.*'eye'.*mujoco.batch.Batch"):
        batch.bind("sensordata")


@pytest.mark.parametrize("spec", ["CTRL", "QFRC_APPLIED", "XFRC_APPLIED"])
@pytest.mark.parametrize("name", ["half_cheetah", "ant"])
def test_a_rollout_equals_steps_whichever_simulations_leave_the_lanes(name, spec):
    path = Path(gymnasium.__file__).parent / f"envs/mujoco/assets/{name}.xml"
    model, rng = mujoco.MjModel.from_xml_path(str(path)), np.random.default_rng(0)
    rolled, stepped = (envscale.Batch(model, 11, 1, converge=True) for _ in range(2))
    for batch in rolled, stepped:
        batch.expand("geom_friction")[9] = 0  # MuJoCo takes its steps on the floor
        batch.qpos[9, 2 if model.nq > model.nv else 1] -= 0.4
        batch.bind("qfrc_applied")[:, 0] = 1
    field = stepped.bind(spec.lower())
    control = rng.uniform(-1, 1, (11, 12, field[0].size)) * (rng.random((11, 12, 1)) < 0.3)
    qpos = rolled.rollout(12, control, int(getattr(mujoco.mjtState, f"mjSTATE_{spec}")))["qpos"]
    for substep in range(12):
        field[:] = control[:, substep].reshape(field.shape)
        stepped.step()
        np.testing.assert_allclose(qpos[:, substep], stepped.bind("qpos"), atol=1e-10)


def test_a_step_that_falls_back_is_mujocos_own_to_the_bit():
    model = mujoco.MjModel.from_xml_string("""<mujoco><default><geom friction="0"/></default>
      <worldbody><geom type="plane" size="1 1 1"/>
        <body pos="0 0 .09"><freejoint/><geom size=".1"/><site name="imu"/></body></worldbody>
      <sensor><accelerometer site="imu"/><rangefinder site="imu"/></sensor></mujoco>""")
    pair, seen = (envscale.Batch(model, 9, 1), exact.Batch(model, 9, 1)), []
    for batch in pair:
        sensordata = batch.bind("sensordata")
        batch.qvel = np.random.default_rng(0).normal(size=(9, 6))
        batch.qpos[8, 2] = 1  # in the air, and so on lanes
        batch.step(nstep=3)
        seen.append(np.hstack([batch.state, sensordata]))
    np.testing.assert_array_equal(seen[0][:8], seen[1][:8])
    np.testing.assert_allclose(*seen, atol=1e-9)
    assert pair[0].fallback_share == 8 / 9

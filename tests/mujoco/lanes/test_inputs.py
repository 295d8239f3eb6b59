"""Mocap poses, activations and applied forces, through Batch and through a pool."""

import mujoco
import mujoco.batch
import numpy as np
import pytest
from equality import assert_same
from lanes_tasks import assert_follows_mujoco, lanes, largest_difference
from mujoco_tasks import edited_model, native, random_actions, reference

import envscale

SIMS = 9
ARM = """<mujoco><option integrator="{}" tolerance="0"/>
<worldbody><geom name="floor" type="plane" size="9 9 1"/>
<body name="paddle" mocap="true" pos=".3 0 .8"><geom name="paddle" size=".15"/></body>
<body pos="0 0 1" gravcomp=".8"><joint name="shoulder" type="ball" stiffness="2" damping=".3"/>
<geom type="capsule" size=".04" fromto="0 0 0 .3 0 0"/><site name="imu"/>
<body pos=".3 0 0" gravcomp="1"><joint name="elbow" axis="0 1 0" actuatorgravcomp="true"/>
<geom type="capsule" size=".03" fromto="0 0 0 .2 0 0"/>
<body pos=".2 0 0"><joint name="wrist"/><geom size=".04" pos=".04 0 0"/></body></body></body>
<body name="ball" pos="0 1 .09"><freejoint/><geom size=".1"/></body></worldbody>
<tendon><fixed name="t"><joint joint="elbow" coef="1"/><joint joint="wrist" coef=".5"/></fixed>
</tendon>
<actuator><position tendon="t" kp="3" kv=".1" timeconst=".05"/>
<intvelocity joint="wrist" kp=".5" actrange="-.02 .02"/><motor joint="shoulder" gear="0 1 1"/>
</actuator>
<sensor><gyro site="imu" cutoff=".5"/><force site="imu"/><ballquat joint="shoulder"/>
<contact body1="ball" data="found force pos" reduce="netforce"/></sensor>
</mujoco>"""
STATE = mujoco.mjtState
INPUTS = ("CTRL", "QFRC_APPLIED", "XFRC_APPLIED", "MOCAP_POS", "MOCAP_QUAT")
PADDLE = '<body mocap="true" pos=".3 0 .4"><geom size=".3" conaffinity="1"/></body></worldbody>'
FILTER = '<general joint="hip_1" dyntype="filter" dynprm=".1" ctrlrange="-1 1"/></actuator>'


def arm_program(make, model):
    batch, rng = make(model, SIMS, 1), np.random.default_rng(0)
    batch.bind("sensordata"), batch.bind("xpos")
    batch.expand("body_pos")[:, 1:] += rng.normal(0, 0.02, (SIMS, model.nbody - 1, 3))
    batch.set_const()
    batch.reset()
    results = []
    for step in range(10):
        batch.ctrl = rng.normal(size=batch.ctrl.shape)
        batch.mocap_pos[:] += rng.normal(0, 0.02, batch.mocap_pos.shape)
        batch.xfrc_applied[step % SIMS, step % model.nbody] = rng.normal(size=6)
        batch.step(nstep=4, stage=step % 4)
        results += [batch.state.copy(), batch.sensordata.copy(), batch.xpos.copy()]
    for name in INPUTS:
        now = batch.bind(name.lower()).reshape(SIMS, 1, -1)
        control = rng.normal(now, 0.02, (SIMS, 3, now.shape[-1]))
        spec = int(getattr(STATE, f"mjSTATE_{name}"))
        results += batch.rollout(3, control, spec, ["qvel", "act", "xpos"]).values()
    return batch, results


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_a_batch_follows_every_input_without_falling_back(integrator):
    model = mujoco.MjModel.from_xml_string(ARM.format(integrator))
    batch, ours = arm_program(envscale.Batch, model)
    _, theirs = arm_program(mujoco.batch.Batch, model)
    assert batch.fallback_share == 0 and batch.act.all()
    for own, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    "sensor", ['geom1="floor" geom2="paddle"', 'body1="paddle"', 'geom1="floor" geom2="post"']
)
def test_a_sensor_of_contacts_between_static_geoms_is_refused(sensor):
    post = '<geom name="post" size=".1"/></worldbody><contact><pair geom1="floor" geom2="post"/>'
    text = ARM.format("Euler").replace("</worldbody>", post + "</contact>")
    text = text.replace('body1="ball"', sensor)
    batch = envscale.Batch(mujoco.MjModel.from_xml_string(text), 1)
    with pytest.raises(ValueError, match="a contact sensor between geoms that no joint moves"):
        batch.bind("sensordata")


def test_mujoco_orders_the_contacts_of_different_geoms_where_that_shows():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
    <body name="pair" pos="0 0 .09"><freejoint/><geom type="box" size=".1 .1 .1" pos=".5 0 0"/>
    <geom size=".1"/></body></worldbody>
    <sensor><contact body1="pair" data="found pos" num="3"/></sensor></mujoco>""")
    ours, theirs = envscale.Batch(model, 2), mujoco.batch.Batch(model, 2)
    for batch in (ours, theirs):
        batch.bind("sensordata")
        batch.qpos[1, 2:] = 0.14, 1, 0, 0.045, 0  # on two corners of the box alone
        batch.step()
    assert theirs.sensordata[:, 0].tolist() == [5, 2] and ours.fallback_share == 1 / 2
    np.testing.assert_allclose(ours.sensordata, theirs.sensordata, atol=1e-12)


def test_a_zone_of_no_size_feels_nothing():
    text = ARM.format("RK4").replace("<freejoint/>", '<freejoint/><site name="skin" size=".2"/>')
    model = mujoco.MjModel.from_xml_string(text.replace("<sensor>", '<sensor><touch site="skin"/>'))
    model.site("skin").size = 0
    batch = envscale.Batch(model, 2)
    batch.bind("sensordata")
    batch.forward()
    assert batch.sensordata[0, 0] == 0 and batch.sensordata[0, -7] == 1


def test_mujoco_takes_the_steps_of_an_activation_that_has_run_away():
    text = ARM.format("RK4").replace('timeconst=".05"', 'timeconst=".05" forcerange="-1 1"')
    batch = envscale.Batch(mujoco.MjModel.from_xml_string(text), 2)
    batch.expand("actuator_dynprm")[1, 0, 0] = 0
    batch.ctrl = 1
    batch.step()
    assert batch.fallback_share == 1 / 2


def test_a_frame_that_one_simulation_aligns_with_its_body_stays_turned_in_the_others():
    text = ARM.format("Euler").replace('<site name="imu"', '<site name="imu" euler="0 0 30"')
    model, results = mujoco.MjModel.from_xml_string(text), []
    for make in (envscale.Batch, mujoco.batch.Batch):
        batch = make(model, 3, 1)
        results.append(batch.bind("site_xmat"))
        batch.expand("site_quat")[0] = [1, 0, 0, 0]
        batch.set_const()
        batch.forward()
    np.testing.assert_allclose(*results, atol=1e-14)


def test_a_tasks_state_carries_its_activations(tmp_path):
    path = edited_model(tmp_path, "ant.xml", ("</actuator>", FILTER))
    assert_follows_mujoco("Ant-v5", 12, xml_file=path)
    with lanes("Ant-v5", xml_file=path) as first, lanes("Ant-v5", xml_file=path) as second:
        first.reset(seed=0)
        actions = random_actions(first, 8)
        first.rollout(actions[:4])
        second.set_state(first.get_state())
        assert_same(second.rollout(actions[4:])[0], first.rollout(actions[4:])[0])
        assert first.fallback_share == 0


def test_a_tasks_mocap_body_stands_at_each_envs_body_pos(tmp_path):
    model = {"xml_file": edited_model(tmp_path, "ant.xml", ("</worldbody>", PADDLE))}
    with (
        lanes("Ant-v5", **model) as ours,
        native("Ant-v5", **model) as exact,
        reference("Ant-v5", 2, **model) as theirs,
    ):
        exact.expand("body_pos")[1, -1, 0] = theirs.envs[1].unwrapped.model.body_pos[-1, 0] = -0.2
        assert_same(exact.reset(seed=0), theirs.reset(seed=0))
        for actions in random_actions(exact, 8):
            ours.set_state(exact.get_state())
            assert_same(expected := exact.step(actions), theirs.step(actions))
            assert largest_difference(ours.step(actions), expected) < 1e-5

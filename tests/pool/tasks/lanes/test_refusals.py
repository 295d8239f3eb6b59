"""A model that the engine cannot simulate is refused, by the name of the feature."""

import re

import mujoco
import pytest
from lanes_tasks import assert_follows_mujoco, lanes
from mujoco_tasks import edited_model

from envscale.pool.task import UnsupportedError
from envscale.pool.tasks.lanes import features
from envscale.pool.tasks.lanes.physics import Physics

TORSO = '<geom name="torso_geom" pos="0 0 0" size="0.25" type="sphere"/>'


def section(text):
    return "</mujoco>", f"{text}</mujoco>"


def option(text):
    return section(f"<option {text}/>")


def flag(text):
    return section(f"<option><flag {text}/></option>")


def in_world(text):
    return "</worldbody>", f"{text}</worldbody>"


def on_torso(text):
    return TORSO, TORSO + text


def on(name, attributes):
    return f'name="{name}"', f'name="{name}" {attributes}'


def actuator(text):
    return section(f"<actuator>{text}</actuator>")


def pair(attributes):
    return section(f'<contact><pair geom1="torso_geom" {attributes}/></contact>')


def chain(length):
    link = '<body pos=".02 0 0"><joint axis="0 1 0" range="-9 9"/><geom size=".02"/>'
    return on_torso(link * length + "</body>" * length)


REFUSED = [
    *(
        (
            f"a {shape} geom that collides ('x')",
            on_torso(f'<geom name="x" type="{shape}" size=".1 .1 .1"/>'),
        )
        for shape in ("box", "cylinder", "ellipsoid")
    ),
    ("self-collision", ('conaffinity="0"', 'conaffinity="1"')),
    ("self-collision (geoms 'torso_geom' and 'left_ankle_geom'", pair('geom2="left_ankle_geom"')),
    ("a fixed box geom", in_world('<geom type="box" size="1 1 1" pos="9 0 0" conaffinity="1"/>')),
    ("more than one floor", in_world('<geom type="plane" size="1 1 1" conaffinity="1"/>')),
    (
        "a floor outside the world body",
        in_world('<body><geom type="plane" size="1 1 1" conaffinity="1"/></body>'),
    ),
    ("a floor that is not level ('floor')", on("floor", 'euler="5 0 0"')),
    ("torsional or rolling friction (geom 'torso_geom')", on("torso_geom", 'condim="4"')),
    ("anisotropic friction", pair('geom2="floor" friction="1 .5 0 0 0"')),
    ("solreffriction", pair('geom2="floor" solreffriction=".1 1"')),
    ("a solref of mixed signs", on("hip_1", 'solreflimit="-100 1"')),
    ("tendons", section('<tendon><fixed><joint joint="hip_1" coef="1"/></fixed></tendon>')),
    (
        "equality constraints",
        section('<equality><joint joint1="hip_1" joint2="hip_2"/></equality>'),
    ),
    ("mocap bodies", in_world('<body mocap="true"/>')),
    ("gravity compensation", on("aux_1", 'gravcomp="1"')),
    ("fluid forces (density)", option('density="1000"')),
    ("fluid forces (viscosity)", option('viscosity="0.1"')),
    ("the elliptic friction cone", option('cone="elliptic"')),
    ("the implicit integrator", ("RK4", "implicit")),
    ("the implicitfast integrator", ("RK4", "implicitfast")),
    ("the PGS solver", option('solver="PGS"')),
    ("the CG solver", option('solver="CG"')),
    ("the noslip solver", option('noslip_iterations="3"')),
    ("a solver that stops early", option('iterations="1"')),
    ("a solver that stops early", option('tolerance="1e-3"')),
    ("disabled actuator groups", option('actuatorgroupdisable="0"')),
    ('the flag contact="disable"', flag('contact="disable"')),
    ('the flag actuation="disable"', flag('actuation="disable"')),
    ('the flag override="enable"', flag('override="enable"')),
    (
        "a ball joint ('x')",
        on_torso('<body><joint name="x" type="ball" limited="false"/><geom size=".1"/></body>'),
    ),
    ("a spring on a free joint ('root')", on("root", 'stiffness="1"')),
    ("joint friction loss", on("hip_1", 'frictionloss="0.1"')),
    ("actuatorfrcrange", on("hip_1", 'actuatorfrcrange="-1 1"')),
    ("both its limits at once ('hip_1')", on("hip_1", 'margin="1"')),
    ("an actuator that is not a motor ('x')", actuator('<position name="x" joint="hip_1"/>')),
    ("activation dynamics", actuator('<general joint="hip_1" dyntype="filter"/>')),
    ("a motor that is not on a hinge or slide joint (number 8)", actuator('<motor joint="root"/>')),
    ("more than 64 degrees of freedom", chain(51)),
    ("more than 256 spheres and capsule ends", on_torso('<geom size=".1"/>' * 232)),
    ("more than 2048 geoms", on_torso('<geom size=".01" contype="0"/>' * 2035)),
]
# Later releases of MuJoCo added these, each with a field of mjModel.
RECENT = [
    ("dof_dampingpoly", "nonlinear damping", on("hip_1", 'damping="1 2 3"')),
    ("jnt_stiffnesspoly", "nonlinear springs", on("hip_1", 'stiffness="1 2 3"')),
    ("geom_adhesion", "adhesion", on("torso_geom", 'adhesion="1"')),
    ("pair_adhesion", "adhesion", pair('geom2="floor" adhesion="1"')),
    ("geom_surfacevel", "surface velocity", on("floor", 'surfacevel="1 0 0 0 0 0"')),
    ("actuator_damping", "actuator damping", actuator('<motor joint="hip_1" damping="1"/>')),
    ("actuator_armature", "actuator armature", actuator('<motor joint="hip_1" armature="1"/>')),
]


@pytest.fixture(autouse=True)
def nothing_printed_or_logged(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists()
    assert capfd.readouterr() == ("", "")


def assert_refused(feature, env_id="Ant-v5", **arguments):
    with pytest.raises(UnsupportedError, match=re.escape(feature)) as raised:
        lanes(env_id, **arguments)
    assert re.search("Use engine=.native.", str(raised.value))


@pytest.mark.parametrize(("feature", "edit"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_missing_feature_is_named(feature, edit, tmp_path):
    assert_refused(feature, xml_file=edited_model(tmp_path, "ant.xml", edit))


@pytest.mark.parametrize(("field", "feature", "edit"), RECENT, ids=[case[0] for case in RECENT])
def test_a_recent_feature_is_named(field, feature, edit, tmp_path):
    if not hasattr(mujoco.MjModel, field):
        pytest.skip(f"MuJoCo {mujoco.__version__} has no {field}")
    assert_refused(feature, xml_file=edited_model(tmp_path, "ant.xml", edit))


def test_what_the_native_engine_lacks_too_points_to_the_process_engine(tmp_path):
    if not hasattr(mujoco.MjModel, "actuator_delay"):
        pytest.skip(f"MuJoCo {mujoco.__version__} has no delays")
    delayed = actuator('<motor joint="hip_1" delay=".02" nsample="4"/>')
    with pytest.raises(UnsupportedError, match=r'delays.*engine="process"'):
        lanes("Ant-v5", xml_file=edited_model(tmp_path, "ant.xml", delayed))


def test_gymnasiums_other_robots():
    assert_refused("self-collision", "Walker2d-v5", xml_file="hopper.xml")
    assert_refused("fluid forces", "HalfCheetah-v5", xml_file="swimmer.xml")
    assert_refused("tendons; the PGS solver; self-collision", xml_file="humanoid.xml")


def test_a_feature_that_is_on_no_list_is_caught_by_trial(tmp_path, monkeypatch):
    monkeypatch.delitem(features._ABSENT, "dof_frictionloss")
    path = edited_model(tmp_path, "ant.xml", on("hip_1", 'frictionloss="0.01"'))
    assert_refused("a feature that it does not know", xml_file=path)


def test_a_long_list_of_features_is_cut_short():
    bodies = '<body><joint type="ball"/><geom size=".1" contype="0" conaffinity="0"/></body>' * 9
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    with pytest.raises(UnsupportedError, match=r"\(number 4\); and 4 more\."):
        Physics(model)


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(chain(50), id="64 degrees of freedom"),
        pytest.param(on_torso('<geom size=".1"/>' * 231), id="256 balls"),
        pytest.param(on_torso('<geom type="box" size=".3 .1 .2" contype="0"/>'), id="ornament"),
        pytest.param(pair('geom2="floor" friction=".3 .3 0 0 0" margin=".5"'), id="listed pair"),
        pytest.param(('conaffinity="1"', 'conaffinity="0"'), id="no floor"),
        pytest.param(flag('energy="enable" warmstart="disable"'), id="harmless flags"),
    ],
)
def test_what_is_just_within_the_limits_is_simulated(edit, tmp_path):
    assert_follows_mujoco("Ant-v5", 12, 1, xml_file=edited_model(tmp_path, "ant.xml", edit))

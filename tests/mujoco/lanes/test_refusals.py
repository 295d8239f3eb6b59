"""A model that the engine cannot simulate is refused, by the name of the feature."""

import functools
import re

import gymnasium
import mujoco
import pytest
from equality import assert_same
from lanes_tasks import assert_follows_mujoco, lanes
from mujoco_tasks import edited_model, random_actions

import envscale.envpool
from envscale.errors import UnsupportedError
from envscale.mujoco.lanes import features, fields, physics
from envscale.mujoco.lanes.physics import Physics

TORSO = '<geom name="torso_geom" pos="0 0 0" size="0.25" type="sphere"/>'
FLOOR_PAIR = '<contact><pair geom1="left_ankle_geom" geom2="floor" margin=".5"/></contact>'
HINGE = '<joint range="-9 9"/>'
BALLS = 130 * '<geom size=".1" conaffinity="1"/>'
BALLS_ON_A_HINGE = f"<body>{HINGE}{BALLS}</body>"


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


def tendon(attributes):
    return section(f'<tendon><fixed {attributes}><joint joint="hip_1" coef="1"/></fixed></tendon>')


def chain(length):
    link = '<body pos=".02 0 0"><joint axis="0 1 0" range="-9 9"/><geom size=".02"/>'
    return on_torso(link * length + "</body>" * length)


REFUSED = [
    ("a negative gap (geom_gap[1])", on("torso_geom", 'gap="-.1"')),
    ("solreffriction", pair('geom2="floor" solreffriction=".1 1"')),
    ("a solref of mixed signs", on("hip_1", 'solreflimit="-100 1"')),
    ("reaches both its limits", tendon('range="-1 1" margin="1.1"')),
    ("a tendon's friction loss", tendon('frictionloss="1"')),
    ("a dead band", tendon('stiffness="1" springlength="0 1"')),
    (
        "more than 64 rows of equalities",
        section("<equality>" + 11 * '<weld body1="torso"/>' + "</equality>"),
    ),
    ("negative gravity compensation", on("aux_1", 'gravcomp="-1"')),
    ("more than 64 mocap bodies", in_world(65 * '<body mocap="true"/>')),
    ("the implicit integrator", ("RK4", "implicit")),
    ("the noslip solver", option('noslip_iterations="3"')),
    ("disabled actuator groups", option('actuatorgroupdisable="0"')),
    ('the flag actuation="disable"', flag('actuation="disable"')),
    ('the flag override="enable"', flag('override="enable"')),
    ("a spring on a free root (jnt_stiffness[0])", on("root", 'stiffness="1"')),
    ("friction loss on a free root (dof_frictionloss[0])", on("root", 'frictionloss="1"')),
    ("both its limits at once (jnt_range[1])", on("hip_1", 'margin="1"')),
    ("not a motor or a servo ('x')", actuator('<damper name="x" joint="hip_1" ctrlrange="0 1"/>')),
    ("a muscle ('x')", actuator('<muscle name="x" joint="hip_1" lengthrange="0 1"/>')),
    ("other than one integrator or filter", actuator('<general joint="hip_1" dyntype="user"/>')),
    ("not on a joint or a fixed tendon (number 8)", actuator('<motor jointinparent="root"/>')),
    ("a servo on a ball or free joint", actuator('<velocity joint="root"/>')),
    ("more than 64 degrees of freedom", chain(51)),
    ("more than 512 geoms that can touch each other", on_torso('<geom size=".1"/>' * 800)),
    ("more than 2048 geoms that collide", on_torso('<geom size=".1"/>' * 2040)),
    (
        "more than 16384 pairs of geoms",
        on_torso(f"{BALLS}<body pos='0 0 9'>{HINGE}<geom size='1'/>{BALLS_ON_A_HINGE}</body>"),
    ),
    ("nonlinear damping (dof_dampingpoly)", on("hip_1", 'damping="1 2 3"')),
    ("nonlinear springs (jnt_stiffnesspoly)", on("hip_1", 'stiffness="1 2 3"')),
    ("adhesion (geom_adhesion)", on("torso_geom", 'adhesion="1"')),
    ("adhesion (pair_adhesion)", pair('geom2="floor" adhesion="1"')),
    ("surface velocity (geom_surfacevel)", on("floor", 'surfacevel="1 0 0 0 0 0"')),
    ("actuator damping (actuator_damping)", actuator('<motor joint="hip_1" damping="1"/>')),
    ("actuator armature (actuator_armature)", actuator('<motor joint="hip_1" armature="1"/>')),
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
    assert re.search("engine=.native.", str(raised.value))


@pytest.mark.parametrize(("feature", "edit"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_missing_feature_is_named(feature, edit, tmp_path):
    assert_refused(feature, xml_file=edited_model(tmp_path, "ant.xml", edit))


def test_what_the_native_engine_lacks_too_points_to_the_process_engine(tmp_path):
    delayed = actuator('<motor joint="hip_1" delay=".02" nsample="4"/>')
    with pytest.raises(UnsupportedError, match=r"delays.*engine='process'"):
        lanes("Ant-v5", xml_file=edited_model(tmp_path, "ant.xml", delayed))


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ('solver="PGS"', "the PGS solver"),
        ('solver="CG"', "the CG solver"),
        ('iterations="1"', "iterations=1"),
        ('ls_iterations="3"', "ls_iterations=3"),
        ('tolerance="1e-3"', "tolerance=0.001"),
    ],
)
def test_a_solver_that_stops_early_needs_converge(setting, reason, tmp_path):
    path = edited_model(tmp_path, "ant.xml", option(setting))
    with pytest.raises(UnsupportedError, match=rf"stops early \({reason}\).*converge=True"):
        lanes("Ant-v5", xml_file=path)
    with lanes("Ant-v5", xml_file=path, converge=True) as cut_short, lanes("Ant-v5") as stock:
        for envs in (cut_short, stock):
            envs.reset(seed=0)
        for actions in random_actions(stock, 30):
            assert_same(cut_short.step(actions), stock.step(actions))


def test_only_the_stock_humanoid_is_accepted_without_converge(tmp_path):
    with pytest.raises(UnsupportedError, match="PGS"):
        lanes("Humanoid-v5", xml_file=edited_model(tmp_path, "humanoid.xml", ("0.003", "0.002")))


def test_each_call_that_is_told_to_pass_converge_takes_it(tmp_path):
    path = edited_model(tmp_path, "ant.xml", option('solver="PGS"'))
    builder = functools.partial(lanes, lambda: gymnasium.make("Ant-v5", xml_file=path))
    envpool = functools.partial(envscale.envpool.make_gym, "Ant-v5", engine="lanes", xml_file=path)
    for make in (builder, envpool):
        with pytest.raises(UnsupportedError, match="converge=True"):
            make()
        make(converge=True).close()


def test_an_explicit_converge_false_holds_for_the_stock_humanoid_too():
    with pytest.raises(UnsupportedError, match="PGS"):
        lanes("Humanoid-v5", converge=False)


def test_mujoco_3_is_refused(monkeypatch):
    monkeypatch.setattr(mujoco, "__version__", "3.11.0")
    assert_refused("needs MuJoCo 4 or later, and 3.11.0 is installed")


def test_a_short_line_search_that_no_rule_foresees_is_caught_by_the_check(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "_LEAST_LINE_SEARCHES", 0)
    with pytest.raises(UnsupportedError, match=r"stops early \(after 3 steps"):
        lanes("Ant-v5", xml_file=edited_model(tmp_path, "ant.xml", option('ls_iterations="1"')))


UNLISTED = pytest.mark.parametrize(
    ("field", "edit"),
    [
        ("dof_dampingpoly", on("hip_1", 'damping="1 2 3"')),
        ("tendon_frictionloss", tendon('frictionloss="9"')),
    ],
)


@UNLISTED
def test_a_field_that_is_on_no_list_must_be_at_its_default(field, edit, tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "_FEATURES", {})
    path = edited_model(tmp_path, "ant.xml", edit)
    assert_refused(f"{field} away from its default", xml_file=path)


@UNLISTED
def test_a_feature_that_no_field_shows_is_caught_by_the_check(field, edit, tmp_path, monkeypatch):
    monkeypatch.setattr(physics, "refuse_missing_features", lambda model: None)
    assert_refused("differs from MuJoCo", xml_file=edited_model(tmp_path, "ant.xml", edit))


def test_the_check_lands_a_robot_that_starts_high_up(tmp_path, monkeypatch):
    options = physics._options  # with a fault that only a contact shows
    monkeypatch.setattr(physics, "_options", lambda model: options(model) | {"impratio": 1.1})
    path = edited_model(tmp_path, "ant.xml", ('pos="0 0 0.75"', 'pos="0 0 6"'))
    assert_refused("differs from MuJoCo", xml_file=path)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("body_quat", "body_quat that its task draws"), ("pair_friction", "anisotropic friction")],
)
def test_values_that_a_task_draws_are_refused_if_lanes_could_not_follow_them(name, reason):
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
      <geom name="floor" type="plane" size="1 1 1"/>
      <body pos="0 0 1"><freejoint/><geom name="ball" size=".1"/></body>
    </worldbody><contact><pair geom1="floor" geom2="ball"/></contact></mujoco>""")
    with pytest.raises(UnsupportedError, match=reason):
        Physics(model, {}).serve(2, {name: ([0], [0])}, sets_const=True)


def test_a_long_list_of_features_is_cut_short():
    body = '<body><joint name="j"/><geom size=".1"/></body>'
    dampers = '<damper joint="j" ctrlrange="0 1"/>' * 9
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{body}</worldbody><actuator>{dampers}</actuator></mujoco>"
    )
    with pytest.raises(UnsupportedError, match=r"\(number 4\); and 4 more"):
        Physics(model, {})


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(chain(50), id="64 degrees of freedom"),
        pytest.param(on_torso('<geom size=".1"/>' * 231), id="256 floor points"),
        pytest.param(on_torso('<geom type="box" size=".3 .1 .2" contype="0"/>'), id="ornament"),
        pytest.param(pair('geom2="floor" friction=".3 .3 0 0 0" margin=".5"'), id="listed pair"),
        pytest.param(section(2 * FLOOR_PAIR), id="a pair listed twice"),
        pytest.param(('conaffinity="0"', 'conaffinity="1"'), id="self-collision"),
        pytest.param(on_torso('<geom type="box" size=".3 .1 .7"/>'), id="box"),
        pytest.param(on_torso('<geom type="cylinder" size=".3 .6"/>'), id="bounded cylinder"),
        pytest.param(in_world('<geom type="box" size="1 1 .3" conaffinity="1"/>'), id="obstacle"),
        pytest.param(in_world('<geom size=".5" conaffinity="1"/>'), id="fixed sphere"),
        pytest.param(('conaffinity="1"', 'conaffinity="0"'), id="no floor"),
        pytest.param(flag('energy="enable" warmstart="disable"'), id="harmless flags"),
    ],
)
def test_what_is_just_within_the_limits_is_simulated(edit, tmp_path):
    assert_follows_mujoco("Ant-v5", 12, 1, xml_file=edited_model(tmp_path, "ant.xml", edit))

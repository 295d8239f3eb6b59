"""Every pair of shapes, and every kind of ground, gives the contacts that MuJoCo finds."""

import copy
import itertools

import mujoco
import numpy as np
import pytest
from lanes_tasks import VECTOR_PATHS, set_envs
from random_robots import RandomRobot, element

import envscale
from envscale._native import lib
from envscale.errors import UnsupportedError
from envscale.mujoco import library
from envscale.mujoco.lanes.contacts import Contacts
from envscale.mujoco.lanes.physics import Physics, converged
from envscale.mujoco.lanes.rows import simulate
from envscale.pool.task import simd_path

SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
TILT = [8, -5, 30]


def geom(shape, size=(0.07, 0.1, 0.05), **attributes):
    own = {"mesh": {"mesh": "stone"}, "hfield": {"hfield": "ground"}}.get(shape, {"size": size})
    return element("geom", type=shape, **own, **attributes)


def free(*geoms):
    return element("body", "<freejoint/>", *geoms)


def scene(*things, options="", roughness=0.05):
    rng = np.random.default_rng(0)
    assets = element(
        "asset",
        element("mesh", name="stone", vertex=rng.uniform(-0.09, 0.09, (16, 3))),
        element("hfield", name="ground", nrow=24, ncol=31, size=[1.2, 1, roughness, 0.3]),
    )
    xml = element("mujoco", options, assets, element("worldbody", *things))
    model = mujoco.MjModel.from_xml_string(xml)
    model.hfield_data = rng.random(model.nhfielddata)
    return converged(model)


def landings(model, count, reach, tilt=1.0):
    """The last body comes down until it touches, and then a little more. Some miss."""
    rng, data, poses = np.random.default_rng(1), mujoco.MjData(model), []
    for _ in range(count):
        turn = rng.normal(0, [1, tilt, tilt, 1])
        data.qpos[-7:] = *rng.uniform(-reach, reach, 2), 0.5, *turn / np.linalg.norm(turn)
        for drop in (0.03, 0.004):
            while data.qpos[-5] > -0.3 and not touches(model, data):
                data.qpos[-5] -= drop
            data.qpos[-5] += drop
        data.qpos[-5] -= rng.uniform(0.004, 0.01)
        poses.append(data.qpos.copy())
    return {"qpos": np.array(poses), "qvel": rng.normal(0, 0.3, (count, model.nv))}


def touches(model, data):
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return data.ncon > 0


def on_mujoco(models, starts, nudge=0.0):
    """Each one's qvel after a step, and whether it had a contact."""
    data, results = mujoco.MjData(models[0]), []
    for model, qpos, qvel in zip(itertools.cycle(models), starts["qpos"], starts["qvel"]):
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = qpos + nudge * np.cos(np.arange(model.nq)), qvel
        mujoco.mj_step(model, data)
        results.append((data.qvel.copy(), data.ncon > 0))
    return map(np.array, zip(*results, strict=True))


def errors_of(model, starts, models=None):
    """Of the steps with a contact. None may fall back, and the others must agree too."""
    physics = Physics(model, {})
    set_envs(physics, models or [])
    ours = simulate(physics, simd_path(), 1, **starts)
    expected, has_contact = on_mujoco(models or [model], starts)
    errors = np.abs(ours.fields["qvel"] - expected).max(1)
    assert ours.is_done.all()
    assert has_contact.mean() > 0.4 and errors[~has_contact].max(initial=0) < 1e-12
    return errors[has_contact]


def assert_within_mujocos_tolerance(model, starts, models=None):
    errors = errors_of(model, starts, models)
    tighter = [copy.copy(each) for each in models or [model]]
    for each in tighter:
        each.opt.ccd_tolerance /= 1000
    (usual, _), (tight, _) = on_mujoco(models or [model], starts), on_mujoco(tighter, starts, 1e-13)
    # Rounding may end the two iterations on opposite sides of the exact answer.
    assert errors.max() <= max(2 * np.abs(usual - tight).max(), 1e-9)
    assert np.median(errors) < 1e-9


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("below", ["plane", "hfield", *SHAPES])
def test_each_shape_on_each_static_one(below, shape):
    model = scene(geom(below, euler=TILT, margin=0.002 * (below == "cylinder")), free(geom(shape)))
    assert_within_mujocos_tolerance(model, landings(model, 12, 0.05))


@pytest.mark.parametrize(("first", "second"), itertools.combinations_with_replacement(SHAPES, 2))
def test_each_pair_of_moving_shapes_with_each_envs_own_sizes(first, second):
    model = scene(free(geom(second, euler=TILT)), free(geom(first)))
    models = [copy.copy(model) for _ in range(8)]
    for each, scale in zip(models, np.linspace(1, 1.1, 8), strict=True):
        each.geom_size[model.geom_type != mujoco.mjtGeom.mjGEOM_MESH] *= scale
        mujoco.mj_setConst(each, mujoco.MjData(each))
    assert_within_mujocos_tolerance(model, landings(model, 8, 0.05), models)


@pytest.mark.parametrize(
    ("shape", "size", "tilt", "roughness", "multiccd"),
    [
        ("sphere", 0.023, 1, 0.05, "enable"),
        ("sphere", 0.1, 1, 0.15, "enable"),
        ("sphere", 0.05, 1, 0.0005, "enable"),
        ("box", [0.09, 0.03, 0.008], 0.05, 0.05, "enable"),
        ("box", [0.09, 0.03, 0.008], 0.02, 0.005, "enable"),
        ("box", [0.09, 0.03, 0.008], 0.05, 0.05, "disable"),
        ("box", [0.02, 0.03, 0.025], 1, 0.1, "enable"),
    ],
)
def test_closed_forms_on_a_height_field_and_over_its_edge(shape, size, tilt, roughness, multiccd):
    options = f'<option><flag multiccd="{multiccd}"/></option>'
    ground = geom("hfield", euler=[1, 0, 20], pos=[0.1, 0, 0])
    model = scene(ground, free(geom(shape, size)), options=options, roughness=roughness)
    errors = errors_of(model, landings(model, 200, 1.15, tilt))
    assert np.median(errors) < 1e-12 and errors.max() < 1e-8


def terrain(*others):
    """Boxes of two kinds that overlap, cylinders, and a beam across all; some after the body."""
    rng = np.random.default_rng(2)
    statics = [
        geom(
            "cylinder" if i % 9 == 0 else "box",
            rng.uniform(0.03, 0.1, 3),
            pos=[*rng.uniform(-1, 1, 2), 0],
            euler=rng.normal(0, 20, 3),
            friction=0.4 if i % 2 else 1.5,
        )
        for i in range(400)
    ]
    beam = geom("box", [1.4, 0.05, 0.08], euler=[0, 0, 45])
    body = free(geom("box", friction=0.2), geom("sphere", 0.06, pos=[0.1, 0, 0], margin=0.01))
    return scene(beam, *statics[:300], *others, body, element("body", *statics[300:]))


@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_a_terrain_follows_mujoco_whatever_the_neighbours(path, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    model = terrain(geom("hfield", pos=[0.5, 0, 0]))
    physics, starts = Physics(model, {}), landings(model, 48, 1.3)
    assert physics.pointer.terrain.geom_count == 401
    assert_within_mujocos_tolerance(model, starts)
    order = np.random.default_rng(0).permutation(48)[:31]
    some = {name: rows[order] for name, rows in starts.items()}
    runs = [simulate(physics, simd_path(), 20, **each).fields["qvel"] for each in (starts, some)]
    assert np.array_equal(runs[0][order], runs[1])


def test_a_terrain_of_many_kinds_is_searched_once_for_each_moving_geom():
    model, rng = terrain(), np.random.default_rng(3)
    is_static = model.body_weldid[model.geom_bodyid] == 0
    model.geom_friction[is_static, 0] = rng.uniform(0.3, 1.5, 401)
    model.geom_margin[::7] += 0.01 * is_static[::7]
    model.geom_contype[5::6] = model.geom_conaffinity[5::6] = np.where(is_static[5::6], 2, 1)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    physics, starts = Physics(model, {}), landings(model, 32, 1)
    pairs = physics.pointer.pairs[0 : physics.pointer.pair_count]
    searched = [pair.inner_count for pair in pairs if pair.inner_count]
    assert len(searched) == 2 and min(searched) > 300 and sum(searched) + 2 == len(pairs)
    assert_within_mujocos_tolerance(model, starts)
    some = {name: rows[::-3] for name, rows in starts.items()}
    runs = [simulate(physics, simd_path(), 20, **each).fields["qvel"] for each in (starts, some)]
    assert np.array_equal(runs[0][::-3], runs[1])


@pytest.mark.parametrize("height", [-0.1, 1.5, np.nan])
def test_heights_that_mujoco_would_partly_miss_are_refused(height):
    model = scene(geom("hfield"), free(geom("sphere")))
    model.hfield_data[40] = height
    with pytest.raises(UnsupportedError, match="hfield_data outside 0 to 1"):
        envscale.Batch(model, 1)


@pytest.mark.parametrize("column", range(4))
def test_a_height_field_that_was_enlarged_needs_set_const(column):
    model = scene(geom("hfield"), free(geom("sphere")))
    model.hfield_size[0, column] *= 2
    with pytest.raises(UnsupportedError, match=r"hfield_size.*mj_setConst"):
        Physics(model, {})
    mujoco.mj_setConst(model, mujoco.MjData(model))
    assert_within_mujocos_tolerance(model, landings(model, 8, 1))


def test_envs_may_change_a_terrains_friction_together_and_nothing_else():
    model = terrain()
    slippery, moved, patchy = (copy.copy(model) for _ in range(3))
    slippery.geom_friction *= 0.5
    moved.geom_pos[7, 2] += 0.1
    patchy.geom_friction[7] = 0.9
    assert_within_mujocos_tolerance(model, landings(model, 16, 1), [model, slippery] * 8)
    for changed, field in ((moved, "geom_pos"), (patchy, "geom_friction")):
        with pytest.raises(ValueError, match=rf"{field}.*terrain that all envs share \(geom\[7\]"):
            set_envs(Physics(model, {}), [changed])


def test_an_env_among_too_many_geoms_falls_back_alone():
    model = scene(*[geom("box", euler=[0, 0, turn]) for turn in range(140)], free(geom("sphere")))
    qpos = np.array([[0, 0, 0.11, 1, 0, 0, 0], [1, 0, 0.11, 1, 0, 0, 0]])
    outcomes = simulate(Physics(model, {}), simd_path(), 1, qpos=qpos).outcomes
    assert outcomes.tolist() == [lib.ES_LANES_FALLBACK, lib.ES_LANES_DONE]


def test_a_geom_with_more_contacts_than_mujoco_keeps_falls_back():
    model = scene(geom("hfield"), free(geom("box", [0.5, 0.5, 0.1])))
    qpos = np.array([[0, 0, 0.11, 1, 0.001, 0, 0]])
    outcomes = simulate(Physics(model, {}), simd_path(), 1, qpos=qpos).outcomes
    assert outcomes.tolist() == [lib.ES_LANES_FALLBACK]


def test_a_gripper_whose_fingers_can_coincide_is_accepted_and_lifts_its_box():
    fingers = [
        element(
            "body",
            element("joint", name=name, type="slide", axis=[-side, 0, 0], range=[0, 0.04]),
            geom("box", [0.005, 0.02, 0.02], condim=4),
            pos=[0.05 * side, 0, -0.06],
        )
        for name, side in (("left", 1), ("right", -1))
    ]
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <option cone="elliptic" impratio="10" integrator="implicitfast"/>
      <default><joint damping="5"/></default>
      <worldbody>
        <geom type="plane" size="0 0 1"/><body name="target" mocap="true" pos="0 0 .1"/>
        <body name="hand" pos="0 0 .1"><freejoint/><geom size=".02"/>{"".join(fingers)}</body>
        <body pos="0 0 .03"><freejoint/>{geom("box", [0.025, 0.025, 0.03], euler=[0, 0, 5])}</body>
      </worldbody>
      <equality><weld body1="target" body2="hand"/><joint joint1="left" joint2="right"/></equality>
      <actuator><position joint="left" kp="500"/></actuator>
    </mujoco>""")
    batch = envscale.Batch(model, 2, 1)
    batch.ctrl[1] = 0.04
    batch.step(nstep=100)
    path = np.linspace([0, 0, 0.1], [0, 0, 0.3], 200)
    batch.rollout(200, path, mujoco.mjtState.mjSTATE_MOCAP_POS)
    assert batch.qpos[:, -5] == pytest.approx([0.03, 0.21], abs=0.01)
    assert batch.fallback_share == 0


def test_an_env_whose_mocap_body_is_nowhere_falls_back_alone():
    model = scene(element("body", geom("box"), mocap="true"), free(geom("sphere", pos=[0, 0, 0.1])))
    batch = envscale.Batch(model, 4, 1)
    batch.mocap_pos[0], batch.mocap_quat[1] = np.nan, np.nan
    with library.silenced_warnings():
        batch.step()
    assert batch.fallback_share == 0.5


def pairs_in_a_heap(model):
    """With every geom a large sphere in one place, each pair that can touch makes one contact."""
    heap, is_solid = copy.copy(model), model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE
    heap.geom_type[is_solid] = mujoco.mjtGeom.mjGEOM_SPHERE
    heap.geom_size[is_solid] = heap.geom_rbound[is_solid] = 100
    heap.geom_aabb[is_solid] = [0, 0, 0, 100, 100, 100]
    heap.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    data = mujoco.MjData(heap)
    touches(heap, data)
    has_dofs = model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0
    return sorted((*sorted(c.geom), c.dim) for c in data.contact if has_dofs[c.geom].any())


@pytest.mark.parametrize("seed", range(12))
def test_the_pairs_are_those_that_mujoco_selects(seed):
    model, rng = RandomRobot(seed, is_planar=False).compile(), np.random.default_rng(seed)
    model.geom_contype, model.geom_conaffinity = rng.integers(0, 4, (2, model.ngeom))
    model.body_contype = model.body_conaffinity = 3
    model.opt.disableflags |= seed % 3 // 2 * int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    contacts = Contacts(model)
    ours = sorted((*sorted(each.geoms), each.dim) for each in contacts.on_floor + contacts.others)
    assert ours == pairs_in_a_heap(model)


def glider(*joints):
    slides = (element("joint", type="slide", axis=axis) for axis in ("1 0 0", "0 1 0"))
    body = element("body", *slides, *joints, geom("sphere", 0.5, pos=[0, 0, 0.5]))
    return scene(geom("plane"), body)


def test_a_ball_that_glides_exactly_on_the_floor_has_no_contact():
    batch = envscale.Batch(glider(), 4, 1)
    batch.qvel = 1
    batch.step(nstep=20)
    assert np.abs(batch.qvel - 1).max() < 1e-14 and batch.fallback_share == 0


def test_one_that_also_turns_is_refused_since_mujocos_rounding_decides():
    with pytest.raises(UnsupportedError, match=r"just graze \(number 0 and number 1\)"):
        envscale.Batch(glider(element("joint", axis="0 0 1")), 4, 1)

"""Batch.ray and rangefinders, with mujoco.batch as the oracle."""

import mujoco
import numpy as np
import pytest

import envscale

exact = pytest.importorskip("mujoco.batch")

SIMS, RAYS = 5, 203
SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
RANGEFINDERS = 70


def numbers(values):
    return " ".join(map(str, np.ravel(values)))


def random_geom(rng, reach):
    shape = rng.choice(SHAPES)
    size = 'mesh="rock"' if shape == "mesh" else f'size="{numbers(rng.uniform(0.05, 0.3, 3))}"'
    look = rng.choice(['rgba="1 1 1 0"', 'material="glass"', 'material="paint" rgba="1 1 1 0"'])
    return f"""<geom type="{shape}" {size} group="{rng.integers(-1, 8)}"
        pos="{numbers(rng.uniform(-reach, reach, 3))}" quat="{numbers(rng.normal(size=4))}"
        {look if rng.random() < 0.2 else ""}/>"""


def random_scene(seed, integrator="Euler"):
    rng = np.random.default_rng(seed)
    geoms = lambda count, reach: "".join(random_geom(rng, reach) for _ in range(count))  # noqa: E731
    sites = [
        f'<site name="s{i}" quat="{numbers(rng.normal(size=4))}" pos="0 0 {i / 200}"/>'
        for i in range(RANGEFINDERS)
    ]
    sensors = [
        f'<rangefinder site="s{i}" cutoff="{rng.choice([0, 0.5, 2])}"/>'
        for i in range(RANGEFINDERS)
    ]
    tilt = numbers(seed % 2 * rng.uniform(-20, 20, 3))
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
      <option integrator="{integrator}"/>
      <default><geom contype="0" conaffinity="0"/></default>
      <asset>
        <hfield name="hills" nrow="9" ncol="14" size="2 1.5 .4 .2"
                elevation="{numbers(rng.integers(0, 5, 9 * 14))}"/>
        <mesh name="rock" vertex="{numbers(rng.uniform(-0.3, 0.3, (12, 3)))}"/>
        <material name="glass" rgba="1 1 1 0"/><material name="paint"/>
      </asset>
      <worldbody>
        <geom type="plane" size="{seed % 3 * 1.5} 2 1" pos="0 0 -1.5" euler="{tilt}" group="1"/>
        <geom type="hfield" hfield="hills" pos=".1 .2 -1" euler="{tilt}"/>
        {geoms(25, 2)}
        <body pos="0 1 0" euler="10 20 30">{geoms(3, 0.5)}</body>
        <body pos="0 0 .5"><freejoint/>{geoms(3, 0.5)}{"".join(sites[:40])}
          <body pos=".3 0 0"><joint axis="1 2 3"/>{geoms(4, 0.5)}{"".join(sites[40:])}</body>
        </body>
      </worldbody>
      <sensor>{"".join(sensors[:3])}<gyro site="s0"/>{"".join(sensors[3:])}</sensor>
    </mujoco>""")


def moved_pair(model, rng, threads=1):
    pair = envscale.Batch(model, SIMS, threads), exact.Batch(model, SIMS, 1)
    qpos = model.qpos0 + 0.3 * rng.normal(size=(SIMS, model.nq))
    qvel = rng.normal(size=(SIMS, model.nv))
    for batch in pair:
        batch.qpos, batch.qvel = qpos, qvel
    return pair


def assert_same_hits(ours, theirs):
    np.testing.assert_array_equal(ours[1], theirs[1])
    for mine, expected in zip(ours[::2], theirs[::2], strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("seed", range(6))
def test_rays_hit_what_mujocos_do(seed):
    model, rng = random_scene(seed), np.random.default_rng(seed)
    ours, theirs = moved_pair(model, rng, threads=1 + seed % 2)
    pnt, vec = rng.uniform(-2.2, 2.2, (2, SIMS, RAYS, 3))
    vec[:, ::3] *= rng.integers(0, 2, vec[:, ::3].shape)  # along the axes and their planes
    vec[~vec.any(-1)] = 0, 0, -1
    everything = theirs.ray(pnt, vec)[1]
    assert (everything < 0).any() and len(set(model.geom_type[everything.ravel()])) >= 7
    for options in (
        {"normal": True},
        {"flg_static": False},
        {"geomgroup": [1, 0, 0, 0, 0, 0], "normal": True},
        {"geomgroup": rng.integers(0, 2, 6)},
        {"bodyexclude": rng.integers(-1, model.nbody, (SIMS, RAYS))},
    ):
        assert_same_hits(ours.ray(pnt, vec, **options), theirs.ray(pnt, vec, **options))
    shared = pnt[0, ::-2].astype(np.float32), [0, 0, -1]
    assert_same_hits(ours.ray(*shared, ids=[1, 4]), theirs.ray(*shared, ids=[1, 4]))


@pytest.mark.parametrize("field", ["geom_pos", "geom_size", "geom_rgba", "geom_group"])
def test_rays_see_each_simulations_own_geoms(field):
    model, rng = random_scene(0), np.random.default_rng(0)
    ours, theirs = moved_pair(model, rng)
    pnt, vec = rng.uniform(-2, 2, (2, RAYS, 3))
    before = ours.ray(pnt, vec, geomgroup=[1, 0, 1, 0, 1, 1])
    shape = theirs.expand(field).shape
    is_length = field in ("geom_pos", "geom_size")
    factors = rng.uniform(0.5, 2, shape) if is_length else rng.integers(0, 2, shape)
    if field == "geom_size":
        factors[:, np.isin(model.geom_type, (1, 7))] = 1  # which their assets give
    for batch in (ours, theirs):
        batch.expand(field)[:] *= factors
        batch.set_const()
    after = [batch.ray(pnt, vec, geomgroup=[1, 0, 1, 0, 1, 1]) for batch in (ours, theirs)]
    assert_same_hits(*after)
    assert (after[0][1] != before[1]).any()


def test_no_ray_slips_between_a_height_fields_triangles():
    model = random_scene(0)
    heights = model.hfield_data.reshape(9, 14)
    x, y = np.meshgrid(np.linspace(-2, 2, 14), np.linspace(-1.5, 1.5, 9))
    corners = np.stack([x + 0.1, y + 0.2, 0.4 * heights.astype(float) - 1], -1)[1:-1, 1:-1]
    model.geom_group[2:] = 5
    batch = envscale.Batch(model, 1, 1)
    for vec in ([0, 0, -1], [0.1, 0, -1], [0.1, -0.1, -1], [4 / 13, 3 / 8, -4]):
        dist, _ = batch.ray(corners.reshape(-1, 3) - vec, vec, geomgroup=[1, 0, 0, 0, 0, 0])
        np.testing.assert_allclose(dist, 1, atol=1e-12)


@pytest.mark.parametrize("group", [0, 5])  # with kinematics, and without
def test_rays_without_length_or_with_nan_are_mujocos_to_answer(group):
    model = random_scene(0)
    model.geom_group[model.geom_bodyid > 1] = group
    pair, groups = moved_pair(model, np.random.default_rng(0)), [1, 1, 1, 1, 1, 0]
    pnt = [[0, 0, 3], [np.nan, 0, 3], [0, np.inf, 0], [1e200, 0, 0]]
    assert_same_hits(*(batch.ray(pnt, [0, 0, -1], groups) for batch in pair))
    for batch in pair:
        with pytest.raises(Exception, match="too small"):
            batch.ray([0, 0, 1], [0, 0, 0], groups)


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
def test_rangefinders_read_as_mujocos_after_any_call(integrator):
    model, rng = random_scene(1, integrator), np.random.default_rng(0)
    pair = moved_pair(model, rng, threads=2)
    shifts = rng.uniform(-0.1, 0.1, (SIMS, model.ngeom, 3))
    readings = []
    for batch in pair:
        sensordata, seen = batch.bind("sensordata"), []
        for call in (
            batch.forward,
            batch.step,
            lambda batch=batch: batch.step([0, 3], nstep=4),
            lambda batch=batch: batch.step(nstep=2, stage=1),
            lambda batch=batch: batch.expand("geom_pos").__iadd__(shifts),
            batch.set_const,
            batch.step,
        ):
            call()
            seen.append(sensordata.copy())
        seen += list(batch.rollout(3, record=["sensordata"])["sensordata"].swapaxes(0, 1))
        readings.append(np.array(seen))
    np.testing.assert_allclose(*readings, atol=1e-9)
    assert pair[0].fallback_share == 0
    assert {-1, 0.5} <= set(readings[0].ravel())  # a miss, and a cutoff


def test_rangefinders_and_each_simulations_own_colors_exclude_each_other():
    bound, colored = (envscale.Batch(random_scene(0), SIMS, 1) for _ in range(2))
    bound.bind("sensordata"), colored.expand("geom_rgba")
    with pytest.raises(envscale.UnsupportedError, match=r"geom_rgba.*rangefinders"):
        bound.expand("geom_rgba")
    with pytest.raises(envscale.UnsupportedError, match=r"rangefinders.*colors"):
        colored.bind("sensordata")

"""Many contacts between moving bodies, in both friction cones, against a converged MuJoCo."""

import functools

import mujoco
import numpy as np
import pytest
from lanes_tasks import VECTOR_PATHS
from random_robots import element

import envscale
from envscale._native import lib
from envscale.mujoco.lanes.physics import Physics
from envscale.mujoco.lanes.rows import simulate
from envscale.pool.task import simd_path

OUTPUTS = dict.fromkeys(["qfrc_constraint", "cfrc_ext"])
CONES = pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])


def compiled(*sections, **options):
    option = element("option", tolerance=0, **options)
    return mujoco.MjModel.from_xml_string(element("mujoco", option, *sections))


@functools.cache
def heap(cone, seed):
    """Lumps of spheres, some hinged to others, which fall into a bowl. Returns their states too."""
    rng = np.random.default_rng(seed)

    def spheres():
        for _ in range(4):
            friction, condim = rng.uniform(0.2, 1) * np.array([1, 0.02, 0.01]), [1, 3, 4, 6]
            surface = {"friction": friction, "condim": rng.choice(condim)}
            yield element("geom", size=0.05, pos=rng.uniform(-0.05, 0.05, 3), **surface)

    def lump(level):
        limb = element(
            "body", element("joint", axis=rng.normal(size=3), range=[-20, 20]), *spheres()
        )
        return element("body", "<freejoint/>", *spheres(), limb, pos=[0, 0, 0.2 * level])

    centers = [(1.1 * np.cos(a), 1.1 * np.sin(a), -0.2) for a in np.arange(5) * 0.4 * np.pi]
    bowl = (element("geom", size=1, pos=center, condim=1) for center in [*centers, (0, 0, -1.1)])
    world = element("worldbody", *bowl, *map(lump, range(4)))
    model = compiled(world, cone=cone, impratio=rng.choice([1, 10, 100]), timestep=0.004)
    data, states = mujoco.MjData(model), []
    for _ in range(24):
        mujoco.mj_step(model, data, 8)
        states.append([data.qpos.copy(), data.qvel.copy(), data.qacc_warmstart.copy()])
    columns = map(np.array, zip(*states, strict=True))
    return model, dict(zip(("qpos", "qvel", "qacc_warmstart"), columns, strict=True))


def in_mujoco(model, starts, row):
    data = mujoco.MjData(model)
    for name, rows in starts.items():
        setattr(data, name, rows[row])
    mujoco.mj_step(model, data)
    mujoco.mj_rnePostConstraint(model, data)
    return data


@CONES
def test_a_heap_steps_as_in_mujoco(cone):
    errors, most_rows = [], 0
    for seed in range(4):
        model, starts = heap(cone, seed)
        ours = simulate(Physics(model, OUTPUTS), simd_path(), 1, **starts)
        assert ours.is_done.all()
        for row, qvel in enumerate(ours.fields["qvel"]):
            data = in_mujoco(model, starts, row)
            errors.append(np.abs(qvel - data.qvel).max())
            for name in OUTPUTS:
                assert np.allclose(ours.fields[name][row], getattr(data, name), 1e-6, 1e-6), name
            is_between = model.geom_bodyid[data.contact.geom].all(1)
            most_rows = max(most_rows, data.contact.dim[is_between].sum())
    assert most_rows > 32
    assert np.median(errors) < 1e-12
    assert max(errors) < 1e-8


@CONES
@pytest.mark.parametrize("path", VECTOR_PATHS)
def test_neighbours_and_the_split_into_calls_change_no_bit(cone, path, monkeypatch):
    monkeypatch.setenv("ENVSCALE_SIMD", path)
    model, starts = heap(cone, 0)
    physics = Physics(model, OUTPUTS)
    order = np.random.default_rng(0).permutation(len(starts["qpos"]))
    together = simulate(physics, simd_path(), 6, **{n: v[order] for n, v in starts.items()})
    for place, row in enumerate(order):
        state = {name: rows[[row]] for name, rows in starts.items()}
        for _ in range(2):
            alone = simulate(physics, simd_path(), 3, **state).fields
            state = {name: alone[name] for name in state}
        for name, rows in together.fields.items():
            assert alone[name].tobytes() == rows[place].tobytes(), (row, name)


def test_an_env_with_more_contacts_than_slots_is_left_to_mujoco():
    """Ten spheres of one body can each touch ten of another."""
    spheres = [element("geom", size=0.1, pos=[0.001 * i, 0.002 * i**0.5, 0]) for i in range(10)]
    bodies = (element("body", "<freejoint/>", *spheres, pos=[0, 0, z]) for z in (0, 0.19))
    model = compiled(element("worldbody", *bodies))
    qpos = np.tile(model.qpos0, (2, 1))
    qpos[1, 7] = 0.06
    counts = [in_mujoco(model, {"qpos": qpos}, row).ncon for row in range(2)]
    assert counts[0] == 100 and 50 < counts[1] <= 96
    outcomes = simulate(Physics(model, {}), simd_path(), 1, qpos=qpos).outcomes
    assert outcomes.tolist() == [lib.ES_LANES_FALLBACK, lib.ES_LANES_DONE]

    batch = envscale.Batch(model, 2, 1)
    batch.qpos = qpos
    batch.step()
    assert batch.fallback_share == 0.5
    for row in range(2):
        assert np.allclose(batch.qvel[row], in_mujoco(model, {"qpos": qpos}, row).qvel, 0, 1e-9)


def test_each_simulation_has_its_own_eq_active():
    body = element("body", "<freejoint/>", element("geom", size=0.1), name="held")
    model = compiled(element("worldbody", body), '<equality><weld body1="held"/></equality>')
    batch = envscale.Batch(model, 2, 1)
    batch.eq_active[1] = 0
    batch.step(nstep=100)
    assert batch.fallback_share == 0
    assert batch.qpos[0, 2] > -0.001 and batch.qpos[1, 2] < -0.1

"""Real robots on terrain, through falls and with objects in their hands."""

import importlib

import mujoco.batch
import numpy as np
import pytest
from equality import assert_same
from requirements import REPOSITORY, need_module

import envscale
from envscale.mujoco.lanes.physics import converged

pytestmark = pytest.mark.slow

# Where nearly every pair that touches has a closed form in MuJoCo too, and cones are pyramids.
EXACT = ("Go1", "Spot", "H1", "G1", "Go1-stairs", "Go1-boxes", "Go1-fallen", "Panda", "LEAP")
SCENES = (*EXACT, "Go1-rough", "G1-rough", "Go1-stock", "G1-stock")


@pytest.fixture
def scenes(monkeypatch):
    need_module("envpool")
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return importlib.import_module("scenes")


@pytest.mark.parametrize("name", SCENES)
def test_each_step_from_mujocos_states(name, scenes):
    errors = importlib.import_module("lanes_accuracy").stepwise_errors(name, 4000, sims=8)
    assert errors.fallback_share < 0.1
    if name in ("Panda", "LEAP"):
        assert errors.links_touch.mean() > 0.3
    else:
        assert errors.is_fallen.mean() > 0.03
    if name in EXACT:
        assert np.median(errors.lanes) < 1e-12
    for share, rounding in ((0.5, 1e-12), (0.99, 1e-9), (1, 1e-7)):
        allowed = np.quantile(errors.tolerances, share) + rounding
        assert np.quantile(errors.lanes, share) < allowed


@pytest.mark.parametrize("name", EXACT)
def test_sensors_and_each_robots_own_values_follow_mujoco(name, scenes):
    model, rng = converged(scenes.NAMED[name].load()), np.random.default_rng(0)
    play = scenes.Play(scenes.NAMED[name], model, 6)
    pair = ours, theirs = envscale.Batch(model, 6, 1), mujoco.batch.Batch(model, 6, 1)
    for field in ("body_mass", "pair_friction", "dof_armature"):
        factors = rng.uniform(0.9, 1.1, (*ours.expand(field).shape[:2], 1))
        for batch in pair if factors.size else ():
            np.atleast_3d(batch.expand(field))[:] *= factors
            batch.set_const()
    sensors = [batch.bind("sensordata") for batch in pair]
    theirs.state[:] = play.starts
    for _ in range(40):
        theirs.ctrl = play.draw_controls()
        ours.state[:] = theirs.state
        ours.step(nstep=5), theirs.step(nstep=5)
        np.testing.assert_allclose(ours.qvel, theirs.qvel, atol=1e-6)
        np.testing.assert_allclose(*sensors, atol=1e-4)
    assert ours.fallback_share < 0.1


@pytest.mark.parametrize("name", SCENES)
def test_lane_neighbours_and_threads_change_no_bit(name, scenes):
    model, sims, calls = scenes.NAMED[name].load(), 19, 20
    play = scenes.Play(scenes.NAMED[name], model, sims)
    controls = np.array([play.draw_controls() for _ in range(calls)])
    controls += np.geomspace(0.01, 10, sims)[:, None] * (controls - controls.mean(0))

    def trajectories(chosen, threads):
        batch = envscale.Batch(model, len(chosen), threads, converge=True)
        sensordata, seen = batch.bind("sensordata"), []
        batch.state[:] = play.starts[chosen]
        for control in controls[:, chosen]:
            batch.ctrl = control
            batch.step(nstep=5)
            seen.append(np.hstack([batch.state, sensordata]))
        rolled = batch.rollout(calls, controls[:, chosen].swapaxes(0, 1), record=["qvel"])
        return np.hstack([*seen, rolled["qvel"].reshape(len(chosen), -1)])

    expected, shuffled = (
        trajectories(np.arange(sims), 1),
        np.random.default_rng(0).permutation(sims),
    )
    assert_same(trajectories(shuffled, 3), expected[shuffled])
    assert_same(trajectories(shuffled[:1], 1), expected[shuffled[:1]])

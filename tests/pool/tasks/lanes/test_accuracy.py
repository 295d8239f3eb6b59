"""A smaller form of benchmarks/lanes_accuracy.py, held to the bounds in docs/lanes.md."""

import importlib

import numpy as np
import pytest
from lanes_tasks import TASKS
from requirements import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("env_id", TASKS)]

STATES, EPISODES = 24_000, 48


@pytest.fixture
def accuracy(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return importlib.import_module("lanes_accuracy")


def test_each_step_from_mujocos_states(accuracy, env_id):
    errors = accuracy.stepwise_errors(env_id, STATES)
    assert len(errors.state) >= STATES
    assert 0.05 < errors.is_fallen.mean() < 0.95
    assert 0.05 < errors.is_at_limit.mean() < 0.95
    assert np.median(errors.state) < 1e-12
    assert np.median(errors.outputs) < 1e-12
    assert np.quantile(errors.state, 0.999) < 1e-6
    assert errors.converged.max() < 1e-9  # so all the rest is MuJoCo's solver stopping early


@pytest.mark.parametrize("actions", ["random", "gait"])
def test_whole_episodes_agree_within_sampling_error(accuracy, env_id, actions):
    theirs, ours = (
        accuracy.play_episodes(env_id, engine, actions, EPISODES) for engine in ("native", "lanes")
    )
    for name in theirs:
        spread = np.hypot(*(accuracy.standard_error(each[name]) for each in (ours, theirs)))
        assert abs(ours[name].mean() - theirs[name].mean()) <= 3.5 * spread, name
    if actions == "gait":
        assert theirs["distance"].mean() > 5

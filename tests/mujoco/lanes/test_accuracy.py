"""A smaller form of benchmarks/lanes_accuracy.py, held to fixed bounds."""

import importlib

import numpy as np
import pytest
from mujoco_tasks import random_actions
from requirements import REPOSITORY

import envscale

pytestmark = pytest.mark.slow

STATES, EPISODES = 15_000, 48


@pytest.mark.parametrize("name", ["Ant-v5", "HalfCheetah-v5", "Walker2d-v5", "Humanoid-v5"])
def test_each_step_from_mujocos_states(name, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    errors = importlib.import_module("lanes_accuracy").stepwise_errors(name, STATES, sims=48)
    assert len(errors.lanes) > 0.99 * STATES
    assert 0.03 < errors.is_fallen.mean() < 0.95
    assert name != "Humanoid-v5" or errors.links_touch.mean() > 0.1
    assert np.median(errors.lanes) < 1e-12
    assert errors.lanes.max() < 1e-9


@pytest.mark.parametrize("env_id", ["Ant-v5", "HalfCheetah-v5", "Walker2d-v5", "Humanoid-v5"])
def test_whole_episodes_agree_within_sampling_error(env_id):
    returns = []
    for engine in ("native", "lanes"):
        with envscale.make(env_id, EPISODES, engine=engine, max_episode_steps=150) as envs:
            envs.reset(seed=0)
            totals, is_running = np.zeros(EPISODES), np.ones(EPISODES, bool)
            for actions in random_actions(envs, 150):
                _, rewards, terminated, truncated, _ = envs.step(actions)
                totals += rewards * is_running
                is_running &= ~(terminated | truncated)
        returns.append(totals)
    spread = np.hypot(*(each.std(ddof=1) for each in returns)) / np.sqrt(EPISODES)
    assert abs(returns[0].mean() - returns[1].mean()) <= 3.5 * spread

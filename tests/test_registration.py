"""The pools under `gymnasium.make_vec`."""

import importlib
import sys

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from requirements import need_module

from envscale.pool.base import Pool


@pytest.fixture(autouse=True)
def own_registry():
    yield
    sys.modules.pop("envscale.registration", None)
    for env_id in [env_id for env_id in gymnasium.registry if env_id.startswith("envscale/")]:
        del gymnasium.registry[env_id]


def test_make_vec_gives_a_pool_that_equals_the_original_id():
    ours = gymnasium.make_vec("envscale.registration:envscale/Pendulum-v1", 3, g=2, num_threads=2)
    theirs = gymnasium.make_vec("Pendulum-v1", 3, g=2)
    again = gymnasium.make_vec(ours.spec)
    assert (ours.engine, ours.num_threads, ours.spec.max_episode_steps) == ("native", 2, 200)
    runs = [
        [envs.reset(seed=0), *(envs.step(np.ones((3, 1), np.float32)) for _ in range(202))]
        for envs in (theirs, ours, again)
    ]
    assert_same(runs[1:], runs[:1] * 2)
    ours.close(), again.close()


@pytest.mark.parametrize(
    ("name", "engine"),
    [("Pong-v5", "native"), ("HalfCheetah-v4", "lanes"), ("cheetah-run-v0", "native")],
)
def test_each_family_is_registered(name, engine):
    importlib.import_module("envscale.registration")
    with gymnasium.make_vec(f"envscale/{name}", 2, engine=engine) as envs:
        assert isinstance(envs, Pool) and envs.engine == engine
        assert envs.reset(seed=0)[0] in envs.observation_space


@pytest.mark.slow
def test_gymnasium_makes_one_env_of_a_playground_task():
    need_module("envpool_assets_mujoco_large")
    with gymnasium.make("envscale.registration:envscale/PandaPickCube-v1") as env:
        assert env.reset(seed=0)[0] in env.observation_space

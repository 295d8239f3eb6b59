"""A task's features reach the user through any task that is made of it."""

from functools import partial

import numpy as np
import pytest
from wrapped_envs import build

import envscale


@pytest.mark.parametrize("names", [(), ("clip_action",), ("halve_action",)])
def test_a_step_refuses_a_bad_model_value_and_does_not_happen(names):
    with envscale.make(partial(build, "Hopper-v5", names), 2) as envs:
        envs.reset(seed=0)
        masses = envs.expand("body_mass")
        before = envs.get_state()
        masses[1, 2] = -1
        with pytest.raises(ValueError, match=r"body_mass\[2\] of env 1"):
            envs.step(np.zeros((2, 3)))
        assert envs.get_state() == before


def test_the_fallback_share_is_that_of_all_variants_inside_wrappers():
    hopper = partial(build, "Hopper-v5", ("clip_action",))
    builders = [partial(hopper, ctrl_cost_weight=weight) for weight in (0.1, 0.2)]
    with envscale.make(builders, engine="lanes") as envs:
        envs.reset(seed=0)
        assert envs.fallback_share == 0
        before, _ = envs._task.physics_steps()
        envs.step(np.zeros((2, 3)))
        assert envs._task.physics_steps() == (before + 2 * 4, 0)  # the frame skip is 4


def test_a_pool_without_a_feature_says_so():
    with envscale.make("CartPole-v1", 2) as envs:
        assert not hasattr(envs, "qpos") and not hasattr(envs, "fallback_share")
        with pytest.raises(TypeError, match="needs a MuJoCo task"):
            envs.expand("body_mass")
        with pytest.raises(AttributeError, match="engine='process'"):
            _ = envs.np_random


def test_skrl_finds_gymnasiums_class_among_the_direct_bases():
    for engine in ("native", "process"):
        with envscale.make("CartPole-v1", 1, engine=engine) as envs:
            assert any(base.__module__.startswith("gymnasium.") for base in type(envs).__bases__)


def test_a_moved_env_keeps_its_seed():
    with envscale.make("Hopper-v5", 2) as envs:
        envs.reset(seed=5)
        envs.qvel = envs.qvel + 1
        assert envs.np_random_seed == (5, 6)

"""Classic control against Gymnasium: long runs, every option, the corners of the state space."""

import math

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from requirements import need_module
from tasks import random_actions, working_threads

import envscale
from envscale.tasks import registry


def compare(env_id, steps, policy=None, options=None, **kwargs):
    """Returns the number of terminations."""
    reference = gymnasium.make_vec(env_id, 4, "sync", **kwargs)
    with envscale.make(env_id, 4, **kwargs) as envs:
        assert envs.engine == "native"
        result = envs.reset(seed=11, options=options)
        assert_same(result, reference.reset(seed=11, options=options))
        terminations = 0
        for actions in random_actions(envs.single_action_space, steps, 4):
            actions = policy(result[0], actions) if policy else actions
            result = envs.step(actions)
            assert_same(result, reference.step(actions))
            terminations += result[2].sum()
    return terminations


def test_cartpole_over_thousands_of_steps():
    assert compare("CartPole-v1", 2500) > 300


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_cartpoles_that_several_threads_step(mode):
    watched = np.linspace(0, 8190, 7, dtype=int)
    reference = gymnasium.make_vec("CartPole-v1", 7, "sync", vector_kwargs={"autoreset_mode": mode})
    reference.reset(seed=watched.tolist())
    with envscale.make("CartPole-v1", 8191, num_threads=4, autoreset_mode=mode) as envs:
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(2, size=(600, 8191), dtype=np.int32):
            ours = [array[watched] for array in envs.step(actions)[:4]]
            assert_same(ours, list(reference.step(actions[watched])[:4]))
        assert working_threads(envs) > 1


def test_a_balanced_cartpole_runs_to_its_time_limit():
    assert compare("CartPole-v1", 1100, lambda obs, _: (obs @ [0.1, 0.5, 10, 2] > 0) * 1) == 0


def test_acrobot_swings_up():
    assert compare("Acrobot-v1", 600, lambda obs, _: (obs[:, 5] > 0) * 2) > 4


def test_the_mountain_car_hits_the_wall_and_arrives():
    assert compare("MountainCar-v0", 800, lambda obs, _: (obs[:, 1] > 0) * 2) > 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_continuous_tasks_round_as_the_action_dtype_makes_them(dtype):
    def rock(obs, noise):
        return (np.sign(obs[:, -1:]) + 0.4 * noise).astype(dtype)

    assert compare("MountainCarContinuous-v0", 1000, rock) > 4
    compare("Pendulum-v1", 700, lambda obs, noise: 2 * rock(obs, noise))


@pytest.mark.parametrize(
    ("env_id", "kwargs", "options"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}, {"low": -2, "high": 2}),
        ("CartPole-v1", {"max_episode_steps": -1}, {"high": 0.2}),
        ("Acrobot-v1", {}, {"low": -9, "high": 9}),
        ("MountainCar-v0", {"goal_velocity": 0.01}, {"low": 0.4, "high": 0.7}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.001}, {"low": -1.3, "high": 0.7}),
        ("Pendulum-v1", {"g": 9.81}, {"x_init": 30, "y_init": 9}),
    ],
)
def test_keyword_arguments_and_reset_options(env_id, kwargs, options):
    compare(env_id, 220, options=options, **kwargs)


@pytest.mark.parametrize(
    "options", [{"low": 1}, {"low": "x"}, {"high": math.inf}, {"low": math.nan}]
)
def test_bad_reset_options_leave_the_pool_as_it_was(options):
    with envscale.make("CartPole-v1", 2) as envs:
        envs.reset(seed=0)
        before = envs.get_state()
        with pytest.raises(ValueError, match="reset options must"):
            envs.reset(seed=1, options=options)
        assert envs.get_state() == before


def test_a_wild_acrobot_fails_instead_of_wrapping_for_ever():
    with envscale.make("Acrobot-v1") as envs:
        envs.reset(seed=0, options={"low": 1e20, "high": 1e20})
        with pytest.raises(envscale.EnvError, match="env 0 failed: the simulation diverged"):
            envs.step([0])


@pytest.mark.parametrize("env_id", registry.ids("native", "classic"))
def test_render_draws_the_same_frames(env_id, monkeypatch):
    need_module("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    reference = gymnasium.make_vec(env_id, 2, "sync", render_mode="rgb_array")
    with envscale.make(env_id, 2, engine="native", render_mode="rgb_array") as envs:
        for each in (envs, reference):
            each.reset(seed=0)
        for actions in random_actions(envs.single_action_space, 2, 2):
            assert_same(envs.render(), reference.render())
            for each in (envs, reference):
                each.step(actions)


def test_auto_runs_python_when_the_native_engine_cannot_be_equal():
    with envscale.make("Pendulum-v1", g=np.float32(9.81)) as envs:
        assert envs.engine == "process"

"""A deep copy or a pickle of a pool goes on as the pool itself would."""

import copy
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium.error import AlreadyPendingCallError, ResetNeeded
from python_envs import Sampler
from tasks import ATARI, LANES, Case, play, random_actions

import envscale
from envscale.pool import copying

STORED = Path(__file__).parent / "data" / "cartpole-v1.pickle"


def through_pickle(envs):
    return pickle.loads(pickle.dumps(envs))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_pickle])
@pytest.mark.parametrize("case", [Case("Hopper-v5", "native"), LANES[0], ATARI[0]], ids=str)
def test_a_copy_has_the_settings_the_state_and_the_spaces_seed(case, duplicate):
    with case.make(3, num_threads=2, autoreset_mode="same_step") as envs:
        actions = random_actions(envs.single_action_space, 30, 3)
        envs.reset(seed=0)
        envs.action_space.seed(0)
        play(envs, actions[:3])
        other = duplicate(envs)
        expected = play(envs, actions), envs.action_space.sample()
    with other:
        assert (other.engine, other.num_threads) == (case.engine, 2)
        assert_same((play(other, actions), other.action_space.sample()), expected)


def test_python_envs_keep_their_attributes_and_wrappers_their_statistics():
    actions = np.zeros((5, 2, 2), np.float32)
    with envscale.make(lambda: Sampler(), 2, num_threads=1) as pool:
        pool.set_attr("gain", [2, 3])
        with pytest.raises(ResetNeeded, match="would lose"):
            copy.copy(pool)
        envs = envscale.wrappers.NormalizeReward(pool)
        envs.reset(seed=0)
        play(envs, actions)
        other = through_pickle(envs)
        assert_same(play(other, actions), play(envs, actions))
        other.close()


def test_per_env_models_are_copied_too():
    actions = np.ones((3, 2, 3), np.float32)
    with envscale.make("Hopper-v5", 2) as envs:
        envs.expand("body_mass")[1] *= 2
        with pytest.raises(ResetNeeded, match="would lose"):
            copy.deepcopy(envs)
        envs.reset(seed=0)
        with through_pickle(envs) as other:
            assert_same(play(other, actions), play(envs, actions))


def test_wrappers_in_c_are_copied_with_their_statistics():
    def build():
        return gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))

    actions = np.ones((3, 2, 1), np.float32)
    with envscale.make(build, 2, engine="native") as envs:
        envs.reset(seed=0)
        play(envs, actions)
        with through_pickle(envs) as other:
            assert_same(play(other, actions), play(envs, actions))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_pickle])
@pytest.mark.parametrize(
    ("engine", "is_reset"),
    [
        ("native", True),
        ("native", False),
        pytest.param("process", True, marks=pytest.mark.slow),
        pytest.param("process", False, marks=pytest.mark.slow),
    ],
)
def test_a_copy_has_what_a_builder_drew_and_a_function_remembers(duplicate, engine, is_reset):
    def build():
        rng, rewards = np.random.default_rng(), []
        env = gymnasium.make("Pendulum-v1", g=rng.uniform(2, 20))
        return gymnasium.wrappers.TransformReward(env, lambda r: rewards.append(r) or sum(rewards))

    actions = np.ones((3, 2, 1), np.float32)
    with envscale.make(build, 2, engine=engine, num_threads=1) as envs:
        if is_reset:
            envs.reset(seed=0)
            play(envs, actions)
        with duplicate(envs) as other, duplicate(other) as third:
            pools = envs, other, third
            runs = [[is_reset or each.reset(seed=1), play(each, actions)] for each in pools]
    assert_same(runs[1:], runs[:1] * 2)


@pytest.mark.parametrize("name", ["builders-v1", "builders-v2", "cheetah-v1"])
def test_stored_pools_go_on_as_they_did(name):
    """A file in data/ is never rewritten. It has a pool, actions and the next observations."""
    envs, actions, observations = pickle.loads(STORED.with_name(f"{name}.pickle").read_bytes())
    with envs:
        np.testing.assert_allclose(envs.step(actions)[0], observations, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("env", ["Hopper-v5", lambda **own: gymnasium.make("Hopper-v5", **own)])
def test_a_copy_has_the_arguments_as_they_were_at_make(env):
    heights = [0.7, 9.0]
    with envscale.make(env, healthy_z_range=heights) as envs:
        envs.reset(seed=0)
        heights[0] = 5.0
        with copy.deepcopy(envs) as other:
            assert_same(other.step(np.zeros((1, 3))), envs.step(np.zeros((1, 3))))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_pickle])
@pytest.mark.parametrize("engine", ["native", pytest.param("process", marks=pytest.mark.slow)])
def test_functions_that_share_a_variable_share_it_in_a_copy(duplicate, engine):
    def build():
        steps = 0

        def count(action):
            nonlocal steps
            steps += 1
            return action

        env = gymnasium.wrappers.TransformAction(gymnasium.make("CartPole-v1"), count, None)
        return gymnasium.wrappers.TransformReward(env, lambda reward: float(steps))

    with envscale.make(build, engine=engine) as envs:
        envs.reset(seed=0)
        envs.step([0])
        with duplicate(envs) as other:
            assert [each.step([1])[1][0] for each in (other, other, envs)] == [2, 3, 2]


def test_envs_that_had_no_reset_stay_so_and_pending_ones_are_refused():
    with envscale.make("CartPole-v1", 3) as envs:
        with copy.deepcopy(envs) as other, pytest.raises(ResetNeeded, match="envs 0, 1, 2"):
            other.step([0] * 3)
        envs.async_reset(seed=0, options={"reset_mask": np.array([False, True, False])})
        with pytest.raises(AlreadyPendingCallError):
            copy.deepcopy(envs)
        envs.recv(partial=True)
        with copy.deepcopy(envs) as other, pytest.raises(ResetNeeded, match="envs 0, 2"):
            assert other.get_state([1]) == envs.get_state([1])
            other.step([0] * 3)


def test_a_stored_pickle_loads_and_a_newer_one_is_refused(monkeypatch):
    with pickle.loads(STORED.read_bytes()) as stored, envscale.make("CartPole-v1", 2) as envs:
        envs.reset(seed=7)
        assert_same(stored.step([0, 1]), envs.step([0, 1]))
        with monkeypatch.context() as patch:
            patch.setattr(copying, "VERSION", copying.VERSION + 1)
            newer = pickle.dumps(envs)
    with pytest.raises(ValueError, match="upgrade envscale"):
        pickle.loads(newer)

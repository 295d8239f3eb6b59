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
        twin = duplicate(envs)
        expected = play(envs, actions), envs.action_space.sample()
    with twin:
        assert (twin.engine, twin.num_threads) == (case.engine, 2)
        assert_same((play(twin, actions), twin.action_space.sample()), expected)


def test_python_envs_keep_their_attributes_and_wrappers_their_statistics():
    actions = np.zeros((5, 2, 2), np.float32)
    with envscale.make(lambda: Sampler(), 2, num_threads=1) as pool:
        pool.set_attr("gain", [2, 3])
        with pytest.raises(ResetNeeded, match="would lose"):
            copy.copy(pool)
        envs = envscale.wrappers.NormalizeReward(pool)
        envs.reset(seed=0)
        play(envs, actions)
        twin = through_pickle(envs)
        assert_same(play(twin, actions), play(envs, actions))
        twin.close()


def test_per_env_models_are_copied_too():
    actions = np.ones((3, 2, 3), np.float32)
    with envscale.make("Hopper-v5", 2) as envs:
        envs.expand("body_mass")[1] *= 2
        with pytest.raises(ResetNeeded, match="would lose"):
            copy.deepcopy(envs)
        envs.reset(seed=0)
        with through_pickle(envs) as twin:
            assert_same(play(twin, actions), play(envs, actions))


def test_wrappers_in_c_are_copied_with_their_statistics():
    def build():
        return gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))

    actions = np.ones((3, 2, 1), np.float32)
    with envscale.make(build, 2, engine="native") as envs:
        envs.reset(seed=0)
        play(envs, actions)
        with through_pickle(envs) as twin:
            assert_same(play(twin, actions), play(envs, actions))


def test_envs_that_had_no_reset_stay_so_and_pending_ones_are_refused():
    with envscale.make("CartPole-v1", 3) as envs:
        with copy.deepcopy(envs) as twin, pytest.raises(ResetNeeded, match="envs 0, 1, 2"):
            twin.step([0] * 3)
        envs.async_reset(seed=0, options={"reset_mask": np.array([False, True, False])})
        with pytest.raises(AlreadyPendingCallError):
            copy.deepcopy(envs)
        envs.recv(partial=True)
        with copy.deepcopy(envs) as twin, pytest.raises(ResetNeeded, match="envs 0, 2"):
            assert twin.get_state([1]) == envs.get_state([1])
            twin.step([0] * 3)


def test_a_stored_pickle_loads_and_a_newer_one_is_refused(monkeypatch):
    with pickle.loads(STORED.read_bytes()) as stored, envscale.make("CartPole-v1", 2) as envs:
        envs.reset(seed=7)
        assert_same(stored.step([0, 1]), envs.step([0, 1]))
        with monkeypatch.context() as patch:
            patch.setattr(copying, "VERSION", copying.VERSION + 1)
            newer = pickle.dumps(envs)
    with pytest.raises(ValueError, match="upgrade envscale"):
        pickle.loads(newer)

"""PettingZoo's ParallelEnvs: an agent axis, and a mask for agents that leave."""

import numpy as np
import pytest
from equality import assert_same
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from python_envs import Relay
from requirements import need_module

import envscale

ACTIONS = np.array([[0, 1, 2], [2, 2, 1]])


def test_agents_that_leave_are_masked_until_the_next_episode():
    with envscale.make(Relay, 2, num_threads=2) as envs:
        assert envs.possible_agents == ("runner_0", "runner_1", "runner_2")
        assert envs.single_action_space == spaces.MultiDiscrete([3, 3, 3])
        first = envs.reset(seed=0)
        assert first[0].shape == (2, 3, 2) and first[1]["agent_mask"].all()
        with pytest.raises(ValueError, match=r"env 1.*outside"):
            envs.step([[0, 0, 0], [0, 3, 0]])
        for step in range(3):
            observations, rewards, terminated, truncated, info = envs.step(ACTIONS)
            acted = np.tile(np.arange(3) >= step, (2, 1))
            assert (observations[..., 0] == acted * (step + 2)).all()
            assert_same(rewards, acted * (10.0 + ACTIONS))
            assert (terminated == (np.arange(3) == step)).all() and not truncated.any()
            assert_same(info["agent_mask"], acted & ~terminated)
            assert info["episode_over"].tolist() == [step == 2] * 2
            assert info[f"runner_{step}"]["lap"].tolist() == [step + 1] * 2
            if step == 0:
                state = envs.get_state()
        observations, rewards, terminated, _, info = envs.step(ACTIONS)
        assert_same((observations, info), first)
        assert not rewards.any() and not terminated.any()
        envs.set_state(state)
        assert envs.step(ACTIONS)[4]["agent_mask"].tolist() == [[False, False, True]] * 2


def test_agents_with_different_spaces_get_a_dict_and_same_step_resets():
    with envscale.make(Relay, 1, sizes=(1, 4), autoreset_mode="SameStep") as envs:
        envs.reset()
        actions = {"runner_0": [1], "runner_1": [4]}
        assert envs.step(actions)[1].tolist() == [[11, 14]]
        observations, _, terminated, _, info = envs.step(actions)
        assert observations["runner_1"].tolist() == [[1] * 4]
        assert info["final_obs"][0]["runner_1"].tolist() == [3] * 4
        assert terminated.tolist() == [[False, True]]
        assert info["episode_over"].all() and info["agent_mask"].all()


def test_only_the_last_agents_leaving_calls_for_a_reset():
    with envscale.make(Relay, 2, batch_size=1, num_threads=1, autoreset_mode="Disabled") as envs:
        envs.reset()
        for _ in range(3):
            envs.send(ACTIONS[1:], [1])
            info = envs.recv()[4]
        assert info["episode_over"].tolist() == [True]
        with pytest.raises(ResetNeeded, match="env 1"):
            envs.step(ACTIONS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_pettingzoo_game_gives_what_it_gives_alone():
    need_module("pettingzoo")
    need_module("pygame")
    from pettingzoo.classic.rps import rps

    alone = rps.parallel_env(max_cycles=4)
    with envscale.make(rps.parallel_env, 1, max_cycles=4) as envs:
        assert envs.reset(seed=0)[0][0].tolist() == list(alone.reset(seed=0)[0].values())
        for actions in np.random.default_rng(0).integers(3, size=(4, 1, 2)):
            expected = alone.step(dict(zip(alone.agents, actions[0], strict=True)))
            *result, info = envs.step(actions)
            for ours, theirs in zip(result, expected[:4], strict=True):
                assert ours[0].tolist() == [theirs[agent] for agent in envs.possible_agents]
        assert info["episode_over"].all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_game_of_turns_gives_what_it_gives_alone():
    need_module("pettingzoo")
    need_module("pygame")
    from pettingzoo.classic.tictactoe import tictactoe

    alone, rng = tictactoe.env(), np.random.default_rng(0)
    with envscale.make(tictactoe.env, 1) as envs:
        observations, info = envs.reset(seed=0)
        for _ in range(3):
            alone.reset()
            while not all(alone.terminations.values()):
                (mover,) = np.flatnonzero(info["agent_mask"][0])
                assert envs.possible_agents[mover] == alone.agent_selection
                assert_same({k: v[0, mover] for k, v in observations.items()}, alone.last()[0])
                action = rng.choice(np.flatnonzero(observations["action_mask"][0, mover]))
                alone.step(action)
                observations, rewards, terminated, _, info = envs.step([[action, action]])
                assert rewards[0].tolist() == list(alone.rewards.values())
                assert terminated[0].tolist() == list(alone.terminations.values())
            assert info["episode_over"].all()
            observations, *_, info = envs.step([[0, 0]])


def test_a_cast_that_is_not_listed_and_an_observation_of_no_agent():
    class Unlisted(Relay):
        def __init__(self):
            super().__init__()
            del self.possible_agents

        def reset(self, seed=None, options=None):
            self.agents, self.steps = list(self._sizes), 0
            return self._observe() | {"common": 7}, {}

    with envscale.make(Unlisted, 1) as envs:
        assert envs.possible_agents == ("runner_0", "runner_1", "runner_2")
        assert envs.reset()[1]["other_observations"]["common"].tolist() == [7]

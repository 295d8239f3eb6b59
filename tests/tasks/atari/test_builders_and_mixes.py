"""Builders that a preset stands for, and pools with several games."""

import gymnasium
import numpy as np
import pytest
from atari_presets import builder
from equality import assert_same
from gymnasium.wrappers import RecordEpisodeStatistics
from tasks import random_actions

import envscale

BREAKOUT = "BreakoutNoFrameskip-v4"


def monitor(env):
    from stable_baselines3.common.monitor import Monitor

    return Monitor(env)


def changed(change):
    def build():
        env = builder(BREAKOUT, "gymnasium")()
        change(env.unwrapped)
        return env

    return build


def without_time(result):
    *arrays, info = result
    for key in ("seeds", "_seeds"):
        info.pop(key, None)
    if "episode" in info:
        assert (info["episode"].pop("t")[info["_episode"]] > 0).all()
    return *arrays, info


@pytest.mark.parametrize(
    ("preset", "kwargs"),
    [
        (
            "gymnasium",
            {"beneath": RecordEpisodeStatistics, "screen_size": (60, 50), "frame_skip": 8},
        ),
        pytest.param(
            "sb3", {"beneath": monitor, "stack_size": None, "frame_skip": 8}, marks=pytest.mark.slow
        ),
        pytest.param(
            "sb3",
            {"action_repeat_probability": 0.2, "frame_skip": 8, "clip_reward": False},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_builder_gets_its_preset(preset, kwargs):
    builders = [builder(BREAKOUT, preset, difficulty=level, **kwargs) for level in (0, 1)]
    ours, theirs = (
        envscale.make(builders),
        gymnasium.vector.SyncVectorEnv(builders),
    )
    assert ours.engine == "native"
    assert ours.observation_space == theirs.observation_space
    actions = random_actions(ours.single_action_space, 110, 2)
    results, expected = (
        [*map(without_time, [envs.reset(seed=2), *map(envs.step, actions)])]
        for envs in (ours, theirs)
    )
    assert_same(results, expected)
    assert any("episode" in result[-1] for result in results) == ("beneath" in kwargs)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gymnasium.make(f"ale_py:{BREAKOUT}"), "has no more wrappers"),
        (
            builder(
                BREAKOUT, "gymnasium", beneath=lambda env: gymnasium.wrappers.TimeLimit(env, 9)
            ),
            "TimeLimit",
        ),
        (changed(lambda env: env.ale.setMode(4)), "mode was changed"),
        (changed(lambda env: env._action_set.reverse()), "action set was changed"),
    ],
)
def test_any_other_builder_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        envscale.make(build, engine="native")


@pytest.mark.parametrize(
    ("ids", "kwargs"),
    [
        (["ALE/Pong-v5", "ALE/AirRaid-v5", "ALE/Qbert-v5"], {"full_action_space": True}),
        (["PongNoFrameskip-v4", "SpaceInvadersNoFrameskip-v4"], {"preset": "sb3"}),
    ],
)
def test_each_env_of_a_mix_plays_as_in_a_pool_of_its_own(ids, kwargs):
    count = 2 * len(ids)
    mixed = envscale.make(ids, count, num_threads=2, render_mode="rgb_array", **kwargs)
    assert mixed.engine == "native"
    actions = np.array(random_actions(mixed.single_action_space, 30, count))
    mixed.reset(seed=4)
    results = [mixed.step(row)[:4] for row in actions]
    for env_id in range(count):
        alone = envscale.make(ids[env_id % len(ids)], render_mode="rgb_array", **kwargs)
        alone.reset(seed=4 + env_id)
        row = slice(env_id, env_id + 1)
        for action, result in zip(actions, results, strict=True):
            assert_same([array[row] for array in result], alone.step(action[row])[:4])
        assert_same(mixed.render()[env_id], alone.render()[0])


def test_a_state_takes_its_game_along_until_a_seed():
    envs = envscale.make(["ALE/Pong-v5", "ALE/SpaceInvaders-v5"], 2)
    first, _ = envs.reset(seed=0)
    envs.set_state(envs.get_state([1]), [0])
    observations = envs.step([1, 1])[0]
    assert_same(observations[0], observations[1])
    assert_same(envs.reset(seed=0)[0], first)


def test_games_with_unequal_actions_are_refused():
    with pytest.raises(ValueError, match=r"Breakout Discrete\(4\): pass full_action_space=True"):
        envscale.make(["ALE/Pong-v5", "ALE/Breakout-v5"], 2)

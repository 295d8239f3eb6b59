"""The presets against Gymnasium's and Stable-Baselines3's wrappers around ale-py.

ENVSCALE_ATARI_VARIANTS=all compares 20 games over 3,000 steps each.
"""

from copy import deepcopy

import ale_py
import gymnasium
import numpy as np
import pytest
from ale_oracle import ALL_VARIANTS
from atari_presets import OUR_KEYS, builder
from equality import assert_same
from requirements import need_module
from tasks import random_actions

import envscale

gymnasium.register_envs(ale_py)
GAMES = [
    *("Breakout", "Qbert", "AirRaid", "Pong", "Seaquest", "SpaceInvaders", "BeamRider"),
    *("MsPacman", "Asterix", "Enduro", "Freeway", "Amidar", "Assault", "Berzerk"),
    *("DemonAttack", "DoubleDunk", "Frostbite", "Skiing", "MontezumaRevenge", "Carnival"),
]


def shared(info):
    """Without the keys that only one side has."""
    return {
        key: shared(value) if key == "final_info" else value
        for key, value in info.items()
        if key.lstrip("_") not in (*OUR_KEYS, "seeds")
    }


def compare(env_id, preset, steps, num_envs=1, mode="NextStep", **kwargs):
    """Returns how many episodes ended, and how many lives were lost."""
    theirs = gymnasium.vector.SyncVectorEnv(
        [builder(env_id, preset, **kwargs)] * num_envs, autoreset_mode=mode
    )
    with envscale.make(env_id, num_envs, preset=preset, autoreset_mode=mode, **kwargs) as ours:
        assert ours.engine == "native"
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space

        def both(method, *args, **keywords):
            *results, info = getattr(ours, method)(*args, **keywords)
            *expected, their_info = getattr(theirs, method)(*args, **deepcopy(keywords))
            assert_same((*results, shared(info)), (*expected, shared(their_info)))
            return *results, info

        both("reset", seed=2**40 + 5)
        endings, lives = 0, []
        for actions in random_actions(ours.single_action_space, steps, num_envs):
            _, _, terminated, truncated, _ = both("step", actions)
            ended = terminated | truncated
            endings += ended.sum()
            lives.append(theirs.envs[0].unwrapped.ale.lives())
            if mode == "Disabled" and ended.any():
                both("reset", options={"reset_mask": ended})
        both("reset")
    return endings, (np.diff(lives) < 0).sum()


@pytest.mark.parametrize("terminal_on_life_loss", [False, True])
def test_gymnasiums_preset(terminal_on_life_loss):
    endings, _ = compare(
        "BreakoutNoFrameskip-v4", "gymnasium", 220, terminal_on_life_loss=terminal_on_life_loss
    )
    assert endings


@pytest.mark.slow
@pytest.mark.parametrize("title", GAMES if ALL_VARIANTS else GAMES[1:3])
@pytest.mark.parametrize("preset", ["gymnasium", "sb3"])
def test_games(preset, title):
    steps = 3000 if ALL_VARIANTS else 400
    kwargs = {"stack_size": 4} if preset == "sb3" else {}
    if preset == "gymnasium" and GAMES.index(title) % 2:
        kwargs["terminal_on_life_loss"] = True
    endings, lost_lives = compare(f"{title}NoFrameskip-v4", preset, steps, **kwargs)
    has_lives = title not in ("Pong", "Enduro", "Freeway", "DoubleDunk", "Skiing", "Carnival")
    assert lost_lives or not has_lives or title == "AirRaid"
    assert endings or not ALL_VARIANTS or title == "Enduro"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "preset", "kwargs"),
    [
        ("ALE/Breakout-v5", "gymnasium", {"terminal_on_life_loss": True, "mode": "SameStep"}),
        (
            "ALE/Breakout-v5",
            "gymnasium",
            {"terminal_on_life_loss": True, "mode": "Disabled", "num_envs": 2},
        ),
        ("ALE/Breakout-v5", "gymnasium", {"frame_skip": 1, "stack_size": None}),
        ("ALE/Breakout-v5", "gymnasium", {"frame_skip": 2, "terminal_on_life_loss": True}),
        ("ALE/Alien-v5", "gymnasium", {"grayscale_obs": False, "screen_size": (96, 64)}),
        ("ALE/Pong-v5", "gymnasium", {"scale_obs": True, "grayscale_newaxis": True, "noop_max": 1}),
        ("ALE/Alien-v5", "gymnasium", {"max_num_frames_per_episode": 103, "padding_type": "zero"}),
        ("ALE/Pong-v5", "gymnasium", {"max_num_frames_per_episode": 47, "noop_max": 0}),
        ("BreakoutNoFrameskip-v4", "sb3", {"mode": "SameStep", "num_envs": 2}),
        (
            "BreakoutNoFrameskip-v4",
            "sb3",
            {"mode": "Disabled", "clip_reward": False, "num_envs": 2},
        ),
        ("ALE/Breakout-v5", "sb3", {"action_repeat_probability": 0.3, "screen_size": 64}),
        ("BreakoutNoFrameskip-v4", "sb3", {"terminal_on_life_loss": False, "frame_skip": 7}),
        ("BreakoutNoFrameskip-v4", "sb3", {"frame_skip": 1, "noop_max": 0}),
        ("AlienNoFrameskip-v4", "sb3", {"max_num_frames_per_episode": 33, "difficulty": 1}),
        ("AsterixNoFrameskip-v4", "sb3", {"frame_skip": 12}),  # it has lives and no FIRE
        ("AsterixNoFrameskip-v4", "sb3", {"max_num_frames_per_episode": 29}),
    ],
    ids=lambda value: str(value).replace("'", ""),
)
def test_options(env_id, preset, kwargs):
    steps = 40 if kwargs.get("max_num_frames_per_episode", 100) < 100 else 100
    stack = {"stack_size": 2} if preset == "sb3" else {}
    compare(env_id, preset, steps, **stack, **kwargs)


@pytest.mark.slow
@pytest.mark.parametrize("n_stack", [4, 3])
def test_sb3s_preset_is_make_atari_env_in_a_vec_frame_stack(n_stack):
    need_module("stable_baselines3")
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from envscale.sb3 import PoolVecEnv

    theirs = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", 2, seed=3), n_stack)
    ours = PoolVecEnv("BreakoutNoFrameskip-v4", 2, preset="sb3", n_stack=n_stack)
    ours.seed(3)
    assert ours.observation_space == theirs.observation_space
    assert_same(ours.reset(), theirs.reset())
    games = 0
    for actions in random_actions(ours.action_space, 200, 2):
        (*results, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert_same(results, expected)
        for info, theirs_ in zip(infos, their_infos, strict=True):
            assert_same(info.get("terminal_observation"), theirs_.get("terminal_observation"))
            assert info["game_over"] == ("episode" in theirs_)
            if info["game_over"]:
                assert info["game_return"] == info["episode"]["r"] == theirs_["episode"]["r"]
                assert info["episode"]["l"] == theirs_["episode"]["l"]
                games += 1
    assert games


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("SpaceInvadersNoFrameskip-v4", {"preset": "sb3"}),
        ("ALE/SpaceInvaders-v5", {"score_info": True, "life_loss_info": True}),
        ("SpaceInvaders-v5", {"score_info": True, "episodic_life": True, "reward_clip": True}),
    ],
)
def test_the_whole_games_return_outlasts_clipping_and_lost_lives(env_id, kwargs):
    with envscale.make(env_id, ram_info=True, **kwargs) as envs:
        envs.reset(seed=0)
        clipped = raw = endings = 0
        for actions in random_actions(envs.single_action_space, 3000, 1):
            _, reward, terminated, _, info = envs.step(actions)
            clipped, raw = clipped + reward[0], raw + info["raw_reward"][0]
            endings += terminated[0]
            if info["game_over"][0]:
                break
    on_screen = int(bytes(info["ram"][0, [0x66, 0x68]]).hex())
    assert endings >= 3
    assert info["game_return"][0] == on_screen >= raw > 4 * clipped > 0


def test_the_score_is_at_hand_with_ale_pys_info_and_in_same_step_mode():
    plain = envscale.make("ALE/SpaceInvaders-v5")
    restarting = envscale.make("ALE/SpaceInvaders-v5", score_info=True, autoreset_mode="SameStep")
    plain.reset(seed=0), restarting.reset(seed=0)
    for actions in random_actions(plain.single_action_space, 3000, 1):
        info = restarting.step(actions)[4]
        if plain.step(actions)[2][0]:
            break
    assert plain.get_attr("game_return") == (info["final_info"]["game_return"][0],) != (0,)


def test_a_state_carries_the_wrappers_memory():
    kwargs = {"preset": "sb3", "action_repeat_probability": 0.25}
    first, second = (envscale.make("BreakoutNoFrameskip-v4", **kwargs) for _ in range(2))
    first.reset(seed=1)
    actions = random_actions(first.single_action_space, 300, 1)
    for action in actions[:50]:
        first.step(action)
    second.set_state(first.get_state())
    assert_same(list(map(second.step, actions)), list(map(first.step, actions)))
    with pytest.raises(ValueError, match="another task"):
        envscale.make("ALE/Breakout-v5", preset="gymnasium").set_state(first.get_state())


def test_a_seed_starts_a_new_game_in_sb3s_preset():
    with envscale.make("BreakoutNoFrameskip-v4", preset="sb3") as envs:
        runs = [
            [envs.reset(seed=4), *map(envs.step, random_actions(envs.single_action_space, 60, 1))]
            for _ in range(2)
        ]
    assert_same(*runs)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("PongNoFrameskip-v4", {"preset": "SB3"}, "'gymnasium' or 'sb3'"),
        ("Pong-v5", {"preset": "sb3"}, "give a preset PongNoFrameskip-v4"),
        ("Pong-v4", {"preset": "sb3"}, "use a NoFrameskip id"),
        ("ALE/Pong-v5", {"preset": "sb3", "n_stack": 2, "stack_size": 2}, "beside stack_size"),
        ("ALE/Pong-v5", {"preset": "gymnasium", "stack_num": 2}, "takes AtariPreprocessing's"),
        ("ALE/Pong-v5", {"preset": "gymnasium", "screen_size": (84, 0)}, "screen_size must be"),
        ("ALE/Backgammon-v5", {"preset": "gymnasium"}, "full_action_space=True"),
    ],
)
def test_a_bad_option_is_refused(env_id, kwargs, message):
    with pytest.raises(ValueError, match=message):
        envscale.make(env_id, **kwargs)

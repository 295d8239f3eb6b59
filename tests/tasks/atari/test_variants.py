"""Modes and difficulties against ale-py. ENVSCALE_ATARI_VARIANTS=all compares every pair."""

import itertools

import ale_py
import pytest
from ale_oracle import (
    ALL_VARIANTS,
    SEED,
    assert_same_trace,
    load_ale,
    play,
    random_actions,
    reference_variant_trace,
)
from atari_console import Console

import envscale
from envscale.tasks.atari.games import games

WITH_VARIANTS = [game for game in games().values() if len(game.modes) * len(game.difficulties) > 1]


def pairs(game):
    every_pair = list(itertools.product(game.modes, game.difficulties))
    return every_pair if ALL_VARIANTS else every_pair[-1:]


@pytest.mark.slow
@pytest.mark.parametrize("game", WITH_VARIANTS, ids=lambda game: game.name)
def test_every_frame(game):
    frames = 1000 if ALL_VARIANTS else 320  # there is a reset after 300
    for mode, difficulty in pairs(game):
        ours = Console.of(game.name, mode_offset=mode - game.modes[0], difficulty=difficulty)
        ours.reset_game()
        expected = reference_variant_trace(game.name, mode, difficulty, frames)
        assert_same_trace(play(ours, frames), expected)


@pytest.mark.skipif(not ALL_VARIANTS, reason="it loads 104 games")
@pytest.mark.slow
def test_only_two_games_have_modes_that_are_left_out():
    for game in games().values():
        ale = load_ale(ale_py.roms.get_rom_path(game.name))
        assert game.difficulties == tuple(ale.getAvailableDifficulties())
        is_whole = game.modes == tuple(ale.getAvailableModes())
        assert is_whole == (game.name not in ("video_cube", "video_checkers"))


def test_make_passes_on_the_mode_and_the_difficulty():
    expected = reference_variant_trace("defender", 16, 1, 1)["ram"]
    kwargs = {"obs_type": "ram", "frameskip": 1, "noop_max": 0, "use_fire_reset": False}

    def first_ram(**variant):
        with envscale.make("ALE/Defender-v5", full_action_space=True, **kwargs, **variant) as envs:
            envs.reset(seed=SEED)
            return envs.step(random_actions(1))[0]

    assert (first_ram(mode=16, difficulty=1) == expected).all()
    assert (first_ram(mode=-1, difficulty=None) != expected).any()


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("ALE/Pong-v5", {"mode": 2}, "Pong has mode=0, 1$"),
        ("Amidar-v5", {"difficulty": 1}, "Amidar has difficulty=0, 3$"),
        ("ALE/Pong-v5", {"mode": 1.0}, "mode=1.0 is not supported"),
        ("ALE/VideoCube-v5", {"mode": 101}, "mode=101 is not supported"),
    ],
)
def test_any_other_is_refused(env_id, kwargs, message):
    with pytest.raises(ValueError, match=message):
        envscale.make(env_id, **kwargs)

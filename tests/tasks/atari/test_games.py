"""Real games against ale-py. ENVSCALE_ATARI_FRAMES sets the length of the slow runs."""

import os

import ale_oracle
import gymnasium
import pytest
from ale_oracle import assert_same_trace, play, play_vector, reference_trace
from atari_console import Console, choose_path, paths

import envscale
from envscale.tasks.atari.games import games

FRAMES = int(os.environ.get("ENVSCALE_ATARI_FRAMES", "3000"))
# Paddles, each mapper, PAL colour loss, the star effect and frames that are cut.
ODD_GAMES = [
    *("pong", "solaris", "klax", "tutankham", "robotank", "pitfall2"),
    *("air_raid", "journey_escape", "video_checkers"),
]


@pytest.mark.parametrize("name", ODD_GAMES)
def test_every_path_plays_as_ale_py(name, monkeypatch):
    expected = reference_trace(name, 400)
    for path in paths():
        choose_path(monkeypatch, path)
        assert_same_trace(play(Console.of(name), 400), expected)


def test_the_table_has_every_game_that_gymnasium_has():
    registered = {key for key in gymnasium.registry if key.startswith("ALE/")}
    assert {f"ALE/{game.title}-v5" for game in games().values()} == registered
    assert len(registered) == 104


@pytest.mark.slow
@pytest.mark.parametrize("name", games())
def test_every_frame(name, monkeypatch):
    expected = reference_trace(name, FRAMES)
    assert_same_trace(play(Console.of(name), FRAMES), expected)
    choose_path(monkeypatch, paths()[0])
    assert_same_trace(play(Console.of(name), FRAMES // 4), expected[: FRAMES // 4])


@pytest.mark.slow
@pytest.mark.parametrize("name", games())
def test_every_preprocessed_step(name):
    title = games()[name].title
    expected = ale_oracle.reference_vector_trace(title, FRAMES)
    assert (expected["terminated"] | expected["truncated"]).sum() >= 2
    assert_same_trace(play_vector(envscale.make, f"ALE/{title}-v5", FRAMES), expected)

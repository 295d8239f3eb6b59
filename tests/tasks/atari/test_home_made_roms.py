"""The console's and the games' rarer rules against ale-py, which loads any ROM by a game's name."""

import itertools
import random
import re

import atari_roms
import numpy as np
import pytest
from ale_oracle import ALL_VARIANTS, FRAME, assert_same_trace, load_ale, play, record
from ale_py import roms
from atari_console import Console, choose_path, paths
from requirements import REPOSITORY

from envscale.tasks.atari.games import Game, games

HOST = Game("kung_fu_master")  # it has no menu
PAL_HOST = Game(HOST.name, is_pal=True, height=250)
RAM = range(0x80, 0x100)


@pytest.fixture
def ale_with(tmp_path):
    def load(rom, name=HOST.name, **kwargs):
        path = tmp_path / f"{name}.bin"
        path.write_bytes(rom)
        return load_ale(path, **kwargs)

    return load


def seeds(quick, total):
    return [*range(quick), *(pytest.param(i, marks=pytest.mark.slow) for i in range(quick, total))]


@pytest.mark.parametrize("seed", seeds(4, 40))
@pytest.mark.parametrize("generate", [atari_roms.video_rom, atari_roms.cpu_rom])
def test_random_programs(generate, seed, ale_with, monkeypatch):
    rom = generate(seed)
    ale = ale_with(rom)
    host = PAL_HOST if len(ale.getScreen()) == PAL_HOST.height else HOST  # as ale-py has judged it
    expected = play(ale, 100)
    assert len(np.unique(expected["ram"], axis=0)) > 1
    for path in paths():
        choose_path(monkeypatch, path)
        assert_same_trace(play(Console(host, rom), 100), expected)


@pytest.mark.parametrize("lines", [262, 312, 313])
def test_palettes(lines, ale_with):
    rom = atari_roms.palette_rom(lines)
    ours, theirs = Console(PAL_HOST if lines > 262 else HOST, rom), ale_with(rom)
    screen = ours.getScreen()
    np.testing.assert_array_equal(screen, theirs.getScreen())
    assert set(range(lines % 2, 256, 2)) <= set(screen.flat)
    grey, *rgb = ours.core.palettes[:, screen]
    np.testing.assert_array_equal(grey, theirs.getScreenGrayscale())
    np.testing.assert_array_equal(np.dstack(rgb), theirs.getScreenRGB())


def numbers_in_rules(name):
    """The addresses and values that a game's rules mention: the ones most worth poking."""
    source = "".join(path.read_text() for path in REPOSITORY.glob("csrc/envs/atari/*rules.c"))
    rule = re.search(rf"X\({name},(.*\\\n    )*.*|void {name}\((?s:.*?)\n}}", source)[0]
    return [n for text in re.findall(r"\b(?:0x\w\w|\d+)\b", rule) if (n := int(text, 0)) < 256]


# Situations that chance does not come upon, as values for ranges of addresses.
SITUATIONS = {
    "backgammon": [
        {(0x80, 0x80): 0xF1, (0x8F, 0x9B): 1, (0x8E, 0x8E): 2},
        {(0x81, 0x83): 0xFB, (0x8E, 0x8E): 15},
    ],
    "earthworld": [{(0xA7, 0xA7): 0x10}],
    "kaboom": [{(0xA1, 0xA5): 0x99}],
    "othello": [{}] * 52,
    "pitfall2": [{(0xC7, 0xC7): 0x19, (0xC8, 0xC8): 0x90}],
    "riverraid": [{(0xC0, 0xC0): 0x59}, {(0xC0, 0xC0): 0x58}],
    "video_checkers": [{(0x80, 0xA2): 0x20}, {(0x80, 0xA2): 0xA0}],
    "superman": [{(0x9F, 0x9F): 0x40, (0x80, 0x80): 0xAC, (0x81, 0x81): 0xF2, (0xE2, 0xE3): 0x12}],
}


def random_pokes(name, frames):
    rng = random.Random(name)
    numbers = numbers_in_rules(name)
    values = [[0], [1, 2, 0x10, 0x90, 0x99, 254, 255], numbers, range(256)]
    # An address is often followed by the value that it is compared with.
    hints = [(at, hint) for at, hint in itertools.pairwise([*numbers, 0]) if at in RAM]
    for _ in range(frames):
        if rng.random() < 0.04:
            yield dict.fromkeys(RAM, rng.choice(rng.choice(values)))
            continue
        share, trust = rng.random(), rng.random()
        chosen = [hint for hint in hints if rng.random() < share]
        chosen += [(at, 0) for at in rng.sample(RAM, 2)]
        yield {
            at: hint if rng.random() < trust else rng.choice(rng.choice(values))
            for at, hint in chosen
        }
    for situation in SITUATIONS.get(name, ()):
        yield {
            at: next((v for (first, last), v in situation.items() if first <= at <= last), 0)
            for at in RAM
        }


def play_with_pokes(console, pokes):
    trace = np.zeros(len(pokes), FRAME)
    for frame, changes in enumerate(pokes):
        for address, value in changes.items():
            console.setRAM(address - RAM.start, value)
        trace[frame] = record(console, console.act(0))
        if console.game_over():
            console.reset_game()
    return trace


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in games() if name != "klax"])
def test_score_lives_and_ending_from_poked_ram(name, ale_with):
    pokes = list(random_pokes(name, 400))
    for start in (3, 0, 0x33):  # with one of these the game is not over from the start
        rom = atari_roms.idle_rom(start)
        console = Console(Game(name), rom, sticky=0)
        if not console.game_over():
            break
    assert not console.status.has_failed  # ale-py would hang in that menu
    ours = play_with_pokes(console, pokes)
    assert ours["reward"].any() and ours["over"].any()
    theirs = ale_with(rom, name, sticky=0)
    assert_same_trace(ours, play_with_pokes(theirs, pokes))


def other_modes():
    """Of a few games, or with ENVSCALE_ATARI_VARIANTS=all, of every game."""
    return [
        (game.name, mode)
        for game in games().values()
        for mode in game.modes[1:]
        if game.name not in ("klax", "pacman", "ms_pacman")  # the ROM cannot stand in for these
        if ALL_VARIANTS or game.name in ("casino", "jamesbond")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mode"), other_modes())
def test_the_rules_and_menus_of_other_modes(name, mode, ale_with):
    pokes = list(random_pokes(name, 150))
    for start in (3, 0, 0x33):
        rom = atari_roms.idle_rom(start)
        ours = Console(Game(name), rom, sticky=0, mode_offset=mode - games()[name].modes[0])
        ours.reset_game()
        if not ours.game_over():
            break
    assert not ours.status.has_failed  # ale-py would hang in that menu
    theirs = ale_with(rom, name, sticky=0)
    theirs.setMode(mode)
    theirs.reset_game()
    assert_same_trace(play_with_pokes(ours, pokes), play_with_pokes(theirs, pokes))


@pytest.mark.slow
def test_klax_ends_with_a_full_bin():
    """Its other rules are in the cartridge's RAM, which ale-py cannot poke."""
    full_bin = {0xA8: 4} | dict.fromkeys(range(0xB3, 0xCC), 1)
    pokes = [{}] * 100 + [full_bin] + [{}] * 10
    expected = play_with_pokes(load_ale(roms.get_rom_path("klax")), pokes)
    assert expected["over"].any()
    assert_same_trace(play_with_pokes(Console.of("klax"), pokes), expected)

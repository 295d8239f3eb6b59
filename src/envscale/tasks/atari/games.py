"""The 104 games, and what the console must know about each cartridge."""

import csv
import functools
import hashlib
import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALL_ACTIONS = tuple(range(18))
_ACTIONS_WITHOUT_FIRE = (0, *range(2, 10))


@dataclass(frozen=True)
class Game:
    name: str  # ale-py's, such as "ms_pacman"
    md5: str = ""
    mapper: str = "FLAT"
    actions: tuple[int, ...] = ALL_ACTIONS  # the minimal set
    modes: tuple[int, ...] = (0,)  # ale-py's numbers, the default first
    difficulties: tuple[int, ...] = (0,)
    controller: str = "LEFT_JOYSTICK"
    first_line: int = 34
    height: int = 210
    paddle_limit: int = 790_196
    probe_switches: int = 0
    is_pal: bool = False
    has_hmove_blanks: bool = True
    ignores_fire: bool = False

    @property
    def legal_actions(self) -> tuple[int, ...]:
        return _ACTIONS_WITHOUT_FIRE if self.ignores_fire else ALL_ACTIONS

    @property
    def title(self) -> str:
        return self.name.title().replace("_", "")


_PAL = {"is_pal": True, "height": 250}
_PADDLE = {"controller": "FIRST_PADDLE"}
_PECULIARITIES: dict[str, dict[str, Any]] = {
    "adventure": _PAL,
    "air_raid": _PAL,
    "amidar": {"probe_switches": 0xC0},
    "asteroids": {"has_hmove_blanks": False},
    "backgammon": {**_PADDLE, "paddle_limit": 1_000_000},
    "battle_zone": {"has_hmove_blanks": False},
    "blackjack": {**_PADDLE, "paddle_limit": 795_000},
    "breakout": _PADDLE,
    "carnival": {"first_line": 26, "height": 214},
    "casino": _PADDLE,
    "darkchambers": {"has_hmove_blanks": False},
    "journey_escape": {"height": 230},
    "kaboom": _PADDLE,
    "keystone_kapers": _PAL,
    "king_kong": _PAL,
    "klax": _PAL,
    "laser_gates": _PAL,
    "lost_luggage": {"ignores_fire": True},
    "mr_do": _PAL,
    "ms_pacman": {"has_hmove_blanks": False},
    "pacman": _PAL,
    "pong": {"controller": "SECOND_PADDLE"},
    "pooyan": {"first_line": 26, "height": 220},
    "qbert": {"first_line": 40},
    "sir_lancelot": _PAL,
    "skiing": {"ignores_fire": True},
    "space_war": _PAL,
    "surround": {"controller": "RIGHT_JOYSTICK"},
    "up_n_down": {"first_line": 30},
    "wizard_of_wor": {"controller": "RIGHT_JOYSTICK"},
}


@functools.cache
def games() -> Mapping[str, Game]:
    """Every game, by name. In the table, no actions means all of them."""
    table = Path(__file__).with_name("games.csv").read_text(encoding="ascii")
    return {
        row["name"]: Game(
            row["name"],
            row["md5"],
            row["mapper"],
            _numbers(row["actions"]) or ALL_ACTIONS,
            _numbers(row["modes"]),
            _numbers(row["difficulties"]),
            **_PECULIARITIES.get(row["name"], {}),
        )
        for row in csv.DictReader(table.splitlines())
    }


@functools.cache
def game_of(env_id: str) -> Game:
    """Of an id in the registry."""
    title = env_id.removeprefix("ALE/").removesuffix("-v5").lower()
    return next(game for game in games().values() if game.title.lower() == title)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


def read_rom(game: Game) -> bytes:
    """The game's ROM, from ale-py's folder or, as in ale-py, the one that ALE_ROMS_DIR names."""
    path = _rom_folder() / f"{game.name}.bin"
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: reinstall ale-py, or correct ALE_ROMS_DIR")
    with path.open("rb") as file:
        rom = file.read(1 << 16)  # more than any cartridge holds
    md5 = hashlib.md5(rom, usedforsecurity=False).hexdigest()
    if md5 != game.md5:
        raise ValueError(
            f"{path} is not the ROM of {game.title} that envscale knows: its MD5 is {md5}, "
            f"not {game.md5}; use the one that ale-py 0.12.1 ships"
        )
    return rom


def _rom_folder() -> Path:
    if folder := os.environ.get("ALE_ROMS_DIR"):
        return Path(folder)
    spec = importlib.util.find_spec("ale_py")  # importing it would load its emulator and SDL
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the Atari ROMs come from ale-py: pip install ale-py")
    return Path(spec.origin).with_name("roms")

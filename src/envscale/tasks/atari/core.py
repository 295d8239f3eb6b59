"""The C core of one game, which all its envs share."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import unknown_name
from envscale.pool.task import InfoKey, simd_path
from envscale.tasks.atari.games import Game
from envscale.tasks.atari.options import Options
from envscale.tasks.atari.palettes import palettes
from envscale.tasks.reference import equals_portable

SCREEN_WIDTH = 160
ENGINES = ("plain", "predecoded", "translated")  # in the order of es_atari_engine
_ALIGNMENT = 64

Path = tuple[int, int]  # an es_simd and an es_atari_engine


class Core:
    def __init__(
        self,
        game: Game,
        rom: bytes,
        options: Options,
        infos: Sequence[tuple[str, InfoKey]] = (),
        path: Path | None = None,
    ) -> None:
        simd, engine = path or _chosen_path()
        self.game = game
        self.actions = options.actions_of(game)
        self.palettes = palettes(game.is_pal)
        name, rom_bytes = ffi.new("char[]", game.name.encode()), ffi.from_buffer("uint8_t[]", rom)
        cartridge = _struct(
            "es_atari_cartridge",
            game,
            name=name,
            rom=rom_bytes,
            rom_size=len(rom),
            mapper=getattr(lib, f"ES_ATARI_{game.mapper}"),
            controller=getattr(lib, f"ES_ATARI_{game.controller}"),
        )
        c_options = _struct(
            "es_atari_options",
            options,
            protocol=getattr(lib, f"ES_ATARI_{options.protocol}"),
            infos=[getattr(lib, f"ES_ATARI_INFO_{name}") for name, _ in infos],
            info_count=len(infos),
            step_only_infos=sum(not key.on_reset and not key.group for _, key in infos),
            actions=self.actions,
            action_count=len(self.actions),
            observation=getattr(lib, f"ES_ATARI_{options.observation}"),
            palettes=self.palettes.tolist(),
            simd=simd,
            engine=engine,
        )
        handle = lib.es_atari_create(cartridge, c_options)
        if handle == ffi.NULL:
            raise MemoryError(f"could not set up the emulator for {game.title}")
        self.handle = ffi.gc(handle, lib.es_atari_destroy)
        self.family = lib.es_atari_family(handle)

    def new_env(self) -> NDArray[np.uint8]:
        return _aligned_zeros(lib.es_atari_env_size(self.handle))

    def new_scratch(self) -> NDArray[np.uint8]:
        return _aligned_zeros(lib.es_atari_scratch_size())

    def screen(self, env: NDArray[np.uint8], scratch: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The colour numbers on the screen of an env from `new_env`."""
        screen = np.zeros((self.game.height, SCREEN_WIDTH), np.uint8)
        pixels = ffi.from_buffer("uint8_t[]", screen)
        lib.es_atari_screen(self.handle, ffi.from_buffer(env), ffi.from_buffer(scratch), pixels)
        return screen


def checked_path(game: Game, rom: bytes, options: Options) -> Path:
    """The chosen path if it plays this game's start as portable C does, or else portable C."""
    chosen, portable = _chosen_path(), (lib.ES_SIMD_PORTABLE, lib.ES_ATARI_PREDECODED)
    if chosen == portable:
        return chosen
    unstacked = dataclasses.replace(options, stack_size=1)
    checksums = (_checksum_of_start(game, rom, unstacked, path) for path in (chosen, portable))
    return chosen if equals_portable(game.title, *checksums) else portable


@functools.lru_cache(maxsize=256)
def _checksum_of_start(game: Game, rom: bytes, options: Options, path: Path) -> int:
    core = Core(game, rom, options, path=path)
    env, scratch = ffi.from_buffer(core.new_env()), ffi.from_buffer(core.new_scratch())
    return int(lib.es_atari_checksum_of_start(core.handle, env, scratch))


def _chosen_path() -> Path:
    """Machine code goes with the x86 vector paths, so that "portable" means portable C alone."""
    default = "predecoded" if simd_path() == lib.ES_SIMD_PORTABLE else "translated"
    name = os.environ.get("ENVSCALE_ATARI_ENGINE") or default
    if name not in ENGINES:
        raise ValueError(unknown_name("ENVSCALE_ATARI_ENGINE value", name, ENGINES))
    return simd_path(), ENGINES.index(name)


def _struct(c_type: str, source: Game | Options, **converted: Any) -> Any:
    """A C struct, whose other fields are those of the same name in `source`."""
    values = dataclasses.asdict(source) | converted
    return ffi.new(f"{c_type} *", {name: values[name] for name, _ in ffi.typeof(c_type).fields})


def _aligned_zeros(size: int) -> NDArray[np.uint8]:
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size]

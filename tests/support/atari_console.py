"""envscale's Atari core behind the methods of ale-py's ALEInterface."""

import numpy as np
from ale_oracle import SEED, STICKY

from envscale._native import ffi, lib
from envscale.tasks.atari.core import ENGINES, Core
from envscale.tasks.atari.games import games, read_rom
from envscale.tasks.atari.options import Options


class Console:
    def __init__(self, game, rom, seed=SEED, sticky=STICKY, **options):
        self.core = Core(game, rom, Options(sticky_probability=sticky, **options))
        self.engine = ENGINES[lib.es_atari_engine_in_use(self.core.handle)]
        self.env, self._scratch = self.core.new_env(), self.core.new_scratch()
        self._pointers = self.core.handle, ffi.from_buffer(self.env), ffi.from_buffer(self._scratch)
        self._ram = np.frombuffer(ffi.buffer(lib.es_atari_ram(self._pointers[1]), 128), np.uint8)
        lib.es_atari_load(*self._pointers, seed)

    @classmethod
    def of(cls, name, **kwargs):
        return cls(games()[name], read_rom(games()[name]), **kwargs)

    @property
    def status(self):
        return lib.es_atari_status_of(*self._pointers[:2])

    def reset_game(self):
        lib.es_atari_reset(*self._pointers)

    def act(self, action):
        return lib.es_atari_act(*self._pointers, action)

    def getRAM(self):
        return self._ram.copy()

    def setRAM(self, index, value):
        self._ram[index] = value

    def getScreen(self):
        return self.core.screen(self.env, self._scratch)

    def lives(self):
        return self.status.lives

    def game_over(self):
        return self.status.is_over

    def getEpisodeFrameNumber(self):
        return self.status.episode_frame


def paths():
    """Each vector path that this CPU has, with its usual engine, and the plain interpreter."""
    simd = ("portable", "avx2", "avx512")[: lib.es_best_simd() + 1]
    return [*((name, "") for name in simd), (simd[-1], "plain")]


def choose_path(monkeypatch, path):
    monkeypatch.setenv("ENVSCALE_SIMD", path[0])
    monkeypatch.setenv("ENVSCALE_ATARI_ENGINE", path[1])

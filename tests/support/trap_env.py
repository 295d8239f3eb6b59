"""CartPole with traps, which a test sets by making files in the study's working directory."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium


class Trapped(gymnasium.Wrapper):
    def __init__(self, tag):
        super().__init__(gymnasium.make("CartPole-v1"))
        self._tag = tag
        self._armed = True

    def step(self, action):
        if self._armed:
            self._armed = False
            self._spring()
        return super().step(action)

    def _spring(self):
        with Path("started").open("a") as log:
            log.write(f"{self._tag} {os.getpid()}\n")
        if Path(f"crash-{self._tag}").exists():
            ctypes.string_at(0)
        if Path(f"raise-{self._tag}").exists():
            raise RuntimeError("the pole is stuck")
        nth = Path("started").read_text().count("\n")
        while Path(f"hang-{self._tag}").exists() or Path(f"hang-{nth}").exists():
            time.sleep(0.05)


def make(tag):
    return Trapped(tag)

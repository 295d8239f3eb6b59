"""A CartPole for `envscale train failing_env:make`, which slows or fails when told to."""

import ctypes
import time
from pathlib import Path

import gymnasium as gym


class Failing(gym.Wrapper):
    def step(self, action):
        try:
            order = Path("order").rename("obeyed").read_text()
        except FileNotFoundError:
            order = ""
        if order == "raise":
            raise KeyError("as told")
        if order == "segfault":
            ctypes.string_at(0)
        if order == "hang":
            time.sleep(1000)
        if Path("slowly").exists():
            time.sleep(0.05)
        return self.env.step(action)


def make():
    return Failing(gym.make("CartPole-v1"))

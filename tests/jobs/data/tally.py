"""Envs for a rank to load by `module:name`."""

import os
import sys

import gymnasium as gym
import numpy as np


class Tally(gym.Env):
    """Appends a byte to a file for each step and reset, from whichever process it lives in."""

    observation_space = gym.spaces.Box(0, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, path, episode_steps=10):
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._episode_steps = episode_steps

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        os.write(self._file, b"r")
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self._steps += 1
        os.write(self._file, b"%d" % action)
        return np.zeros(2, np.float32), 1.0, self._steps == self._episode_steps, False, {}

    def close(self):
        os.close(self._file)


class Unruly(Tally):
    def step(self, action):
        print('{"kind": "Ready", "body": {"pid": 1}}', sys.stdin.read(), flush=True)
        return super().step(action)

    def close(self):
        raise RuntimeError("cannot close")


class Quitter(Tally):
    def step(self, action):
        sys.exit("no more\nsteps")


class Networked(Tally):
    """Also notes the network interfaces that each of its processes can see."""

    def __init__(self, path):
        import socket

        super().__init__(path)
        with open(f"{path}.interfaces", "a") as file:  # noqa: PTH123
            print(*(name for _, name in socket.if_nameindex()), file=file)


NOT_AN_ENV = 3

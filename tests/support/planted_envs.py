"""Envs with one fault each, for `envscale diagnose`."""

import fcntl
import hashlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from planted_loops import burn
from python_envs import Relay


class Healthy(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (4,), np.uint8)
    action_space = spaces.Discrete(2)
    episode = 50

    def __init__(self, argument=None):
        self.argument = argument
        self.observation = np.ones(self.observation_space.shape, np.uint8)
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observation, {}

    def step(self, action):
        self.work()
        self.steps += 1
        return self.observation, 0.0, self.steps == self.episode, False, self.info

    def work(self):
        burn(0.001)


class Sleeping(Healthy):
    def work(self):
        time.sleep(0.001)


class Uneven(Healthy):
    def work(self):
        burn(0.008 if self.np_random.random() < 0.15 else 0.0003)


class SlowReset(Healthy):
    episode = 5

    def reset(self, **arguments):
        burn(0.02)
        return super().reset(**arguments)


class Large(Healthy):
    observation_space = spaces.Box(0, 255, (1500, 1500, 3), np.uint8)

    def work(self):
        burn(0.0002)


class Talkative(Healthy):
    def work(self):
        burn(0.0002)
        self.info = {f"sensor_{i}": float(i) for i in range(300)}


class Threaded(Healthy):
    def __init__(self):
        super().__init__()
        self.count = 2 * len(os.sched_getaffinity(0))
        self.threads = ThreadPoolExecutor(self.count)
        self.data = bytes(500_000)

    def work(self):
        list(self.threads.map(hashlib.sha512, [self.data] * self.count))  # which frees the GIL


class Locked(Healthy):
    def work(self):
        with Path(self.argument).open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            burn(0.002)


class TwoAgents(Relay):
    def __init__(self):
        super().__init__(sizes=(2, 2))


class Raises(Healthy):
    def work(self):
        raise KeyError("no such wheel")


class Crashes(Healthy):
    def work(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs(Healthy):
    def work(self):
        simulator = subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path(self.argument, str(simulator.pid)).touch()
        Path(self.argument, str(os.getpid())).touch()
        self.wait_for_ever()

    def wait_for_ever(self):
        time.sleep(600)


class OnePerProcess(Healthy):
    exists = False

    def __init__(self):
        super().__init__()
        if OnePerProcess.exists:
            raise RuntimeError("the simulator is already running")
        OnePerProcess.exists = True


class Matrices(Healthy):
    matrix = np.ones((400, 400))

    def work(self):
        self.matrix @ self.matrix

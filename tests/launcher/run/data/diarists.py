"""Envs that write their tag to one shared file at every step."""

import ctypes
import fcntl
import gc
import os
import time

import gymnasium


class Diarist(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, tag):
        self.tag, self.steps = tag.encode(), 0
        self.diary = os.open("diary", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        os.write(self.diary, self.tag)
        self.steps += 1
        time.sleep(0.0005)
        return 0, 0.0, False, False, {}


class Spinner(Diarist):
    def __init__(self, tag):
        super().__init__(tag)
        if os.fork() == 0:
            os.setsid()
            while True:
                os.write(self.diary, b"!")
                time.sleep(0.001)


class CpuLogger(Diarist):
    def step(self, action):
        self.tag = f"{os.sched_getaffinity(0)}\n".encode()
        return super().step(action)


class Collector(Diarist):
    def step(self, action):
        self.tag = f"{gc.get_threshold()}\n".encode()
        return super().step(action)


class Crasher(Diarist):
    def step(self, action):
        return ctypes.string_at(0) if self.steps == 30 else super().step(action)


class Hanger(Diarist):
    def step(self, action):
        return time.sleep(600) if self.steps == 30 else super().step(action)


class Exclusive(Diarist):
    """As one that binds a fixed port."""

    def __init__(self, tag):
        super().__init__(tag)
        fcntl.flock(self.diary, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Paced(Diarist):
    due = None

    def step(self, action):
        self.due = (self.due or time.monotonic()) + 0.02
        time.sleep(max(0, self.due - time.monotonic()))
        return super().step(action)

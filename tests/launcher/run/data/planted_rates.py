"""Envs whose steps and resets take known times."""

import time

import gymnasium

STEP = 0.004


def take(seconds):
    """Exactly, and with little CPU."""
    until = time.perf_counter() + seconds
    time.sleep(max(0.0, seconds - 0.0004))
    while time.perf_counter() < until:
        pass


class Plain(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    length, reset_seconds = 40, STEP

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        take(self.reset_seconds)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.work()
        self.steps += 1
        return 0, 0.0, False, self.steps == self.length, {}

    def work(self):
        take(STEP)


class SlowResets(Plain):
    reset_seconds = 0.3


class SometimesSlowResets(Plain):
    length, resets = 100, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        take(0.5 * (self.resets % 8 == 0))
        return super().reset(seed=seed)


class LongEpisodes(Plain):
    length, reset_seconds = 2000, 0.5


class RareSlowSteps(Plain):
    length = None

    def work(self):
        take(STEP + 0.05 * (self.np_random.random() < 0.02))


class Paced(Plain):
    length, due = None, None

    def work(self):
        self.due = (self.due or time.perf_counter()) + 5 * STEP
        take(STEP)
        take(self.due - time.perf_counter())

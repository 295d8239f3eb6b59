"""Small Python envs for the process engine. Workers import this, so it stays light."""

import os
import pprint
import random
import signal
import subprocess
import threading
import time

import gymnasium
import numpy as np
from gymnasium import spaces

BOX = spaces.Box(-1, 1, (2,))
NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (3, 4), np.uint8),
    parts=spaces.Tuple((spaces.Discrete(5, start=-2), spaces.Dict(bits=spaces.MultiBinary(3)))),
    dials=spaces.MultiDiscrete([2, 7]),
    word=spaces.Text(6),
)


class Sampler(gymnasium.Env):
    """Random observations of any space. Its infos repeat the action, and vary in their keys."""

    def __init__(self, observations=BOX, actions=BOX):
        self.observation_space, self.action_space = observations, actions
        self.gain = 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {"options": options} if options else {}

    def step(self, action):
        draw = self.np_random.random()
        info = {"action": pprint.pformat(action), "draw": draw}
        if draw < 0.6:
            info["deep"] = {"count": int(10 * draw), "row": np.full(2, draw, np.float32)}
        if draw < 0.3:
            info |= {"small": np.int8(3), "flag": True, "list": [draw], "none": None}
        return self._observe(), self.gain * draw, draw < 0.15, draw > 0.9, info

    def scaled(self, value, offset=0):
        return self.gain * value + offset

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        return self.observation_space.sample()


class Notes(gymnasium.Space):
    """A space of the user's own, with no `==`."""

    def sample(self, mask=None, probability=None):
        return ["do"] * int(self.np_random.integers(3))

    def contains(self, x):
        return isinstance(x, list)


class Odd(gymnasium.Env):
    """Values of unusual types, and infos whose shapes and types vary from env to env."""

    def __init__(self):
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Dict(
            flags=spaces.MultiBinary(3),
            small=spaces.MultiDiscrete([5], dtype=np.uint8),
            point=spaces.Box(0, 1, (), np.float16),
            empty=spaces.Box(0, 1, (0,)),
            either=spaces.OneOf([BOX, spaces.Discrete(2)]),
            trail=spaces.Sequence(BOX, stack=True),
            notes=Notes(),
        )
        self.reward = np.uint8(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        length = int(self.np_random.integers(3))
        info = {"path": np.ones(length + 2), "event": {"at": {"x": length}} if length else None}
        return self._observe(), self.reward, np.False_, False, info

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        observation = self.observation_space.sample()
        return observation | {"flags": observation["flags"].astype(float)}


class Legacy(gymnasium.Env):
    """Draws from the global generators."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, torch=False, seeds=True):
        self.torch, self.seeds = torch and __import__("torch"), seeds

    def reset(self, *, seed=None, options=None):
        if self.seeds:
            np.random.seed(seed), random.seed(seed), self.torch and self.torch.manual_seed(seed)
        return self.step(0)[0], {}

    def step(self, action):
        third = float(self.torch.rand(())) if self.torch else np.random.random()
        return np.array([np.random.normal(), random.gauss(), third]), 0.0, False, False, {}


class Faulty(gymnasium.Env):
    """Counts its steps, and does what its action says."""

    FINE, RAISE, KILL, CRASH, EXIT, HANG, WRONG_SHAPE, BAD_INFO = range(8)
    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if action == self.RAISE:
            raise ZeroDivisionError("the wheel came off")
        if action in (self.KILL, self.CRASH):
            os.kill(os.getpid(), signal.SIGKILL if action == self.KILL else signal.SIGBUS)
        if action == self.EXIT:
            os._exit(7)
        if action == self.HANG:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(600)
        size = 3 if action == self.WRONG_SHAPE else 1
        info = {"lock": threading.Lock()} if action == self.BAD_INFO else {}
        return np.full(size, self.steps, np.float32), 1.0, False, False, info

    def start_simulator(self):
        return subprocess.Popen(["sleep", "600"]).pid

    def run(self, function):
        return function()


class Relay:
    """A PettingZoo ParallelEnv whose agent i leaves after i + 1 steps."""

    def __init__(self, sizes=(2, 2, 2)):
        self.possible_agents = [f"runner_{i}" for i in range(len(sizes))]
        self._sizes = dict(zip(self.possible_agents, sizes, strict=True))

    def observation_space(self, agent):
        return spaces.Box(0, 100, (self._sizes[agent],))

    def action_space(self, agent):
        return spaces.Discrete(self._sizes[agent] + 1)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.steps += 1
        observations, (leaver, *self.agents) = self._observe(), self.agents
        rewards = {agent: 10.0 + action for agent, action in actions.items()}
        terminated = {agent: agent == leaver for agent in actions}
        truncated = dict.fromkeys(actions, False)
        return observations, rewards, terminated, truncated, {leaver: {"lap": self.steps}}

    def close(self):
        pass

    def _observe(self):
        return {a: np.full(self._sizes[a], self.steps + 1, np.float32) for a in self.agents}

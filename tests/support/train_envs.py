"""Small Python envs for the trainer's tests."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Count(gymnasium.Env):
    """Its observation, reward and info are its step's number. `ending` comes after three steps."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, ending="truncated", nan_after=None):
        self.ending, self.nan_after, self.lifetime = ending, nan_after, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps, self.lifetime = self.steps + 1, self.lifetime + 1
        is_broken = self.nan_after is not None and self.lifetime > self.nan_after
        flags = [
            self.steps == 3 and self.ending in (e, "both") for e in ("terminated", "truncated")
        ]
        reward = np.nan if is_broken else float(self.steps)
        return np.float32([self.steps]), reward, *flags, {"number": float(self.steps)}


class Guess(gymnasium.Env):
    """One step, which pays for naming the coin that `shows` has in it."""

    SPACES = {  # noqa: RUF012
        "discrete": spaces.Discrete(2, start=5),
        "nested": spaces.Dict(
            {
                "pair": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([3, 2])]),
                "privileged": spaces.Box(-1, 1, (2, 2)),
            }
        ),
        "image": spaces.Box(0, 255, (20, 24, 3), np.uint8),
    }

    def __init__(self, shows="discrete", continuous=False):
        self.shows, self.observation_space = shows, self.SPACES[shows]
        self.action_space = (
            spaces.Box(9, 12, (1, 1)) if continuous else spaces.Discrete(2, start=10)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.integers(2))
        return self.observe(), {}

    def observe(self):
        if self.shows == "discrete":
            return 5 + self.coin
        if self.shows == "image":
            image = np.zeros((20, 24, 3), np.uint8)
            image[..., self.coin] = 255
            return image
        pair = np.zeros(2, np.int8), np.array([2, self.coin])
        return {"pair": pair, "privileged": np.full((2, 2), self.coin, np.float32)}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observe(), -abs(np.ravel(action)[0].item() - 10 - self.coin), True, False, {}

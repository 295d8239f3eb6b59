"""An env for studies of the process engine: env.id=benchmarks.millisecond:Millisecond"""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Millisecond(gymnasium.Env[Any, Any]):
    """Burns 1 ms of CPU time a step, so that it gains nothing from a shared CPU."""

    observation_space = spaces.Box(0, 1, (4,))
    action_space = spaces.Discrete(2)

    def reset(self, **arguments: Any) -> Any:
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> Any:
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            pass
        return np.zeros(4, np.float32), 1.0, False, False, {}

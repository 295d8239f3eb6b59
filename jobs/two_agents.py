"""A two-agent env that costs next to nothing, with the calls of a PettingZoo ParallelEnv."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete

_CUES = np.eye(2, dtype=np.float32)


class TwoAgents:
    """Each agent sees one of two cues, and earns 1 for the action that matches it."""

    metadata: ClassVar[dict[str, Any]] = {"name": "two_agents"}
    render_mode = None

    def __init__(self, episode_steps: int = 50) -> None:
        self.possible_agents = ["first", "second"]
        self.agents: list[str] = []
        self._episode_steps = episode_steps
        self._spaces = Box(0, 1, (2,), np.float32), Discrete(2)
        self._random = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self._spaces[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents, self._steps = list(self.possible_agents), 0
        return self._new_cues(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        agents = self.possible_agents
        rewards = {agent: float(actions[agent] == self._cues[agent]) for agent in agents}
        self._steps += 1
        over = self._steps >= self._episode_steps
        if over:
            self.agents = []
        terminated, truncated = dict.fromkeys(agents, False), dict.fromkeys(agents, over)
        return self._new_cues(), rewards, terminated, truncated, {agent: {} for agent in agents}

    def close(self) -> None:
        self.agents = []

    def _new_cues(self) -> dict[str, Any]:
        self._cues = {agent: int(self._random.random() < 0.5) for agent in self.possible_agents}
        return {agent: _CUES[cue].copy() for agent, cue in self._cues.items()}

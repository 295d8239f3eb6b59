"""A PettingZoo env as one env whose values have an axis over `possible_agents`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from envscale.pool.arguments import ArraySpace
from envscale.pool.process.layout import assembler, follow, leaves_of, observation_writer


class AgentAxis:
    """Agents with equal spaces are stacked; otherwise the space is a Dict by agent."""

    def __init__(self, env: Any) -> None:
        self.env = env
        if not hasattr(env, "possible_agents"):
            env.reset()
            env.possible_agents = list(env.agents)
        self.agents = tuple(env.possible_agents)
        if not self.agents:
            raise ValueError(f"{type(env).__name__} must list its agents in possible_agents")
        self.metadata = getattr(env, "metadata", {})
        self.render_mode = getattr(env, "render_mode", None)
        observed = {agent: env.observation_space(agent) for agent in self.agents}
        self.observation_space, self._stacks_observations = _joint_space(observed)
        self.action_space, self._stacks_actions = _joint_space(
            {agent: env.action_space(agent) for agent in self.agents}
        )
        self._place = {agent: place for place, agent in enumerate(self.agents)}
        self._assemble_observation = assembler(self.observation_space)
        self._assemble_action = assembler(self.action_space)
        self._action_paths = [path for path, _ in leaves_of(self.action_space)]
        self._blanks = {agent: _blank(space) for agent, space in observed.items()}
        if self._stacks_observations:
            leaves = leaves_of(self.observation_space)
            self._stacks = [np.zeros(leaf.shape or (), leaf.dtype) for _, leaf in leaves]
            self._write = observation_writer([path for path, _ in leaves], self._stacks)

    def acting(self) -> list[bool]:
        present = self.env.agents
        if len(present) > 8:
            present = set(present)
        return [agent in present for agent in self.agents]

    def reset(self, **arguments: Any) -> tuple[Any, dict[Any, Any]]:
        observations, infos = self.env.reset(**arguments)
        return self._join(observations), self._info(infos, observations)

    def step(self, action: Any) -> tuple[Any, list[Any], list[Any], list[Any], dict[Any, Any]]:
        observations, rewards, terminated, truncated, infos = self._step_agents(action)
        agents = self.agents
        return (
            self._join(observations),
            [rewards.get(agent, 0.0) for agent in agents],
            [terminated.get(agent, False) for agent in agents],
            [truncated.get(agent, False) for agent in agents],
            self._info(infos, observations),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self._holder_of(name), name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        setattr(self._holder_of(name), name, value)

    def _holder_of(self, name: str) -> Any:
        inner = getattr(self.env, "unwrapped", self.env)
        is_outer = name in vars(self.env) or hasattr(type(self.env), name)
        return self.env if is_outer or not hasattr(inner, name) else inner

    def _step_agents(self, action: Any) -> Any:
        return self.env.step(self._share(action, self.env.agents))

    def _share(self, action: Any, present: Sequence[Any]) -> dict[Any, Any]:
        place = self._place
        if not self._stacks_actions:
            return {agent: action[agent] for agent in present}
        if self._assemble_action is next:
            return {agent: action[place[agent]] for agent in present}
        leaves = [follow(action, path) for path in self._action_paths]
        return {
            agent: self._assemble_action(leaf[place[agent]] for leaf in leaves) for agent in present
        }

    def _join(self, observations: Mapping[Any, Any]) -> Any:
        """The result is valid until the next call."""
        blanks = self._blanks
        if not self._stacks_observations:
            return {agent: observations.get(agent, blank) for agent, blank in blanks.items()}
        for agent, place in self._place.items():
            self._write(place, observations.get(agent, blanks[agent]))
        return self._assemble_observation(iter(self._stacks))

    def _info(self, infos: Mapping[Any, Any], observations: Mapping[Any, Any]) -> dict[Any, Any]:
        info = {agent: own for agent, own in infos.items() if type(own) is not dict or own}
        if not observations.keys() <= self._place.keys():
            others = {key: value for key, value in observations.items() if key not in self._place}
            if strangers := [agent for agent in self.env.agents if agent in others]:
                raise ValueError(
                    f"agent {strangers[0]!r} is not in possible_agents, which must list every "
                    "agent that can appear"
                )
            info["other_observations"] = others
        return info


class TurnAxis(AgentAxis):
    """An AEC env. A step is one agent's turn, with the rewards that it brought to each agent."""

    def acting(self) -> list[bool]:
        return [bool(self.env.agents) and a == self.env.agent_selection for a in self.agents]

    def reset(self, **arguments: Any) -> tuple[Any, dict[Any, Any]]:
        self.env.reset(**arguments)
        observations = self._observe()
        return self._join(observations), self._info(self.env.infos, observations)

    def _step_agents(self, action: Any) -> Any:
        env, mover = self.env, self.env.agent_selection
        env.step(self._share(action, [mover])[mover])
        outcome = [dict(each) for each in (env.rewards, env.terminations, env.truncations)]
        result = self._observe(), *outcome, dict(env.infos)
        while env.agents and (
            env.terminations[env.agent_selection] or env.truncations[env.agent_selection]
        ):
            env.step(None)  # the turn with which an agent leaves
        return result

    def _observe(self) -> dict[Any, Any]:
        return {agent: self.env.observe(agent) for agent in self.env.agents}


def _blank(space: Space[Any]) -> Any:
    """What stands for the observation of an agent that is not there."""
    return assembler(space)(
        np.zeros(leaf.shape or (), leaf.dtype) if isinstance(leaf, ArraySpace) else None
        for _, leaf in leaves_of(space)
    )


def _joint_space(by_agent: dict[Any, Space[Any]]) -> tuple[Space[Any], bool]:
    """The space of all agents together, and whether it is a stack."""
    first, *others = by_agent.values()
    has_only_arrays = all(isinstance(leaf, ArraySpace) for _, leaf in leaves_of(first))
    if has_only_arrays and all(space == first for space in others):
        return _stacked(first, len(by_agent)), True
    return spaces.Dict(list(by_agent.items())), False


def _stacked(space: Space[Any], count: int) -> Space[Any]:
    """Like `batch_space`, but choices stay choices, so that actions are checked against them."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _stacked(part, count)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_stacked(part, count) for part in space])
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    if isinstance(space, spaces.MultiDiscrete):
        choices, start = np.stack([space.nvec] * count), np.stack([space.start] * count)
        return spaces.MultiDiscrete(choices, dtype=space.dtype, start=start)
    return batch_space(space, count)

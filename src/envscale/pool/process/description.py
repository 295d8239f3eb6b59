"""What kind of env a factory has built."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space

from envscale.pool.process.agents import AgentAxis, TurnAxis
from envscale.pool.process.layout import leaves_of


@dataclass(frozen=True)
class Description:
    observation_space: Space[Any]
    action_space: Space[Any]
    agents: tuple[Any, ...] | None  # None for a Gymnasium env
    metadata: dict[str, Any]
    render_mode: str | None
    identities: tuple[str, ...]  # for its states, and then those that earlier releases wrote

    @property
    def num_agents(self) -> int | None:
        return None if self.agents is None else len(self.agents)


def require_same_spaces(first: Any, other: Any, first_id: int, other_id: int) -> None:
    """Raise unless the two can share a batch. Each is an env, or has an env's spaces."""
    has_agents = getattr(first, "agents", None) is not None
    for name in ["observation_space", "action_space"] + ["agents"] * has_agents:
        if not _are_alike(own := getattr(first, name), theirs := getattr(other, name, None)):
            raise ValueError(
                f"every env of a pool needs the same {name}: env {other_id} has {theirs}, "
                f"and env {first_id} has {own}"
            )


def _are_alike(first: Any, second: Any) -> bool:
    """Equal, but for spaces of the user's own that define no `==`: those need only one class."""
    if first == second:
        return True
    if not isinstance(first, Space) or not isinstance(second, Space):
        return False
    leaves, others = leaves_of(first), leaves_of(second)
    return len(leaves) == len(others) and all(
        path == other_path
        and type(leaf) is type(other)
        and (leaf == other or type(leaf).__eq__ is object.__eq__)
        for (path, leaf), (other_path, other) in zip(leaves, others, strict=True)
    )


def steppable(built: Any) -> Any:
    """`built` with Gymnasium's methods, or an error that says what to build instead."""
    if isinstance(built, gymnasium.Env):
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(built, name, None), Space):
                raise TypeError(f"{type(built).__name__}.{name} must be a Gymnasium space")
        return built
    if hasattr(built, "before_step"):
        raise TypeError(
            "the callable returns a Task: give the task itself to make(), or return an env, "
            f"envscale.TaskEnv({type(built).__name__}(...))"
        )
    if hasattr(built, "agent_iter"):
        return TurnAxis(built)
    if callable(getattr(built, "observation_space", None)):
        return AgentAxis(built)
    raise TypeError(
        "the callable must return one gymnasium.Env or PettingZoo env, "
        f"not a {type(built).__module__}.{type(built).__name__}"
    )


def describe(env: Any, kwargs: Mapping[str, Any]) -> Description:
    return Description(
        env.observation_space,
        env.action_space,
        env.agents if isinstance(env, AgentAxis) else None,
        dict(env.metadata),
        env.render_mode,
        _identities(env, kwargs),
    )


def layers(env: Any) -> list[Any]:
    """The env's wrappers from the outside in, then the env."""
    found = [env]
    while isinstance(found[-1], gymnasium.Wrapper | AgentAxis):
        found.append(found[-1].env)
    return found


def innermost(env: Any) -> Any:
    last = layers(env)[-1]
    return getattr(last, "unwrapped", last)


def _identities(env: Any, kwargs: Mapping[str, Any]) -> tuple[str, ...]:
    inner = innermost(env)
    if hasattr(type(inner), "checked_parameter"):  # the env of an `envscale.Task`
        return (_identity(env, "task", {"": inner.state_checksum}, env.observation_space),)
    arguments = {**getattr(getattr(inner, "spec", None), "kwargs", {}), **kwargs}
    arguments.pop("render_mode", None)
    forms = [(type(inner).__name__, arguments, env.observation_space)]
    if hasattr(type(inner), "forms_in_older_states"):  # dm_control's tasks
        forms += inner.forms_in_older_states(arguments)
    return tuple(_identity(env, *form) for form in forms)


def _identity(env: Any, name: str, arguments: Mapping[str, Any], observations: Space[Any]) -> str:
    """The env's class, and a checksum of its wrappers, arguments and shapes."""
    inner = innermost(env)
    facts = [
        [name if layer is inner else type(layer).__name__ for layer in layers(env)],
        _plain(arguments),
        [
            (_plain(path), leaf.shape, str(leaf.dtype))
            for space in (observations, env.action_space)
            for path, leaf in leaves_of(space)
        ],
    ]
    return f"Python {name} {zlib.crc32(json.dumps(facts).encode()):08x}"


def _plain(value: Any, depth: int = 8) -> Any:
    """`value` as JSON that is the same in every process: no addresses, no hash order."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 4096:
        value = value.tolist()
    if depth and isinstance(value, Mapping):
        return sorted(json.dumps(_plain(item, depth - 1)) for item in value.items())
    if depth and isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    return value if isinstance(value, str | int | float | None) else type(value).__name__

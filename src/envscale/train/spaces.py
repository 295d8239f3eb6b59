"""Between an env's spaces and a network's rows. All is plain data, which a checkpoint can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envscale.errors import UsageError, unknown_name
from envscale.train.config import Config

Array = NDArray[Any]

_LEAST_IMAGE_SIDE = 20  # for the two convolutions


@dataclass
class Part:
    """An array in the observation. Its values are taken as they are, or one-hot."""

    path: list[Any]
    shape: list[int]
    width: int
    one_hot_offsets: list[int] | None = None  # a value plus its offset is its column
    is_image: bool = False

    def values(self, observations: Any) -> Array:
        for key in self.path:
            if isinstance(observations, np.ndarray):
                raise ValueError(f"observations must be the env's, with {key!r}, not flat rows")
            observations = observations[key]
        array = np.asarray(observations)
        if not array.ndim or list(array.shape[1:]) != self.shape:
            wanted = ", ".join(map(str, ["N", *self.shape]))
            raise ValueError(f"observations must have the shape [{wanted}], not {array.shape}")
        flat = array.reshape(len(array), math.prod(self.shape))
        if self.one_hot_offsets is None:
            return flat[:, : self.width]
        rows = np.zeros((len(flat), self.width), np.float32)
        np.put_along_axis(rows, flat + self.one_hot_offsets, 1, axis=1)
        return rows


def rows_of(parts: list[Part], observations: Any) -> Array:
    dtype = np.uint8 if parts[0].is_image else np.float32
    values = [part.values(observations) for part in parts]
    return np.concatenate(values, axis=1, dtype=dtype, casting="unsafe")


@dataclass
class Actions:
    """One of `width` choices from `start`, or a Box between `low` and `high`."""

    width: int
    start: int | None = None
    low: Any = None
    high: Any = None


def actions_of(space: spaces.Space[Any]) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Actions(int(space.n), start=int(space.start))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return Actions(space.low.size, low=space.low.tolist(), high=space.high.tolist())
    raise UsageError(f"the trainer needs actions that are Discrete or a Box of floats, not {space}")


def parts_of(space: spaces.Space[Any], config: Config) -> tuple[list[Part], list[Part]]:
    """What the actor sees, and what the critic sees."""
    parts = list(_parts(space, []))
    if len(parts) == 1 and isinstance(box := _only_leaf(space, parts[0]), spaces.Box):
        is_large = len(box.shape) in (2, 3) and sorted(box.shape)[-2] >= _LEAST_IMAGE_SIDE
        parts[0].is_image = is_large and box.dtype == np.uint8 and bool(box.high.max() == 255)
    if config.inputs is not None:
        if not isinstance(space, spaces.Box) or parts[0].is_image:
            raise UsageError("inputs is only for an observation that is one Box, and no image")
        parts[0].width = min(parts[0].width, config.inputs)

    keys = list(space.keys()) if isinstance(space, spaces.Dict) else []
    for key in [*(config.actor_keys or []), *(config.critic_keys or [])]:
        if key not in keys:
            raise UsageError(unknown_name("key of the observation", str(key), map(str, keys)))
    actor = critic = parts
    if keys:
        actor_keys = config.actor_keys or [k for k in keys if not str(k).startswith("privileged")]
        actor = [part for part in parts if part.path[0] in actor_keys]
        critic = [part for part in parts if part.path[0] in (config.critic_keys or keys)]
    if not actor or not critic:
        raise UsageError(f"the actor or the critic would see nothing of {space}; set actor_keys")
    return actor, critic


def _parts(space: spaces.Space[Any], path: list[Any]) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(inner, [*path, key])
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path, list(space.shape), math.prod(space.shape))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        offsets = np.cumsum(counts) - counts - np.ravel(space.start)
        yield Part(path, list(space.shape or ()), int(counts.sum()), offsets.tolist())
    else:
        raise UsageError(f"the trainer cannot read observations of {space}; wrap the env")


def _only_leaf(space: Any, part: Part) -> Any:
    for key in part.path:
        space = space[key]
    return space

"""The wrappers that Gymnasium applies env by env, applied to the whole batch.

None of them writes into the array that it is given.
"""

import functools
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.wrappers import vector
from numpy.typing import NDArray

from envscale.wrappers._kernels import (
    BYTES,
    DOUBLES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    UsesKernels,
    from_buffer,
)


class ClipAction(UsesKernels, vector.ClipAction):
    def actions(self, actions: Any) -> Any:
        bounds, shape, suits_kernel = self._bounds
        is_plain = type(actions) is np.ndarray and actions.shape == shape and actions.flags.carray
        if not (suits_kernel and is_plain and actions.dtype == FLOAT32):
            actions = _batch_for(self, actions)
            return _for_env(self, actions.clip(*bounds), actions)
        given, clipped = from_buffer(FLOATS, actions), np.empty(shape, FLOAT32)
        self._kernels.clip_each(
            given, actions.size, from_buffer(FLOATS, bounds), from_buffer(FLOATS, clipped)
        )
        return clipped

    @functools.cached_property
    def _bounds(self) -> tuple[NDArray[Any], tuple[int, ...], bool]:
        """With a row per env: broadcasting a short row would take several times as long."""
        space: Any = self.env.single_action_space
        bounds = np.array([[space.low] * self.num_envs, [space.high] * self.num_envs])
        return bounds, bounds.shape[1:], bounds.dtype == FLOAT32 and bool(bounds.all())


class RescaleAction(vector.RescaleAction):
    def actions(self, actions: Any) -> Any:
        actions = _batch_for(self, actions)
        return _for_env(self, self.wrapper.func(actions), actions)


class ClipReward(UsesKernels, vector.ClipReward):
    def rewards(self, rewards: Any) -> Any:
        if rewards.dtype != FLOAT64 or not rewards.flags.c_contiguous or self._bounds is None:
            return np.asarray(self.wrapper.func(rewards), rewards.dtype)
        given, clipped = from_buffer(DOUBLES, rewards), np.empty(rewards.shape)
        self._kernels.clip(given, rewards.size, *self._bounds, from_buffer(DOUBLES, clipped))
        return clipped

    @functools.cached_property
    def _bounds(self) -> tuple[float, float] | None:
        """None where one is zero: the sign of a clipped zero is NumPy's to choose."""
        low, high = (float(self.wrapper.func(extreme)) for extreme in (-np.inf, np.inf))
        return (low, high) if low and high else None


class DtypeObservation(vector.DtypeObservation):
    def observations(self, observations: Any) -> Any:
        converted = np.asarray(observations, self.single_observation_space.dtype)
        return _for_user(self, converted, observations)


class RescaleObservation(vector.RescaleObservation):
    def observations(self, observations: Any) -> Any:
        return _for_user(self, self.wrapper.func(observations), observations)


class ReshapeObservation(vector.ReshapeObservation):
    def observations(self, observations: Any) -> Any:
        return _for_user(self, np.reshape(observations, self.out.shape), observations)


class FilterObservation(vector.FilterObservation):
    def observations(self, observations: Any) -> Any:
        if self.same_out:
            return observations
        return _as_declared(self.single_observation_space, self.wrapper.func(observations))


class GrayscaleObservation(UsesKernels, vector.GrayscaleObservation):
    def observations(self, observations: Any) -> Any:
        if np.asarray(observations).dtype != np.uint8:
            return super().observations(observations)
        rgb = np.ascontiguousarray(observations).reshape(-1, 3)
        gray = np.empty(len(rgb), np.uint8)
        self._kernels.to_gray(from_buffer(BYTES, rgb), len(gray), from_buffer(BYTES, gray))
        return gray.reshape(self.observation_space.shape)


class FlattenObservation(vector.FlattenObservation):
    def observations(self, observations: Any) -> Any:
        try:
            flat = _flatten(self.env.single_observation_space, observations)
        except NotImplementedError:
            return super().observations(observations)
        return _for_user(self, flat, observations)


def _for_user(wrapper: Any, changed: NDArray[Any], given: Any) -> NDArray[Any]:
    """Where the space stays the same, Gymnasium writes into the given array, whatever its dtype."""
    dtype = np.asarray(given).dtype if wrapper.same_out else wrapper.out.dtype
    return np.asarray(changed).astype(dtype, casting="same_kind", copy=False)


def _as_declared(space: Space[Any], batch: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _as_declared(part, batch[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_as_declared, space, batch))
    if isinstance(batch, np.ndarray):
        return batch.astype(space.dtype, casting="same_kind", copy=False)
    return batch


def _flatten(space: Space[Any], batch: Any) -> NDArray[Any]:
    if type(space) in (spaces.Box, spaces.MultiBinary):
        return np.asarray(batch, space.dtype).reshape(len(batch), -1)
    if type(space) is spaces.Discrete:
        return _one_hot(np.array([space.n]), batch - space.start, space.dtype)
    if type(space) is spaces.MultiDiscrete:
        return _one_hot(space.nvec.ravel(), batch - space.start, space.dtype)
    if type(space) is spaces.Dict or type(space) is spaces.Tuple:
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return np.concatenate([_flatten(part, batch[key]) for key, part in parts], axis=1)
    raise NotImplementedError


def _one_hot(counts: NDArray[Any], choices: NDArray[Any], dtype: Any) -> NDArray[Any]:
    ends = counts.astype(np.intp).cumsum()
    rows = np.zeros((len(choices), ends[-1]), dtype)
    places = choices.reshape(len(rows), -1).astype(np.intp) + (ends - counts.astype(np.intp))
    np.put_along_axis(rows, places, 1, axis=1)
    return rows


def _batch_for(wrapper: Any, actions: Any) -> NDArray[Any]:
    """Broadcasting would hide a wrong shape from the env."""
    array, shape = np.asarray(actions), wrapper.action_space.shape
    if array.shape != shape:
        raise ValueError(f"actions must have shape {shape}, a row per env, not {array.shape}")
    return array


def _for_env(wrapper: Any, changed: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    dtype = given.dtype if wrapper.same_out and given.dtype.kind == "f" else wrapper.out.dtype
    return changed.astype(dtype, casting="same_kind", copy=False)

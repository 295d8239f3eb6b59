"""The arrays that the C pool writes its results to."""

import copy
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from envscale._native import ffi, lib

Array = NDArray[Any]
Outputs = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated
_DETAIL_ARRAYS = ("events", "env_ids", "infos", "final_observations", "final_infos")


def pointer_to(array: Array) -> Any:
    """A C pointer that does not keep `array` alive."""
    return ffi.cast("void *", array.ctypes.data)


class _Recycler:
    """Hands out arrays, and uses one's memory again only once the user has let go of it.

    New memory would cost a page fault per 4 KB on every step.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, depth: int) -> None:
        self._shape, self._dtype, self._depth = shape, dtype, depth
        self._lent: deque[tuple[Array, Any]] = deque()
        probe = self._allocate()
        self._references_when_free = sys.getrefcount(probe[0])

    def _allocate(self) -> tuple[Array, Any]:
        array = np.empty(self._shape, self._dtype)
        return array, pointer_to(array)

    def take(self) -> tuple[Array, Any]:
        entry = self._lent.popleft() if len(self._lent) >= self._depth else None
        # Every view, slice, tensor or memoryview of the array holds a reference to it.
        if entry is None or sys.getrefcount(entry[0]) > self._references_when_free:
            entry = self._allocate()
        self._lent.append(entry)
        return entry[0].view(), entry[1]


class OutputSupply:
    """A source of the four arrays that go to the user, for `batches` batches in flight."""

    def __init__(self, rows: int, observation: Array, batches: int) -> None:
        depth = batches + 1  # the user still holds the last results during the next call
        self._observations = _Recycler((rows, *observation.shape), observation.dtype, depth)
        self._rewards = _Recycler((rows,), np.float64, depth)
        self._terminated = _Recycler((rows,), np.bool_, depth)
        self._truncated = _Recycler((rows,), np.bool_, depth)

    def attach(self, batch: Any) -> Outputs:
        """Point the `es_batch` at arrays that nobody else holds, and return them."""
        observations, batch.observations = self._observations.take()
        rewards, batch.rewards = self._rewards.take()
        terminated, batch.terminated = self._terminated.take()
        truncated, batch.truncated = self._truncated.take()
        return observations, rewards, terminated, truncated


class Details:
    """The arrays of an `es_batch` that stay with it, and from which the info dict is made."""

    def __init__(
        self, batch: Any, rows: int, observation: Array, info_count: int, same_step: bool
    ) -> None:
        final_rows = rows if same_step else 0
        self.events = np.zeros(rows, np.uint8)
        self.env_ids = np.arange(rows, dtype=np.int32)
        self.infos = np.zeros((rows, info_count))
        self.final_observations = np.zeros((final_rows, *observation.shape), observation.dtype)
        self.final_infos = np.zeros((final_rows, info_count))
        for name in _DETAIL_ARRAYS:
            setattr(batch, name, pointer_to(getattr(self, name)))
        self._c_events = batch.events

    def summarise(self) -> Any:
        return lib.es_summarise_events(self._c_events, len(self.events))

    def select(self, rows: Array) -> "Details":
        """These rows alone, in this order."""
        chosen = copy.copy(self)
        for name in _DETAIL_ARRAYS:
            if len(array := getattr(self, name)):
                setattr(chosen, name, array[rows])
        chosen._c_events = ffi.from_buffer("uint8_t[]", chosen.events)
        return chosen

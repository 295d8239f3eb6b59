"""The arrays that the C pool writes its results to.

New memory would cost a page fault per 4 KB on every step. So memory is used again, but only once
the user has let go of it: every view, slice, tensor or memoryview of it holds a reference.
"""

import math
from collections.abc import Sequence
from sys import getrefcount
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from envscale._native import ffi, lib
from envscale.pool.fields import Field, FieldTable, nest

Array = NDArray[Any]
_LINE = 64
_FLAGS = Field((), np.dtype(np.bool_))
_INTEGERS = Field((), np.dtype(np.int32))
_EVENTS = Field((), np.dtype(np.uint8))
_MANY_ROWS = 64


def _pointer_to(array: Array) -> Any:
    """A C pointer that holds no reference to `array`."""
    return ffi.cast("void *", array.ctypes.data)


class Block:
    """An array per field, in one piece of memory and each on cache lines of its own."""

    def __init__(self, rows: int, fields: Sequence[Field]) -> None:
        sizes = [rows * field.count * field.dtype.itemsize for field in fields]
        self.memory = np.empty(sum(sizes) + _LINE * (len(sizes) + 1), np.uint8)
        self._start = ffi.from_buffer("uint8_t[]", self.memory)
        self.arrays: list[Array] = []
        self.pointers = ffi.new("void *[]", len(fields))
        offset = -int(ffi.cast("uintptr_t", self._start)) % _LINE
        for place, (field, size) in enumerate(zip(fields, sizes, strict=True)):
            self.arrays.append(np.ndarray((rows, *field.shape), field.dtype, self.memory, offset))
            self.pointers[place] = self._start + offset
            offset += size + -size % _LINE
        self.references = getrefcount(self.memory)

    def is_free(self) -> bool:
        return getrefcount(self.memory) == self.references


class Outputs:
    """An `es_batch` and its arrays. In three blocks, so that a kept reward keeps no picture."""

    def __init__(self, blocks: Sequence[Block], private: Block, counts_steps: bool) -> None:
        self.blocks = observations, outcomes, infos = blocks
        self.observations = observations.arrays
        self.rewards, self.terminated, self.truncated, self.env_ids = outcomes.arrays
        # Values, masks and, in same-step mode, final values and final masks.
        self.infos = infos.arrays
        # The next call overwrites these, whoever holds them.
        self.events, self.restarted, self.elapsed_steps, *self.final_observations = private.arrays

        self.batch = batch = ffi.new("es_batch *")
        batch.rows = len(self.rewards)
        batch.observations = observations.pointers
        batch.rewards, batch.terminated, batch.truncated, batch.env_ids = outcomes.pointers
        batch.events, batch.restarted = private.pointers[0:2]
        if counts_steps:
            batch.elapsed_steps = private.pointers[2]
        count = len(self.infos) // (4 if self.final_observations else 2)
        batch.infos, batch.info_masks = infos.pointers, infos.pointers + count
        if self.final_observations:
            batch.final_observations = private.pointers + 3
            batch.final_infos = infos.pointers + 2 * count
            batch.final_info_masks = infos.pointers + 3 * count
        self._references = sum(block.references for block in blocks)
        owners = [ffi.cast("void *", id(block.memory)) for block in blocks]
        # getrefcount counts its own argument too.
        self._in_c = ffi.new("es_outputs *", (batch, owners, self._references - len(blocks)))

    def is_free(self) -> bool:
        first, second, third = self.blocks
        held = getrefcount(first.memory) + getrefcount(second.memory) + getrefcount(third.memory)
        return held == self._references

    def as_slot(self) -> tuple[Any, ...]:
        """What `step_array` of csrc/python/api.h takes, with this object at the end."""
        observations = next(iter(self.observations), None)  # a Dict may be empty
        address = int(ffi.cast("uintptr_t", self._in_c))
        return observations, self.rewards, self.terminated, self.truncated, address, self


class OutputCache:
    """Hands out `Outputs` of `rows` rows that nobody else holds."""

    def __init__(
        self, rows: int, table: FieldTable, reward: DTypeLike, same_step: bool, counts_steps: bool
    ) -> None:
        self.rows, self._counts_steps = rows, counts_steps
        self._observed = table.observations
        infos = [*table.infos, *[_FLAGS] * len(table.infos)] * (2 if same_step else 1)
        outcomes = [Field((), np.dtype(reward)), _FLAGS, _FLAGS, _INTEGERS]
        self._fields = table.observations, outcomes, infos
        finals = table.observations if same_step else ()
        self._private = Block(rows, [_EVENTS, _FLAGS, _INTEGERS, *finals])
        # Two, since the user still holds the last results during the next call.
        self.slots = [self._outputs_in([Block(rows, f) for f in self._fields]).as_slot()] * 2
        self._finals: list[_FinalRows] = []
        forms = [(field.path, bool(field.shape)) for field in table.observations]
        self._recycles_finals = rows >= _MANY_ROWS and forms == [((), True)]  # one array per env

    def take(self) -> Outputs:
        slot, last = self.slots
        outputs: Outputs = slot[-1]
        if not outputs.is_free():
            # While there is only one, its blocks must stay its own.
            blocks = [
                block if slot is not last and block.is_free() else Block(self.rows, fields)
                for block, fields in zip(outputs.blocks, self._fields, strict=True)
            ]
            outputs = self._outputs_in(blocks)
            slot = outputs.as_slot()
        self.slots = [last, slot]
        return outputs

    def _outputs_in(self, blocks: Sequence[Block]) -> Outputs:
        return Outputs(blocks, self._private, self._counts_steps)

    def final_objects(self, outputs: Outputs, restarted: NDArray[np.bool_]) -> Array:
        """`final_obs` as Gymnasium has it: an observation or None per env."""
        dense = outputs.final_observations
        if self._recycles_finals:
            return self._recycled(dense[0], restarted)[: len(restarted)]
        objects = np.empty(len(restarted), object)
        for row in restarted.nonzero()[0].tolist():
            # A Box of shape () gives an array, and a Discrete a number.
            leaves = [array[row, ...] if array.dtype.kind == "f" else array[row] for array in dense]
            objects[row] = nest(self._observed, [leaf.copy() for leaf in leaves])
        return objects

    def _recycled(self, dense: Array, restarted: NDArray[np.bool_]) -> Array:
        finals = self._finals.pop(0) if len(self._finals) > 1 else None
        if finals is None or not finals.fill(restarted):
            finals = _FinalRows(dense, int(np.count_nonzero(restarted)))
            is_filled = finals.fill(restarted)
            assert is_filled
        self._finals.append(finals)
        return finals.objects


class _FinalRows:
    """An object array and the row views to put in it, which cost more to make than a cheap step."""

    def __init__(self, dense: Array, count: int) -> None:
        count = min(len(dense), count + 4 * math.isqrt(count))
        self._store = np.empty((count, *dense.shape[1:]), dense.dtype)
        self._views = np.fromiter(self._store, object, count)
        self.objects = np.empty(len(dense), object)
        self._dense = ffi.from_buffer(dense)
        objects, views, store = map(_pointer_to, (self.objects, self._views, self._store))
        self._filled = ffi.new("int64_t[]", count)
        fields = objects, views, len(dense), count, store, dense[0].nbytes, self._filled
        self._in_c = ffi.new("es_final_rows *", fields)
        self._references = getrefcount(self._store) + getrefcount(self.objects)

    def fill(self, restarted: NDArray[np.bool_]) -> bool:
        """False if there is no room, or the user has kept some of the last rows."""
        if getrefcount(self._store) + getrefcount(self.objects) != self._references:
            return False
        flags = ffi.from_buffer("uint8_t[]", restarted)
        return bool(lib.es_fill_final_rows(self._in_c, self._dense, flags, len(restarted)))

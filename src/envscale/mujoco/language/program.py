"""Assembles the programs that csrc/envs/mujoco/program.c runs.

An address names one double: its array's number in the high bits, and its index in the low ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib

Addresses = NDArray[np.int64]

_INDEX_BITS = 32
_LONGEST_STRIDE = 2**15 - 1
_OPERANDS = ("to", "a", "b", "c")
_STRIDED_REDUCTIONS = (lib.ES_MUJOCO_DOT, lib.ES_MUJOCO_FUSED_DOT)
_CONTIGUOUS_REDUCTIONS = (
    lib.ES_MUJOCO_SUM_OF_SQUARES,
    lib.ES_MUJOCO_ALL_INSIDE,
    lib.ES_MUJOCO_ACTION_COST,
)
REWARD, TERMINATED = 0, 1  # addresses in the scratch array


def addresses(array: int, start: int, count: int) -> Addresses:
    return (array << _INDEX_BITS) + np.arange(start, start + count, dtype=np.int64)


def array_and_index(address: int) -> tuple[int, int]:
    return divmod(address, 1 << _INDEX_BITS)


@dataclass
class _Step:
    operation: int
    operands: list[list[int]]  # the addresses of each element, in the order of _OPERANDS
    detail: int


@dataclass
class Tables:
    """What the programs of one task share."""

    constants: list[float] = field(default_factory=list)
    ufuncs: list[np.ufunc] = field(default_factory=list)
    read: set[int] = field(default_factory=set)  # every address that some program reads


class Program:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.scratch_count = TERMINATED + 1
        self._steps: list[_Step] = []
        self._moved: dict[int, int] = {}

    def constants(self, values: NDArray[np.float64]) -> Addresses:
        start = len(self.tables.constants)
        self.tables.constants += values.ravel().tolist()
        return addresses(lib.ES_MUJOCO_CONSTANTS, start, values.size).reshape(values.shape)

    def scratch(self, count: int) -> Addresses:
        self.scratch_count += count
        return addresses(lib.ES_MUJOCO_SCRATCH, self.scratch_count - count, count)

    def emit(self, operation: int, to: Addresses, *sources: Addresses, detail: int = 0) -> None:
        operands = [each.ravel().tolist() for each in (to, *sources)]
        self.tables.read.update(*operands[1:])
        self._steps.append(_Step(operation, operands, detail))

    def deliver(self, to: Addresses, source: Addresses) -> None:
        """Copy to where nothing else reads or writes: a result is then computed in its place."""
        copies = []
        for target, origin in zip(to.ravel().tolist(), source.ravel().tolist(), strict=True):
            if array_and_index(origin)[0] == lib.ES_MUJOCO_SCRATCH and origin not in self._moved:
                self._moved[origin] = target
            else:
                copies.append((target, origin))
        if copies:
            self.emit(lib.ES_MUJOCO_COPY, *np.array(copies, np.int64).T)

    def position(self) -> int:
        """Of the next step, for a jump to it."""
        return len(self._steps)

    def aim_jump(self, jump: int) -> None:
        """Make the jump at that position lead to the next step."""
        self._steps[jump].detail = self.position()

    def assemble(self) -> Any:
        """An `es_mujoco_instruction[]`."""
        instructions: list[dict[str, Any]] = []
        starts = []
        for step in self._steps:
            starts.append(len(instructions))
            instructions += self._instructions(step)
        starts.append(len(instructions))
        for instruction in instructions:
            if instruction["operation"] == lib.ES_MUJOCO_JUMP:
                instruction["detail"] = starts[instruction["detail"]]
        return ffi.new("es_mujoco_instruction[]", instructions)

    def _instructions(self, step: _Step) -> Iterator[dict[str, Any]]:
        operands = [[self._moved.get(each, each) for each in row] for row in step.operands]
        if step.operation not in (*_STRIDED_REDUCTIONS, *_CONTIGUOUS_REDUCTIONS):
            for run in _even_runs(operands):
                yield _instruction(step.operation, run, len(run[0]), step.detail)
            return
        for number, row in enumerate(operands):
            is_even = len(list(_even_runs([row]))) <= 1
            if not is_even or (step.operation in _CONTIGUOUS_REDUCTIONS and _stride(row) != 1):
                operands[number] = self.scratch(len(row)).tolist()
                for run in _even_runs([operands[number], row]):
                    yield _instruction(lib.ES_MUJOCO_COPY, run, len(run[0]), 0)
        yield _instruction(step.operation, operands, len(operands[1]), step.detail)


def _stride(row: list[int]) -> int:
    return row[1] - row[0] if len(row) > 1 else 1


def _even_runs(operands: list[list[int]]) -> Iterator[list[list[int]]]:
    """Cut the elements into runs in which each operand has one stride."""
    elements = list(zip(*operands, strict=True))
    strides = np.diff(np.array(elements, np.int64).reshape(-1, len(operands)), axis=0).tolist()
    start = 0
    while start < len(elements):
        last = start
        if start < len(strides) and max(map(abs, strides[start])) <= _LONGEST_STRIDE:
            while last < len(strides) and strides[last] == strides[start]:
                last += 1
        yield [row[start : last + 1] for row in operands]
        start = last + 1


def _instruction(operation: int, rows: list[list[int]], count: int, detail: int) -> dict[str, Any]:
    fields: dict[str, Any] = {"operation": operation, "count": count, "detail": detail}
    for name, row in zip(_OPERANDS, rows, strict=False):
        array, start = array_and_index(row[0]) if row else (lib.ES_MUJOCO_SCRATCH, 0)
        fields[name] = {"array": array, "start": start, "stride": _stride(row)}
    return fields

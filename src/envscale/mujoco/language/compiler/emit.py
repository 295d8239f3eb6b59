"""Writes a graph as the instructions and operands of csrc/program/api.h."""

import bisect
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envscale._native import lib
from envscale.mujoco.language.compiler.allocate import allocate
from envscale.mujoco.language.compiler.graph import Graph, Node, Op, Value
from envscale.mujoco.language.compiler.schedule import Run, schedule

Operands = list[int]  # to, a, b and c


@dataclass
class Tables:
    """What the programs of one task share. The dicts number their keys."""

    constants: list[float] = field(default_factory=list)
    lookups: dict[bytes, int] = field(default_factory=dict)  # where each is among the constants
    ufuncs: dict[tuple[np.ufunc, str], int] = field(default_factory=dict)  # with "d" or "f"
    messages: dict[str, int] = field(default_factory=dict)


@dataclass
class Program:
    instructions: list[dict[str, int]]
    operands: list[Operands]
    register_count: int
    scratch_count: int
    jumps: bool


def emit(graph: Graph, tables: Tables) -> Program:
    runs = schedule(graph, tables.constants)
    registers = allocate(runs)
    blocks = [run[0].block for run in runs]
    instructions: list[dict[str, int]] = []
    operands: list[Operands] = []
    for run in runs:
        rows = _operands(run, registers, tables)
        instructions.append(
            {
                "operation": getattr(lib, f"ES_MUJOCO_{run[0].op.name}"),
                "first": len(operands),
                "count": len(rows),
                **_details(run[0], blocks, tables),
            }
        )
        operands += [[*row, 0, 0, 0][:4] for row in rows]
    register_count = max(registers.values(), default=-1) + 1
    most_rays = max((len(run) for run in runs if run[0].op is Op.CAST), default=0)
    scratch_count = register_count * lib.ES_MUJOCO_MAX_LANES + most_rays * lib.ES_MUJOCO_RAY_SIZE
    jumps = any(run[0].op is Op.JUMP for run in runs)
    return Program(instructions, operands, register_count, scratch_count, jumps)


def _details(node: Node, blocks: list[int], tables: Tables) -> dict[str, int]:
    detail = node.detail
    match node.op:
        case Op.LOAD | Op.STORE:
            return {"detail": detail.array}
        case Op.COPY:
            return {"detail": detail.to.array, "other": detail.source.array}
        case Op.UFUNC:
            return {"detail": _number(tables.ufuncs, detail)}
        case Op.JUMP:
            return {"detail": bisect.bisect_left(blocks, detail)}
        case Op.CAST:
            return {"detail": detail[0], "other": detail[1]}
        case Op.NORMAL:
            return {"detail": detail.offset if detail else 0}
        case Op.INTEGER | Op.SETTLE:
            return {"detail": detail}
    return {}


def _operands(run: Run, registers: dict[Value, int], tables: Tables) -> list[Operands]:
    rows: list[Operands] = []
    for node in run:
        to, inputs = registers.get(node, 0), [registers[value] for value in node.inputs]
        match node.op:
            case Op.CONSTANT:
                rows.append([to, node.detail])
            case Op.LOAD:
                rows.append([to, node.detail.offset])
            case Op.STORE:
                rows.append([node.detail.offset, *inputs])
            case Op.COPY:
                _add_copy(rows, node.detail.to.offset, node.detail.source.offset)
            case Op.LOOKUP:
                rows.append([to, *inputs, *_table(node.detail, tables)])
            case Op.REQUIRE_FINITE:
                rows.append([0, *inputs, _number(tables.messages, node.detail)])
            case Op.CAST:
                rows += [[to, *inputs[:3]], [to, *inputs[3:]]]
            case _:
                rows.append([to, *inputs])
    return rows


def _add_copy(rows: list[Operands], to: int, source: int) -> None:
    if rows and (rows[-1][0] + rows[-1][2], rows[-1][1] + rows[-1][2]) == (to, source):
        rows[-1][2] += 1
    else:
        rows.append([to, source, 1])


def _table(packed: bytes, tables: Tables) -> tuple[int, int]:
    """Its start among the constants, and its length."""
    values = np.frombuffer(packed)
    if packed not in tables.lookups:
        tables.lookups[packed] = len(tables.constants)
        tables.constants += values.tolist()
    return tables.lookups[packed], values.size


def _number(table: dict[Any, int], key: Any) -> int:
    return table.setdefault(key, len(table))

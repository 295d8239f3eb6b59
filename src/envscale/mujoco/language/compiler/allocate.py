"""Gives each value a register, which it gives up after its last use."""

import itertools
from collections import defaultdict

from envscale.mujoco.language.compiler.graph import Kind, Node, Op, Value
from envscale.mujoco.language.compiler.schedule import Run


def allocate(runs: list[Run]) -> dict[Value, int]:
    nodes = list(itertools.chain.from_iterable(runs))
    ends = defaultdict(list)
    for value, position in _last_uses(nodes).items():
        ends[position].append(value)

    registers: dict[Value, int] = {}
    free: list[int] = []
    unused = itertools.count()
    for position, node in enumerate(nodes):
        free += [registers[value] for value in ends[position] if value is not node]
        if node.kind is not Kind.NOTHING:
            registers[node] = free.pop() if free else next(unused)
            if node in ends[position]:  # as a draw that nothing reads
                free.append(registers[node])
    return registers


def _last_uses(nodes: list[Node]) -> dict[Value, int]:
    last: dict[Value, int] = {}
    for position, node in enumerate(nodes):
        last.update(dict.fromkeys([node, *node.inputs], position))
        if node.op is Op.JUMP and node.detail <= node.block:
            # The next turn of this loop reads again what was made before it.
            inside = (each for each in nodes[: position + 1] if each.block >= node.detail)
            for value in itertools.chain.from_iterable(each.inputs for each in inside):
                if isinstance(value, Node) and value.block < node.detail:
                    last[value] = position
    return last

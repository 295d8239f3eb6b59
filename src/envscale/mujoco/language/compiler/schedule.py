"""Orders a graph's nodes into runs of one operation, each of which becomes an instruction.

The interpreter then chooses an operation once for many values. By now the detail of a LOAD or a
STORE is an `Address`.
"""

import itertools
import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from envscale._native import lib
from envscale.mujoco.language.compiler.graph import DRAWS, Graph, Node, Op, kind_of
from envscale.mujoco.language.compiler.simplify import remove_dead_code

Run = list[Node]

_BEFORE = (Op.CONSTANT, Op.LOAD)
_AFTER = (Op.REQUIRE_FINITE, Op.COPY, Op.STORE, Op.FINISH)  # so a failed env is left as it was
_BATCHED = (Op.UFUNC, Op.CAST)  # an instruction reads all its inputs before it gives a result


class Address(NamedTuple):
    array: int  # an es_mujoco_array
    offset: int


class Copy(NamedTuple):
    to: Address
    source: Address


def schedule(graph: Graph, constants: list[float]) -> list[Run]:
    """Adds the graph's constants to the table."""
    _choose_copies(graph, constants)
    remove_dead_code(graph)
    _load_constants(graph, constants)
    runs: list[Run] = []
    in_order = sorted(graph.nodes, key=lambda node: node.block)
    for _, members in itertools.groupby(in_order, lambda node: node.block):
        block = list(members)
        runs += _grouped(block, _BEFORE)
        runs += _computations([node for node in block if node.op not in (*_BEFORE, *_AFTER)])
        runs += _grouped(block, _AFTER)
    return runs


def _choose_copies(graph: Graph, constants: list[float]) -> None:
    """A value that is only moved needs no register, unless its block overwrites the source."""
    stores = [node for node in graph.nodes if node.op is Op.STORE]
    written = {(store.block, store.detail) for store in stores}
    for store in stores:
        value = store.inputs[0]
        if not isinstance(value, Node):
            source = Address(lib.ES_MUJOCO_CONSTANTS, len(constants))
            constants.append(value)
        elif value.op is Op.LOAD and value.block == store.block:
            source = value.detail
        else:
            continue
        if (store.block, source) not in written:
            store.op, store.inputs, store.detail = Op.COPY, [], Copy(store.detail, source)


def _load_constants(graph: Graph, constants: list[float]) -> None:
    """Each once, ahead of every block."""
    loads: dict[bytes, Node] = {}
    for node in graph.nodes:
        for position, value in enumerate(node.inputs):
            if isinstance(value, Node):
                continue
            if (bits := struct.pack("d", value)) not in loads:
                loads[bits] = Node(graph, Op.CONSTANT, [], len(constants), kind_of(value))
                loads[bits].block = -1
                constants.append(value)
            node.inputs[position] = loads[bits]
    graph.nodes += loads.values()


def _instruction(node: Node) -> Hashable:
    """Equal for nodes that can share one."""
    if node.op in (Op.LOAD, Op.STORE):
        return node.op, node.detail.array
    if node.op is Op.COPY:
        return node.op, node.detail.to.array, node.detail.source.array
    if node.op in (Op.CONSTANT, Op.LOOKUP, Op.REQUIRE_FINITE):
        return node.op
    return node.op, node.detail


def _grouped(block: list[Node], ops: tuple[Op, ...]) -> list[Run]:
    runs = defaultdict(list)
    for node in block:
        if node.op in ops:
            runs[_instruction(node)].append(node)
    return sorted(runs.values(), key=lambda run: ops.index(run[0].op))


def _computations(nodes: list[Node]) -> Iterator[Run]:
    """Of the nodes that are ready, the one that heads the longest chain chooses the next run."""
    followers: dict[Node, list[Node]] = {node: [] for node in nodes}
    awaited = dict.fromkeys(nodes, 0)
    draws = itertools.pairwise(node for node in nodes if node.op in DRAWS)
    for first, then in (*draws, *((value, node) for node in nodes for value in node.inputs)):
        if isinstance(first, Node) and first in followers:
            followers[first].append(then)
            awaited[then] += 1
    chain: dict[Node, int] = {}
    for node in reversed(nodes):
        chain[node] = 1 + max((chain[then] for then in followers[node]), default=0)

    ready: dict[Hashable, Run] = defaultdict(list)
    longest: dict[Hashable, int] = defaultdict(int)

    def offer(node: Node) -> None:
        key = _instruction(node)
        ready[key].append(node)
        longest[key] = max(longest[key], chain[node])

    for node in nodes:
        if not awaited[node]:
            offer(node)
    while ready:
        chosen = max(ready, key=longest.__getitem__)
        run = ready[chosen]
        is_batched = run[0].op in _BATCHED
        if is_batched:
            del ready[chosen], longest[chosen]
        for node in run:  # which grows meanwhile, unless it is batched
            for then in followers[node]:
                awaited[then] -= 1
                if not awaited[then]:
                    offer(then)
        if not is_batched:
            del ready[chosen], longest[chosen]
        yield run

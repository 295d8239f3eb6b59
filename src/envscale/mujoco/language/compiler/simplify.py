"""Takes out the work that a graph does not need. No bit of a result changes, and no draw."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from envscale.mujoco.language.compiler.graph import Graph, Kind, Node, Op, Value, kind_of

_FOLDS: dict[Op, Callable[..., Any]] = {
    Op.NEGATE: np.negative,
    Op.ABSOLUTE: np.absolute,
    Op.SQRT: np.sqrt,
    Op.TO_FLOAT32: np.float32,
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MINIMUM: lambda a, b: b if b < a or math.isnan(b) else a,
    Op.MAXIMUM: lambda a, b: b if b > a or math.isnan(b) else a,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.EQUAL: np.equal,
    Op.NOT_EQUAL: np.not_equal,
}
# With this constant as its second input, an operation gives its first. Adding 0.0 changes -0.0.
_NEUTRAL = {
    Op.ADD: -0.0,
    Op.SUBTRACT: 0.0,
    Op.MULTIPLY: 1.0,
    Op.DIVIDE: 1.0,
    Op.MINIMUM: math.inf,
    Op.MAXIMUM: -math.inf,
}


def simplify(graph: Graph) -> None:
    replaced: dict[Node, Value] = {}
    seen: dict[Hashable, Node] = {}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            node.inputs = [replaced.get(x, x) if isinstance(x, Node) else x for x in node.inputs]
            if (known := _known_value(node)) is not None:
                replaced[node] = known
            elif node.op is Op.REQUIRE_FINITE or not node.has_effect:
                first = seen.setdefault(_identity(node), node)
                if first is not node:
                    replaced[node] = first
    graph.nodes = [node for node in graph.nodes if node not in replaced]
    remove_dead_code(graph)


def remove_dead_code(graph: Graph) -> None:
    live: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.has_effect or node in live:
            live.update((node, *node.inputs))
    graph.nodes = [node for node in graph.nodes if node in live]


def _known_value(node: Node) -> Value | None:
    """A constant or an earlier node that always equals it."""
    op, inputs = node.op, node.inputs
    if op in _FOLDS and not any(isinstance(value, Node) for value in inputs):
        return float(_FOLDS[op](*inputs))
    if op in _NEUTRAL and _is_same(inputs[1], _NEUTRAL[op]):
        return inputs[0]
    if op is Op.MULTIPLY and _is_same(inputs[0], 1.0):
        return inputs[1]
    if op is Op.SELECT and not isinstance(inputs[0], Node):
        return inputs[1] if inputs[0] else inputs[2]
    if op is Op.SELECT and _is_same(inputs[1], inputs[2]):
        return inputs[1]
    if op is Op.NOT_EQUAL and inputs[1] == 0 and kind_of(inputs[0]) is Kind.TRUTH:
        return inputs[0]
    if op is Op.REQUIRE_FINITE:
        value = inputs[0]
        is_finite = value.kind is Kind.TRUTH if isinstance(value, Node) else math.isfinite(value)
        return value if is_finite else None
    return None


def _identity(node: Node) -> Hashable:
    """Equal for two nodes of which the first can stand for the second."""
    detail = None if node.op is Op.REQUIRE_FINITE else node.detail
    return node.op, node.block, node.kind, detail, *map(_exactly, node.inputs)


def _exactly(value: Value) -> Hashable:
    return value if isinstance(value, Node) else (value.hex(), math.copysign(1, value))


def _is_same(first: Value, second: Value) -> bool:
    return _exactly(first) == _exactly(second)

"""Checks that a graph means something, before and after the passes that change it."""

from envscale.mujoco.language.compiler.graph import (
    SIGNATURES,
    Graph,
    Node,
    Op,
    TraceError,
    kind_of,
)


def verify(graph: Graph) -> None:
    skips = [
        range(node.block + 1, node.detail)
        for node in graph.nodes
        if node.op is Op.JUMP and node.detail > node.block
    ]
    earlier: set[Node] = set()
    for node in graph.nodes:
        kinds = SIGNATURES[node.op].inputs
        if len(kinds) != len(node.inputs):
            raise TraceError(f"{node.op.name} takes {len(kinds)} values, not {len(node.inputs)}")
        for value, kind in zip(node.inputs, kinds, strict=True):
            if kind_of(value) > kind:
                raise TraceError(f"{node.op.name} takes {kind.name}, not {kind_of(value).name}")
            if not isinstance(value, Node):
                continue
            if value not in earlier or value.block > node.block:
                raise TraceError(f"{node.op.name} takes a value that is not made before it")
            if any(value.block in skip and node.block not in skip for skip in skips):
                raise TraceError(
                    "a value that is made inside `when` is used outside: "
                    "write it to env.memory there, or use np.where"
                )
        earlier.add(node)

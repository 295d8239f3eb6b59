"""What one program does to one env, as a list of typed operations on single numbers."""

import enum
import math
from contextvars import ContextVar
from typing import Any, NamedTuple

MAX_NODES = 200_000


class TraceError(TypeError):
    """What plain NumPy would do and a program cannot. The message says how to write it."""


class Kind(enum.IntEnum):
    """Every value is a double. Each kind of value is also of the next kind."""

    TRUTH = 0  # 1 or 0
    WHOLE = 1
    REAL = 2
    NOTHING = 3


# csrc/program/api.h says what each does.
class Op(enum.Enum):
    CONSTANT = enum.auto()
    LOAD = enum.auto()
    STORE = enum.auto()
    COPY = enum.auto()
    LOOKUP = enum.auto()
    NEGATE = enum.auto()
    ABSOLUTE = enum.auto()
    SQRT = enum.auto()
    TO_FLOAT32 = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    MINIMUM = enum.auto()
    MAXIMUM = enum.auto()
    LESS = enum.auto()
    LESS_EQUAL = enum.auto()
    EQUAL = enum.auto()
    NOT_EQUAL = enum.auto()
    SELECT = enum.auto()
    FMA = enum.auto()
    UFUNC = enum.auto()
    RANDOM = enum.auto()
    NORMAL = enum.auto()
    INTEGER = enum.auto()
    WAS_FLOAT32 = enum.auto()
    REQUIRE_FINITE = enum.auto()
    FINISH = enum.auto()
    CAST = enum.auto()
    JUMP = enum.auto()
    FORWARD = enum.auto()
    COLLIDE = enum.auto()
    SETTLE = enum.auto()


class Signature(NamedTuple):
    inputs: tuple[Kind, ...]
    result: Kind
    widens: bool = False  # to the widest of its inputs


_TRUTH, _WHOLE, _REAL, _NOTHING = Kind
DRAWS = (Op.RANDOM, Op.NORMAL, Op.INTEGER)
PHYSICS = (Op.FORWARD, Op.COLLIDE, Op.SETTLE)
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL)
SIGNATURES = {
    **dict.fromkeys((Op.CONSTANT, Op.LOAD, Op.RANDOM, Op.NORMAL), Signature((), _REAL)),
    **dict.fromkeys((Op.INTEGER, *PHYSICS), Signature((), _WHOLE)),
    **dict.fromkeys((Op.STORE, Op.REQUIRE_FINITE), Signature((_REAL,), _NOTHING)),
    **dict.fromkeys((Op.NEGATE, Op.ABSOLUTE, Op.TO_FLOAT32), Signature((_REAL,), _WHOLE, True)),
    **dict.fromkeys((Op.ADD, Op.SUBTRACT), Signature((_REAL, _REAL), _WHOLE, True)),
    **dict.fromkeys((Op.MULTIPLY, Op.MINIMUM, Op.MAXIMUM), Signature((_REAL, _REAL), _TRUTH, True)),
    **dict.fromkeys((Op.DIVIDE, Op.UFUNC), Signature((_REAL, _REAL), _REAL)),
    **dict.fromkeys(_COMPARISONS, Signature((_REAL, _REAL), _TRUTH)),
    Op.COPY: Signature((), _NOTHING),
    Op.LOOKUP: Signature((_WHOLE,), _REAL),
    Op.SQRT: Signature((_REAL,), _REAL),
    Op.SELECT: Signature((_TRUTH, _REAL, _REAL), _TRUTH, True),
    Op.FMA: Signature((_REAL,) * 3, _REAL),
    Op.WAS_FLOAT32: Signature((), _TRUTH),
    Op.FINISH: Signature((_REAL, _TRUTH), _NOTHING),
    Op.CAST: Signature((_REAL,) * 6, _REAL),
    Op.JUMP: Signature((_TRUTH,), _NOTHING),
}


class Node:
    """`detail` is the place of a LOAD or STORE, the block that a JUMP leads to, and so on."""

    __slots__ = ("block", "detail", "graph", "inputs", "kind", "op")

    def __init__(self, graph: "Graph", op: Op, inputs: list["Value"], detail: Any, kind: Kind):
        self.graph, self.op, self.inputs, self.detail, self.kind = graph, op, inputs, detail, kind
        self.block = graph.block

    @property
    def has_effect(self) -> bool:
        return self.kind is _NOTHING or self.op in DRAWS or self.op in PHYSICS


Value = Node | float  # a float is a constant


class Graph:
    """Its blocks run in turn. All the loads of a block come before its stores."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.block = 0
        self.rounds_as_numpy = True  # to the last bit, in its products of vectors
        self.refusal: TraceError | None = None  # which a hook may have caught

    def add(self, op: Op, *inputs: Value, detail: Any = None, kind: Kind | None = None) -> Node:
        """`kind` is for a UFUNC or LOOKUP whose values are known to be whole."""
        self.require_room(1)
        for value in inputs:
            if isinstance(value, Node) and value.graph is not self:
                raise _kept_too_long()
        if kind is None:
            _, kind, widens = SIGNATURES[op]
            kind = max(kind, *map(kind_of, inputs)) if widens else kind
        self.nodes.append(Node(self, op, list(inputs), detail, kind))
        return self.nodes[-1]

    def require_room(self, count: int) -> None:
        if len(self.nodes) + count > MAX_NODES:
            raise TraceError(
                f"a reset or a step may take at most {MAX_NODES:,} operations on single numbers: "
                "use smaller arrays and fewer turns of a loop"
            )


# The graph of the hook that this thread is tracing.
tracing: ContextVar[Graph] = ContextVar("tracing")


def current_graph() -> Graph:
    try:
        return tracing.get()
    except LookupError:
        raise _kept_too_long() from None


def kind_of(value: Value) -> Kind:
    if isinstance(value, Node):
        return value.kind
    if value in (0, 1) and math.copysign(1, value) > 0:
        return _TRUTH
    return _WHOLE if value.is_integer() or not math.isfinite(value) else _REAL


def _kept_too_long() -> TraceError:
    return TraceError(
        "this value was computed in another call of a hook: keep it in env.memory(name, shape)"
    )

"""Counts that follow the machine or each other: `3 * workers`, `doubling(cpus)`, `1, 2, cpus`."""

import ast
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from envscale.errors import UsageError, unknown_name

Names = Mapping[str, int | list[int]]

MAX_COUNT = 2**31 - 1
_MAX_LENGTH = 400
_MAX_TERMS = 10_000

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: Fraction,
}


def doubling(*bounds: int) -> list[int]:
    """1, 2, 4 ... up to a last value, which is always included; or from a first value."""
    first, last = (1, *bounds) if len(bounds) == 1 else bounds
    return [first << n for n in range(32) if first << n < last] + [last]


_SERIES: dict[str, Callable[..., Sequence[int]]] = {
    "choice": lambda *values: list(values),
    "doubling": doubling,
    "range": range,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = _SERIES | {
    "max": lambda *values: max(values),
    "min": lambda *values: min(values),
}


@dataclass(frozen=True)
class Counts:
    """One expression for the axis `key`. It gives one whole number or several."""

    key: str
    text: str
    names: frozenset[str]
    _tree: ast.expr

    @classmethod
    @functools.lru_cache(maxsize=4096)
    def parse(cls, key: str, text: str) -> "Counts":
        source = text.strip()
        if re.fullmatch(r"[0-9]{1,12}", source):
            return cls(key, text, frozenset(), ast.Constant(int(source)))
        if len(source) > _MAX_LENGTH:
            raise UsageError(f"{key}: an expression may have at most {_MAX_LENGTH} characters")
        try:
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, MemoryError):
            raise _not_a_count(key, text) from None
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        return cls(key, text, frozenset(names - _FUNCTIONS.keys()), tree)

    def values(self, known: Names) -> Sequence[int]:
        """A `range` stays one, so that a huge sweep can be measured before it is expanded."""
        try:
            value = self._evaluate(self._tree, known)
            if isinstance(value, range):
                return value
            return [self._whole(item) for item in (value if isinstance(value, list) else [value])]
        except UsageError:
            raise
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            raise _not_a_count(self.key, self.text) from None

    def _whole(self, value: float | Fraction) -> int:
        if value != math.floor(value):
            problem = f"{self.key}={self.text} gives {float(value):g}, not a whole number"
            raise UsageError(f"{problem}; `//` divides and rounds down")
        if abs(int(value)) > MAX_COUNT:
            raise UsageError(f"{self.key}={self.text} is past the limit of {MAX_COUNT:,}")
        return int(value)

    def _evaluate(self, node: ast.expr, known: Names) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return value
            case ast.Name(id=name):
                if name not in known:
                    raise UsageError(f"{self.key}={self.text}: {unknown_name('name', name, known)}")
                return known[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._for_each(operator.neg, [operand], known)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._for_each(_OPERATORS[type(op)], [left, right], known)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in _FUNCTIONS:
                    problem = unknown_name("function", name, _FUNCTIONS)
                    raise UsageError(f"{self.key}={self.text}: {problem}")
                if name in _SERIES:
                    return _SERIES[name](
                        *(self._whole(self._evaluate(a, known)) for a in arguments)
                    )
                return self._for_each(_FUNCTIONS[name], arguments, known)
        raise _not_a_count(self.key, self.text)

    def _for_each(self, apply: Callable[..., Any], nodes: list[ast.expr], known: Names) -> Any:
        """Arithmetic on a series works on each of its values: `2 * doubling(cpus)`."""
        values = [self._evaluate(node, known) for node in nodes]
        if not any(isinstance(value, list | range) for value in values):
            return apply(*values)
        series = [value if isinstance(value, list | range) else [value] for value in values]
        if math.prod(map(len, series)) > _MAX_TERMS:
            raise UsageError(f"{self.key}={self.text} is past the limit of {_MAX_TERMS:,} values")
        return [apply(*arguments) for arguments in itertools.product(*series)]


def _not_a_count(key: str, text: str) -> UsageError:
    examples = "such as 4, 3*workers or doubling(cpus)"
    return UsageError(f"{key}={text[:80]!r} is not a whole number or an expression {examples}")

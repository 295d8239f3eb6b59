"""Counts that follow the machine or each other: `3 * workers`, `doubling(cpus)`, `1, 2, cpus`."""

import ast
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from envscale.conf.schema import COUNTS
from envscale.errors import UsageError, unknown_name
from envscale.launcher.plan import MAX_CELLS, check_size

Names = Mapping[str, int | list[int]]

MAX_COUNT = 2**31 - 1
_MAX_LENGTH = 10_000


def doubling(*bounds: int) -> list[int]:
    """1, 2, 4 ... up to a last value, which is always included; or from a first value."""
    first, last = (1, *bounds) if len(bounds) == 1 else bounds
    return [first << n for n in range(32) if first << n < last] + [last]


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: Fraction,
    ast.USub: operator.neg,
}
_SERIES: dict[str, Callable[..., Iterable[int]]] = {"doubling": doubling, "range": range}
_FUNCTIONS = ("choice", "max", "min", *_SERIES)


class Count:
    """The expression for one of COUNTS. `null` leaves the count to the method."""

    def __init__(self, key: str, text: str) -> None:
        self._key, self._place = key, f"{key}={text[:80]}"
        if re.search(r"\d,0\d\d", text):
            raise UsageError(f"{self._place}: a comma separates values; leave it out of a number")
        if len(text) > _MAX_LENGTH:
            raise UsageError(f"{key}: an expression may have at most {_MAX_LENGTH:,} characters")
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise self._not_a_count() from None
        self.names = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def values(self, known: Names) -> list[int | None]:
        try:
            values = self._evaluate(self._tree, known)
            optional = self._key in ("num_envs", "batch_size")
            counts = [None if each is None and optional else self._whole(each) for each in values]
        except UsageError:
            raise
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            raise self._not_a_count() from None
        for count in counts:
            if count is not None and not 1 <= count <= MAX_COUNT:
                raise UsageError(f"{self._key} must be at least 1 and under 2**31, not {count}")
        if not counts:
            raise UsageError(f"{self._place} has no values")
        return counts

    def _evaluate(self, node: ast.expr, known: Names) -> list[Any]:
        values = list(itertools.islice(self._each(node, known), MAX_CELLS + 1))
        check_size(len(values))
        return values

    def _each(self, node: ast.expr, known: Names) -> Iterable[Any]:
        def combinations(*nodes: ast.expr) -> Iterator[tuple[Any, ...]]:
            """Arithmetic on a series works on each of its values: `2 * doubling(cpus)`."""
            return itertools.product(*(self._evaluate(each, known) for each in nodes))

        match node:
            case ast.Constant(value=value) if type(value) in (int, float):
                return [value]
            case ast.Name(id="null"):
                return [None]
            case ast.Name(id=name) if name in known:
                return found if isinstance(found := known[name], list) else [found]
            case ast.Name(id=name) if name in COUNTS:
                raise UsageError(f"{self._place} is linked to {name}, so give {name}= as well")
            case ast.Name(id=name):
                raise UsageError(f"{self._place}: {unknown_name('name', name, known)}")
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return itertools.starmap(_OPERATORS[type(op)], combinations(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return itertools.starmap(_OPERATORS[type(op)], combinations(left, right))
            case ast.Tuple(items) | ast.List(items) | ast.Call(ast.Name("choice"), items, []):
                return (value for item in items for value in self._evaluate(item, known))
            case ast.Call(ast.Name("max" | "min" as name), arguments, []):
                return map(max if name == "max" else min, combinations(*arguments))
            case ast.Call(ast.Name(name), arguments, []) if name in _SERIES:
                [bounds] = combinations(*arguments)
                return _SERIES[name](*map(self._whole, bounds))
            case ast.Call(ast.Name(name), _, []):
                raise UsageError(f"{self._place}: {unknown_name('function', name, _FUNCTIONS)}")
        raise self._not_a_count()

    def _whole(self, value: float | Fraction) -> int:
        if value != int(value):
            problem = f"{self._place} gives {float(value):g}, not a whole number"
            raise UsageError(f"{problem}; `//` divides and rounds down")
        return int(value)

    def _not_a_count(self) -> UsageError:
        examples = "such as 4, 3*workers or doubling(cpus)"
        return UsageError(f"{self._place} is not a whole number or an expression {examples}")


parse_count = functools.lru_cache(maxsize=4096)(Count)


def count_points(axes: dict[str, Count], known: Names, swept: set[str]) -> Iterator[dict[str, int]]:
    """Each combination of the counts. Those that take several values are added to `swept`."""
    if not axes:
        yield {}
        return
    key = next((key for key in axes if axes[key].names.isdisjoint(axes)), None)
    if key is None:
        raise UsageError(f"{' and '.join(axes)} cannot be worked out: the links go in a circle")
    values = axes[key].values(known)
    if len(values) > 1:
        swept.add(key)
    others = {other: count for other, count in axes.items() if other != key}
    for value in values:
        own = {} if value is None else {key: value}
        for rest in count_points(others, {**known, **own}, swept):
            yield own | rest

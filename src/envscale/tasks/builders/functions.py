"""What can be told of the function that a user gives to a `Transform*` wrapper."""

import dis
import functools
import io
import pickle
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import gymnasium
import numpy as np

from envscale.pool.pickler import Pickler
from envscale.tasks.builders.leftovers import RetiredEnv
from envscale.tasks.unmodified import is_users_function

Function = Callable[[Any], Any]
_Value = TypeVar("_Value")

# These round each value alike, whatever array it is in.
_ELEMENTWISE = ("abs", "clip", "maximum", "minimum", "sign")
_ARITHMETIC = ("+", "-", "*", "/")
_PLAIN_INSTRUCTIONS = (
    *("RESUME", "COPY_FREE_VARS", "LOAD_FAST", "LOAD_FAST_LOAD_FAST", "PUSH_NULL", "PRECALL"),
    *("KW_NAMES", "CALL", "CALL_KW", "UNARY_NEGATIVE", "RETURN_VALUE"),
    *("LOAD_FAST_BORROW", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "LOAD_SMALL_INT"),  # Python 3.14
)


def duplicate(value: _Value) -> _Value:
    """A deep copy in which a function has its own enclosed variables and globals.

    Classes and modules are shared, and a Python env becomes a retired one. It raises whatever
    pickling does.
    """
    pickler = _Pickler()
    copied: _Value = _Unpickler(io.BytesIO(pickler.dumps(value)), pickler.shared).load()
    return copied


class _Pickler(Pickler):
    def __init__(self) -> None:
        super().__init__()
        self.shared: list[object] = []

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, type | ModuleType | gymnasium.Env):
            return None
        is_env = isinstance(value, gymnasium.Env)
        self.shared.append(RetiredEnv(value) if is_env else value)  # type: ignore[arg-type]
        return len(self.shared) - 1

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, FunctionType) and is_users_function(value):
            self.include_code_of(value.__module__)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, index: int) -> object:
        return self._shared[index]


def is_elementwise(functions: Sequence[Function]) -> bool:
    """Whether they are all one pure function of each value alone, so that one call does a batch.

    Each may enclose numbers of its own, which must then agree: see `enclose_the_same`.
    """
    first: Any = functions[0]
    if not isinstance(first, FunctionType):
        is_numpys = any(first is getattr(np, name) for name in _ELEMENTWISE)
        return is_numpys and all(function is first for function in functions)
    code, instructions = first.__code__, list(dis.get_instructions(first))
    if (code.co_argcount, code.co_kwonlyargcount) != (1, 0):
        return False
    return any(each.opname.startswith("LOAD_FAST") for each in instructions) and all(
        isinstance(function, FunctionType)
        and function.__code__ is code
        and function.__globals__ is first.__globals__
        and all(map(functools.partial(_is_elementwise_step, _variables(function)), instructions))
        for function in functions
    )


def enclose_the_same(closures: list[Any]) -> bool:
    """Asked at every step, since a program may assign to an enclosed variable."""
    try:
        return closures.count(closures[0]) == len(closures)  # cells compare by their contents
    except ValueError:  # an array has no one truth
        return False


def _is_elementwise_step(variables: dict[str, Any], instruction: dis.Instruction) -> bool:
    name, value = instruction.opname, instruction.argval
    if name in ("LOAD_GLOBAL", "LOAD_DEREF"):
        return variables.get(value) is np or type(variables.get(value)) in (int, float)
    if name in ("LOAD_ATTR", "LOAD_METHOD"):
        return value in _ELEMENTWISE
    if name == "LOAD_CONST":
        are_keywords = type(value) is tuple and all(type(each) is str for each in value)
        return are_keywords or value is None or type(value) in (int, float)
    if name == "BINARY_OP":
        return instruction.argrepr in _ARITHMETIC
    return name in _PLAIN_INSTRUCTIONS


def _variables(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that its code names."""
    names = function.__code__.co_names
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return values

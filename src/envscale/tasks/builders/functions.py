"""What can be told of the function that a user gives to a `Transform*` wrapper."""

import dis
import functools
import gc
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from envscale.errors import UnsupportedError
from envscale.tasks.unmodified import is_installed

Function = Callable[[Any], Any]

_MAX_OBJECTS = 1_000_000
_NEVER_CHANGE = ("observation_space", "action_space", "spec", "metadata")
# These round each value alike, whatever array it is in.
_ELEMENTWISE = ("abs", "clip", "maximum", "minimum", "sign")
_ARITHMETIC = ("+", "-", "*", "/")
_PLAIN_INSTRUCTIONS = (
    *("RESUME", "COPY_FREE_VARS", "LOAD_FAST", "LOAD_FAST_LOAD_FAST", "PUSH_NULL", "PRECALL"),
    *("KW_NAMES", "CALL", "CALL_KW", "UNARY_NEGATIVE", "RETURN_VALUE"),
    *("LOAD_FAST_BORROW", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "LOAD_SMALL_INT"),  # Python 3.14
)


class EnvFinder:
    """A function that reads the Python env would see one that never steps."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # builders share most of what their functions reach

    def refuse_reader(self, wrapper: str, function: object) -> None:
        waiting: list[object] = [function]
        while waiting:
            value = waiting.pop()
            if id(value) in self._seen or isinstance(value, ModuleType | str | float | int):
                continue
            if _is_part_of_an_env(value):
                raise UnsupportedError(
                    f"{wrapper}'s function can read a Python env, which is not stepped here: "
                    "let it use only its argument"
                )
            self._seen[id(value)] = value
            if len(self._seen) > _MAX_OBJECTS:
                raise UnsupportedError(
                    f"{wrapper}'s function reaches over {_MAX_OBJECTS:,} objects, too many to "
                    "tell that it reads no Python env"
                )
            if isinstance(value, FunctionType):
                waiting += (value.__defaults__, value.__kwdefaults__, *_variables_read(value))
            elif isinstance(value, type):
                waiting += () if is_installed(value) else (*vars(value).values(), *value.__bases__)
            else:
                waiting += gc.get_referents(value)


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
    names = _names_read(function.__code__)
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return values


def _variables_read(function: FunctionType) -> Iterator[object]:
    attributes = _names_read(function.__code__)
    for name, value in _variables(function).items():
        read = attributes.get(name, {None})
        if isinstance(value, ModuleType):
            yield from (inspect.getattr_static(value, each, None) for each in read if each)
        elif not (isinstance(value, gymnasium.Env) and read.issubset(_NEVER_CHANGE)):
            yield value


@functools.lru_cache(256)
def _names_read(code: CodeType) -> dict[str, set[str | None]]:
    """Each outer variable, with the attributes that are read of it; None for any other use."""
    names: dict[str, set[str | None]] = {}
    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            names.setdefault(instruction.argval, set()).add(
                following.argval if is_attribute else None
            )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for name, attributes in _names_read(constant).items():
                names.setdefault(name, set()).update(attributes)
    return names


def _is_part_of_an_env(value: object) -> bool:
    while isinstance(value, np.ndarray) and value.base is not None:
        value = value.base
        if type(value).__name__ == "PyCapsule":  # as under the arrays of an MjData
            return True
    return isinstance(value, gymnasium.Env) or type(value).__name__.lstrip("_").startswith("MjData")

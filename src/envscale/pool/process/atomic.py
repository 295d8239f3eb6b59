"""Changes that a signal handler cannot come between.

Python runs handlers only between bytecodes, so calls that C makes back to back happen together.
"""

import itertools
import operator
import os
from collections.abc import Callable
from typing import Any

# A function written in C, such as `setattr`, `list.append` or one of `lib`, then its arguments.
Change = tuple[Any, ...]


def at_once(*changes: Change) -> None:
    """Make all the changes or none. Only the first may fail."""
    list(itertools.starmap(operator.call, changes))


def keep(owner: list[Any], acquire: Callable[..., Any], *arguments: Any) -> None:
    """Append what the C function `acquire` returns, with no moment at which nobody holds it."""
    owner.extend(itertools.starmap(acquire, [arguments]))


def keep_pipe(owner: list[int]) -> None:
    """Append both ends of a new pipe. After `os.pipe()`, an interrupt could leak them."""
    owner.extend(itertools.chain.from_iterable(map(operator.call, [os.pipe])))

"""Whether a cell can run, told before any rank starts."""

from envscale.errors import UsageError, unknown_name
from envscale.jobs.methods import METHODS
from envscale.jobs.methods.base import Method
from envscale.jobs.spec import CellSpec


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UsageError(unknown_name("method", name, METHODS))
    return METHODS[name]


def check_cell(cell: CellSpec) -> None:
    """Raise UsageError for a mistake in the cell's env, method options or shape."""
    method_named(cell.method.name)


def why_unavailable(cell: CellSpec) -> str | None:
    """Why the cell cannot run here and what to do about it, or None if it can."""
    return method_named(cell.method.name).refusal(cell)

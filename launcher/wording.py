"""Cells and times as the commands print them."""

import json
import sys
from typing import Any

from envscale.study.spec import CellSpec


def say(text: str) -> None:
    """Progress and notices go to standard error; standard output is for data."""
    print(text, file=sys.stderr, flush=True)


def rough_time(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def describe(cell: CellSpec) -> str:
    """A cell in the words of its overrides."""
    settings = {"workers": cell.workers, "num_envs": cell.num_envs}
    if cell.command:
        del settings["num_envs"]
    if cell.batch_size != cell.num_envs:
        settings["batch_size"] = cell.batch_size
    named = ("env", "env.id", "method", "batch_size")
    settings |= {key: value for key, value in cell.axes.items() if key not in named}
    words = (f"{key}={_as_typed(value)}" for key, value in settings.items())
    later = [f"(after {cell.first_repeat} repeats)"] if cell.first_repeat else []
    method = cell.axes.get("method", "" if cell.method.name == "command" else cell.method.name)
    return " ".join(filter(None, [cell.env.label, method, *words, *later]))


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def identity(cell: CellSpec) -> dict[str, Any]:
    """The keys that name a cell in JSON output."""
    counts = {key: getattr(cell, key) for key in ("workers", "num_envs", "batch_size", "nodes")}
    return {"id": cell.id, "env": cell.env.label, "method": cell.method.name, **counts}

"""From paths to a report: the cells chosen, their series, and the tables made of them."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envscale.analysis import formats
from envscale.analysis.cell import Cell
from envscale.analysis.fits import AMDAHL_POINTS
from envscale.analysis.quality import warnings_about
from envscale.analysis.selection import check_axis, check_poolable, select
from envscale.analysis.series import Series, arrange
from envscale.analysis.sources import Results, read_results
from envscale.analysis.table import Table, printable
from envscale.analysis.tables.best import best
from envscale.analysis.tables.cells import cells_table
from envscale.analysis.tables.cost import cost
from envscale.analysis.tables.fit import fit
from envscale.analysis.tables.measures import measures
from envscale.analysis.tables.overview import overview
from envscale.analysis.tables.ratios import ratios
from envscale.analysis.tables.scaling import nodes, scaling
from envscale.analysis.tables.single import single
from envscale.analysis.tables.usage import usage
from envscale.errors import UsageError

TABLES: dict[str, Callable[["Report"], Table]] = {
    "overview": lambda report: overview(report.series),
    "scaling": lambda report: scaling(report.series),
    "nodes": lambda report: nodes(report.series),
    "cost": lambda report: cost(report.series, report.steps),
    "single": lambda report: single(report.series),
    "ratios": lambda report: ratios(report.series, report.baseline),
    "best": lambda report: best(report.series, report.defaults),
    "fit": lambda report: fit(report.series),
    "measures": lambda report: measures(report.series),
    "usage": lambda report: usage(report.series),
    "cells": lambda report: cells_table(report.cells),
}
_USUAL = ("overview", "scaling", "nodes", "measures")
_USUAL_FOR_COMMANDS = ("scaling", "nodes", "fit", "usage", "measures")
_PROBLEMS_SHOWN = 100
COLUMNS, _NARROWEST = 80, 40


@dataclass
class Report:
    cells: list[Cell]
    by: Sequence[str] = ()
    baseline: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that go without saying
    pool: Sequence[str] = ()
    steps: float | None = None  # that the cost is for

    def __post_init__(self) -> None:
        for key in self.by:
            check_axis(self.cells, key)
        for key in self.pool:
            check_poolable(self.cells, key)

    @functools.cached_property
    def series(self) -> list[Series]:
        return arrange(self.cells, self.by, self.pool)

    @functools.cached_property
    def warnings(self) -> list[str]:
        return warnings_about(self.series)

    def table(self, name: str) -> Table:
        return TABLES[name](self)

    def _usual(self) -> Sequence[str]:
        if not all(cell.is_command for cell in self.cells):
            return _USUAL
        can_fit = any(len(each.curve) >= AMDAHL_POINTS for each in self.series)
        return [name for name in _USUAL_FOR_COMMANDS if name != "fit" or can_fit]

    def tables(self, names: Sequence[str] = ()) -> list[Table]:
        """The named tables, or the usual ones that have something to show."""
        tables = [self.table(name) for name in dict.fromkeys(names or self._usual())]
        for table in tables:
            if names and not table.sections:
                tell(f"the table {table.name} is empty: {table.when_empty}")
        return tables if names else [table for table in tables if table.sections]


def read_aloud(paths: Iterable[str | os.PathLike[str]]) -> Results:
    """Read, and name on standard error whatever could not be read."""
    results = read_results(paths)
    for lines in (results.problems, results.notices):
        for line in lines[:_PROBLEMS_SHOWN]:
            tell(line)
        if len(lines) > _PROBLEMS_SHOWN:
            tell(f"and {len(lines) - _PROBLEMS_SHOWN:,} more like these")
    return results


def chosen(results: Results, conditions: Iterable[str]) -> list[Cell]:
    if not results.cells:
        raise UsageError("no results to read")
    return select(results.cells, conditions)


def tell(line: str) -> None:
    print(f"envscale: {printable(line)}", file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    sys.stdout.flush()
    for warning in warnings:
        tell(f"warning: {warning}")


def use_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def terminal_width() -> int:
    return max(_NARROWEST, shutil.get_terminal_size((COLUMNS, 0)).columns)


def show(text: str) -> None:
    """To standard output, even if its encoding lacks some of the characters."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, errors="replace").decode(encoding))


def print_study(folder: str | os.PathLike[str]) -> None:
    """What `run` prints at its end."""
    report = Report(read_aloud([folder]).cells)
    show(formats.terminal(report.tables(), terminal_width(), use_colour()))
    warn(report.warnings)

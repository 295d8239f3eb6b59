"""From paths to a report: the cells chosen, their series, and the tables made of them."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envscale.analysis import formats
from envscale.analysis.cell import Cell
from envscale.analysis.quality import warnings_about
from envscale.analysis.selection import check_axis, select
from envscale.analysis.series import Series, arrange
from envscale.analysis.sources import Results, read_results
from envscale.analysis.table import Table, printable
from envscale.analysis.tables.best import best
from envscale.analysis.tables.cells import cells_table
from envscale.analysis.tables.fit import fit
from envscale.analysis.tables.overview import overview
from envscale.analysis.tables.ratios import ratios
from envscale.analysis.tables.scaling import measures, scaling, single
from envscale.errors import UsageError

TABLES: dict[str, Callable[["Report"], Table]] = {
    "overview": lambda report: overview(report.series),
    "scaling": lambda report: scaling(report.series),
    "single": lambda report: single(report.series),
    "ratios": lambda report: ratios(report.series, report.baseline),
    "best": lambda report: best(report.series, report.defaults),
    "fit": lambda report: fit(report.series),
    "measures": lambda report: measures(report.series),
    "cells": lambda report: cells_table(report.cells),
}
_USUAL = ("overview", "scaling", "measures")
_PROBLEMS_SHOWN = 100


@dataclass
class Report:
    cells: list[Cell]
    by: Sequence[str] = ()
    baseline: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that go without saying

    def __post_init__(self) -> None:
        for key in self.by:
            check_axis(self.cells, key)

    @functools.cached_property
    def series(self) -> list[Series]:
        return arrange(self.cells, self.by)

    @functools.cached_property
    def warnings(self) -> list[str]:
        return warnings_about(self.cells)

    def table(self, name: str) -> Table:
        return TABLES[name](self)

    def tables(self, names: Sequence[str] = ()) -> list[Table]:
        """The named tables, or the usual ones that have something to show."""
        tables = [self.table(name) for name in dict.fromkeys(names or _USUAL)]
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


def show(text: str) -> None:
    """To standard output, even if its encoding lacks some of the characters."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, errors="replace").decode(encoding))


def print_study(folder: str | os.PathLike[str]) -> None:
    """What `run` prints at its end."""
    report = Report(read_aloud([folder]).cells)
    show(formats.terminal(report.tables(), use_colour()))
    warn(report.warnings)

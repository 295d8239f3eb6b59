"""A frame with what the user asked of it, and the tables that can be made of that."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from envscale.analysis.frame import check_axis, check_poolable
from envscale.analysis.stats.bands import Band, bands_of
from envscale.analysis.stats.fits import AMDAHL_POINTS
from envscale.analysis.stats.quality import warnings_about
from envscale.analysis.stats.ratios import default_baseline
from envscale.analysis.stats.scores import Question, Scores
from envscale.analysis.stats.series import arrange, panels
from envscale.analysis.tables import best, cells, cost, measures, overview, scaling, scores
from envscale.analysis.tables.slow_nodes import NODE, slow_nodes
from envscale.analysis.tables.table import Section, Table


class Report:
    """`steps` are those that the cost is for, and `defaults` settings that go without saying."""

    def __init__(
        self,
        frame: pd.DataFrame,
        by: Sequence[str] = (),
        pool: Sequence[str] = (),
        baseline: str | None = None,
        steps: float | None = None,
        defaults: Mapping[str, Any] | None = None,
        asked: Question | None = None,
    ) -> None:
        for key in by:
            check_axis(frame, key)
        for key in pool:
            check_poolable(frame, key)
        self.frame, self.steps, self.defaults = frame, steps, defaults or {}
        self.scores = Scores(frame, asked or Question(), by, pool)
        self.scores.check()
        self.series = arrange(frame, by, pool)
        self.panels = panels(self.series)
        self.baseline = baseline or default_baseline(self.series)
        self.warnings = warnings_about(self.panels)

    @functools.cached_property
    def bands(self) -> dict[str, list[Band]]:
        return bands_of(self.scores)

    def tables(self, names: Sequence[str] = ()) -> dict[str, Table]:
        """The named tables, or the usual ones that have something to show."""
        tables = {name: list(TABLES[name](self)) for name in names or self._usual()}
        return {name: table for name, table in tables.items() if names or table}

    def _usual(self) -> list[str]:
        if all(NODE in settings for settings in self.frame["settings"]):
            return ["slow"]  # the others have a section for each node
        if not self.frame["is_command"].all():
            return ["overview", "scaling", "nodes", "measures"]
        can_fit = any(len(each.curve) >= AMDAHL_POINTS for each in self.series)
        return ["scaling", "nodes", *(["fit"] if can_fit else []), "usage", "measures"]


def _best(report: Report) -> Iterable[Section]:
    if report.scores.asked.metric:
        return scores.ranking(report.scores)
    return best.best(report.panels, report.defaults)


TABLES: dict[str, Callable[[Report], Iterable[Section]]] = {
    "overview": lambda report: overview.overview(report.panels),
    "ratios": lambda report: overview.ratios(report.series, report.baseline),
    "scaling": lambda report: scaling.scaling(report.panels),
    "nodes": lambda report: scaling.nodes(report.series),
    "slow": lambda report: slow_nodes(report.series),
    "fit": lambda report: scaling.fit(report.series),
    "single": lambda report: overview.single(report.series),
    "measures": lambda report: measures.measures(report.panels, report.scores.asked),
    "curves": lambda report: scores.curves(report.scores, report.bands),
    "usage": lambda report: measures.usage(report.panels),
    "cost": lambda report: cost.cost(report.series, report.steps),
    "best": _best,
    "cells": lambda report: cells.cells(report.frame),
}
WHY_EMPTY = {
    "ratios": "there is no method but the baseline",
    "nodes": "it needs two node counts; run with nodes=1,2,4",
    "slow": "it needs several nodes; submit with slurm.nodelist=each",
    "fit": "the for-loop has no workers to fit a law to",
    "single": "no cell has one env; run with workers=1 num_envs=1",
    "measures": "no cell has measures or metrics of its own",
    "curves": "no program has written lines to $ENVSCALE_METRICS",
    "usage": "these cells say nothing of CPU time or memory",
}

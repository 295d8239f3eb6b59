"""A setting's learning curve: its runs on one grid, and their figure at each point of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from envscale.analysis.frame import Row
from envscale.analysis.reading.curves import curves_of
from envscale.analysis.stats.points import LARGEST
from envscale.analysis.stats.scores import Question, Scores, Setting, may_be_copies
from envscale.jobs.program.metrics import counters_among, starts_over
from envscale.study.curve import Curve
from envscale.study.estimates import Estimate
from envscale.study.notation import number
from envscale.system.groups import grouped

GRID_POINTS = 200
_RESAMPLES = 2000  # at each point
_STATES = {"ok": "", "failed": "failed", "missing": "is unfinished"}
Floats = NDArray[np.float64]


class _Run(NamedTuple):
    name: str
    seed: str
    state: str  # empty if it ended well
    x: Floats  # in order
    y: Floats  # NaN where it is no finite number
    starts_over: bool  # its x did, before it was sorted


class Band(NamedTuple):
    label: str
    along: str  # the name of x
    starts_over: bool  # in some run
    x: list[float]
    estimates: list[Estimate | None]
    counts: list[int]  # of the seeds that have a number at each point
    planned: int
    losses: list[float]  # where a run failed, or first wrote NaN or infinity
    remarks: list[str]  # such as "seed=3 failed at 1.20M"


def bands_of(scores: Scores) -> dict[str, list[Band]]:
    """By env. Only one setting's lines are in memory at a time."""
    if not (metric := scores.y):
        return {}
    choices = [scores.asked.x] if scores.asked.x else [*counters_among(scores.metrics), None]
    for x_name in choices:  # None is the number of the line.
        found = {
            env: [_band(setting, metric, x_name, scores.asked) for setting in settings]
            for env, settings in scores.panels.items()
        }
        if not any(band.starts_over for bands in found.values() for band in bands):
            break
    return found if any(band.x for bands in found.values() for band in bands) else {}


def _band(setting: Setting, metric: str, x_name: str | None, asked: Question) -> Band:
    runs = [run for cell in setting.point.cells for run in _runs(cell, metric, x_name)]
    grid = _grid([run.x for run in runs if len(run.x)])
    values = pd.DataFrame([_on_grid(run, grid) for run in runs])
    if len(set(seeds := [run.seed for run in runs])) > 1:  # Runs of one seed count once.
        values = values.groupby(np.array(seeds)).median()
    elif may_be_copies(setting.point) and len(values.drop_duplicates()) == 1:
        values = values[:1]
    columns = [column[~np.isnan(column)].tolist() for column in values.to_numpy(float).T]
    found = [asked.estimate(column, _RESAMPLES) if column else None for column in columns]
    said = ((run.name, " and ".join(_troubles(run, grid, metric, x_name))) for run in runs)
    return Band(
        setting.label,
        along=x_name or "line",
        starts_over=any(run.starts_over for run in runs),
        x=grid.tolist(),
        estimates=found,
        counts=list(map(len, columns)),
        planned=len(values),
        losses=[x for run in runs for x in _loss(run).tolist()],
        remarks=[f"{name} {troubles}" for name, troubles in said if troubles],
    )


def _troubles(run: _Run, grid: Floats, metric: str, x_name: str | None) -> Iterator[str]:
    if run.state:
        yield f"{run.state} at {number(run.x[-1])}" if len(run.x) else run.state
    elif len(run.x) and len(grid) > 1 and run.x[-1] <= _edges(grid)[-1]:
        yield f"ends at {number(run.x[-1])}"
    if not len(run.x):
        yield f"has no {metric}" + (f" by {x_name}" if x_name else "")
    if len(bad := run.x[~np.isfinite(run.y)]):
        yield f"has NaN or infinity, first at {number(bad[0])}"
    if run.starts_over:
        yield f"goes back in {x_name}, so that earlier and later lines are averaged"


def _loss(run: _Run) -> Floats:
    bad = run.x[~np.isfinite(run.y)]
    return bad[:1] if len(bad) or run.state != "failed" else run.x[-1:]


def _runs(cell: Row, metric: str, x_name: str | None) -> Iterator[_Run]:
    curves = curves_of(cell, (metric, x_name or metric))
    ranks = grouped(curves, lambda key: key[0])
    repeats = sorted({*ranks, *(cell.runs or range(len(cell.rate) * cell.ok))}) or [0]
    for repeat in repeats:
        name = f"{cell.pooled_over} repeat {cell.first_repeat + repeat}".strip()
        name = cell.pooled_over if cell.pooled_over and len(repeats) == 1 else name
        # A cell's repeats run in order, so those before its last have ended well.
        state = _STATES.get(cell.status, f"is {cell.status}") if repeat == repeats[-1] else ""
        points = _points([curves[key] for key in ranks.get(repeat, ())], metric, x_name)
        yield _Run(name, cell.pooled_over, state, *points)


def _points(ranks: Sequence[Curve], metric: str, x_name: str | None) -> tuple[Floats, Floats, bool]:
    """A line without x has that of the latest line with one."""
    xs, ys = list[Floats]([np.empty(0)]), [np.empty(0)]
    for curve in ranks:
        if metric in curve and (x_name or metric) in curve:
            lines, values = curve[metric]
            xs.append(curve[x_name].at(lines) if x_name else lines.astype(float) + 1)
            ys.append(np.where(np.abs(values) < LARGEST, values, np.nan))
    x, y = np.concatenate(xs), np.concatenate(ys)
    order = np.argsort(x, kind="stable")
    order = order[np.isfinite(x[order])]
    return x[order], y[order], any(map(starts_over, xs))


def _grid(xs: Sequence[Floats]) -> Floats:
    """The runs' own points if they share a few; else evenly spaced ones."""
    if not xs:
        return np.empty(0)
    most = max(1 + int(np.count_nonzero(np.diff(x))) for x in xs)
    if most <= GRID_POINTS and len(shared := np.unique(np.concatenate(xs))) == most:
        return shared
    # Runs that log as episodes end are equally long if they differ by less than one of those.
    firsts, lasts, gaps = np.array([(x[0], x[-1], np.diff(x).max(initial=0)) for x in xs]).T
    start = firsts.max(where=firsts - firsts.min() < gaps, initial=firsts.min())
    end = lasts.min(where=lasts.max() - lasts < gaps, initial=lasts.max())
    return np.unique(np.linspace(start, end, min(most, GRID_POINTS)))


def _edges(grid: Floats) -> Floats:
    return (grid[:-1] + grid[1:]) / 2


def _on_grid(run: _Run, grid: Floats) -> Floats:
    """Lines are averaged around each point, and interpolated between; never past a run's ends."""
    values = np.full(len(grid), np.nan)
    if len(run.x):
        nearest = np.searchsorted(_edges(grid), run.x)
        starts = np.flatnonzero(np.diff(nearest, prepend=-1))
        counts = np.diff(starts, append=len(nearest))
        first = run.x[starts]  # Counted from it, the mean of equal x is exact.
        x = first + np.add.reduceat(run.x - np.repeat(first, counts), starts) / counts
        y = np.add.reduceat(run.y, starts) / counts
        covered = slice(nearest[0], nearest[-1] + 1)
        values[covered] = np.interp(grid[covered], x, y)
    return values

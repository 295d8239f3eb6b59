"""Ratios to a baseline: a row for each env, a mark for each engine."""

import functools
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from envscale.analysis.cell import marks_of
from envscale.analysis.contests import Contest, Field, engine_label, marks_of_mean, mean_of
from envscale.analysis.plots.style import (
    FAINT,
    Legend,
    Palette,
    Plot,
    error_bars,
    ink,
    label_rows,
    log_limits,
    log_ticks,
    wrapped,
)
from envscale.analysis.series import family, leader
from envscale.study.estimates import Estimate
from envscale.study.notation import times

_MOST_MARKS = 400
_LABEL = 40  # characters
Label = tuple[float, str, dict[str, Any]]


def ratios(machines: list[Field], alike: list[Field]) -> Plot:
    """One panel for these machines, on the axis of all that are `alike`."""
    engines = sum(len(field.contests) for field in machines)
    rows = len({env for field in machines for env in field.baselines}) + 1
    height = 0.8 + rows * (0.165 * engines + 0.05 * (engines > 1))
    some_pause = any(field.series[0].best.pause for field in alike)
    subject = machines[0].series[0].group or "no pause" * some_pause
    hardware = "" if machines[1:] else machines[0].series[0].hardware
    draw = functools.partial(_draw, machines, alike)
    longest = min(_LABEL, max(len(env) for field in machines for env in field.baselines))
    return Plot(subject, hardware, height, draw, rows * engines > _MOST_MARKS, longest)


def _draw(machines: list[Field], alike: list[Field], axes: Axes, palette: Palette) -> Legend:
    envs = list(dict.fromkeys(env for field in machines for env in field.baselines))
    envs.sort(key=lambda env: -max((each.value for each in _ratios(alike, env)), default=0))
    entrants = [(field, *item) for field in machines for item in field.contests.items()]
    legend: Legend = {}
    labels: list[Label] = []
    for index, (field, engine, contests) in enumerate(entrants):
        where = f" on {field.series[0].hardware}" if machines[1:] else ""
        method = family(next(iter(contests.values())).entrant.name)
        look = palette(engine + where, method)._asdict()
        look["ls"] = ""
        legend[engine_label(engine, contests) + where] = Line2D([], [], **look)
        shift = 0.9 * ((index + 0.5) / len(entrants) - 0.5)
        labels += _draw_engine(axes, contests, envs, shift, look)
    titles = [wrapped(env + _baseline_marks(machines, env), _LABEL, lines=1) for env in envs]
    titles += ["geometric mean"] * (len(envs) > 1)
    for row in range(0, len(titles), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=FAINT, alpha=0.07, lw=0, zorder=0)
    axes.axvline(1, color=ink(), lw=0.9)
    limits = log_limits([1.0, *(end for ratio in _ratios(alike) for end in ratio if end)])
    axes.set(xscale="log", xlim=limits, xlabel=wrapped(f"speed over {machines[0].rival}", 60, 1))
    log_ticks(axes.xaxis, limits, lambda value: f"{value:,g}x")
    axes.set_yticks(range(len(titles)), titles)
    label_rows(axes, len(titles), labels)
    axes.grid(True, axis="x")
    return legend


def _draw_engine(
    axes: Axes, contests: dict[str, Contest], envs: list[str], shift: float, look: dict[str, Any]
) -> list[Label]:
    labels: list[Label] = []
    marks: dict[float, Estimate] = {}
    for row, contest in enumerate(map(contests.get, envs)):
        if contest and contest.ratio:
            marks[row + shift] = contest.ratio
            labels.append((row + shift, times(contest.ratio.value) + marks_of(contest.sides), {}))
        elif contest:
            why = "no baseline" if contest.entrant.best.ok else contest.entrant.best.status
            labels.append((row + shift, why, {"color": FAINT, "style": "italic"}))
    if len(marks) > 1 and (mean := mean_of(contests)):
        text = times(mean.value) + marks_of_mean(contests)
        text += f" of {len(marks)}" * (len(marks) < len(envs))
        marks[len(envs) + shift] = mean
        labels.append((len(envs) + shift, text, {}))
    if marks:
        values = [each.value for each in marks.values()]
        whiskers = error_bars(list(marks.values()))
        axes.errorbar(values, list(marks), xerr=whiskers, lw=1, capsize=0, **look)
    return labels


def _ratios(fields: list[Field], env: str | None = None) -> list[Estimate]:
    engines = (contests for field in fields for contests in field.contests.values())
    found = (c for by_env in engines for c in ([by_env.get(env)] if env else by_env.values()))
    return [contest.ratio for contest in found if contest and contest.ratio]


def _baseline_marks(fields: list[Field], env: str) -> str:
    return next(
        (leader(modes).marks for field in fields if (modes := field.baselines.get(env))), ""
    )

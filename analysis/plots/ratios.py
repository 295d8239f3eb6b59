"""Ratios to a baseline: a row for each env, a mark for each engine."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

from envscale.analysis.contests import Field, engine_label, mean_of
from envscale.analysis.estimates import Estimate
from envscale.analysis.plots.style import (
    FAINT,
    INK,
    error_bars,
    log_ticks,
    look_of,
    wrapped,
    write_beside,
)
from envscale.analysis.series import family, leader
from envscale.analysis.table import printable, times

_MAX_ROOMY_ENVS = 12  # Beyond, an env's marks share one line and only the highest has a label.


def ratios_height(field: Field) -> float:
    engines = 1 if _crowded(field) else len(field.contests)
    return 1.3 + (len(field.baselines) + 1) * (0.15 * engines + 0.02 + 0.08 * (engines > 1))


def draw_ratios(field: Field, axes: Axes) -> None:
    envs = sorted(field.baselines, key=lambda env: _highest(field, env), reverse=True)
    titles = [wrapped(env + _baseline_marks(field, env), 28) for env in envs]
    titles += ["geometric mean"] * (len(envs) > 1)
    handles, drawn = [], []
    for index, (engine, contests) in enumerate(field.contests.items()):
        shift = 0 if _crowded(field) else 0.8 * ((index + 0.5) / len(field.contests) - 0.5)
        colour, marker = look_of(family(next(iter(contests.values())).winner.name))
        look: dict[str, Any] = {"color": colour, "marker": marker, "ms": 4.5, "ls": ""}
        handles += axes.plot([], [], **look)
        ratios = []
        for row, contest in enumerate(map(contests.get, envs)):
            if contest and contest.ratio:
                ratios.append(contest.ratio)
                highest = contest.ratio.value == _highest(field, envs[row])
                text = times(contest.ratio.value) * (highest or not _crowded(field))
                _draw_ratio(axes, contest.ratio, row + shift, look, text)
            elif contest:
                why = "no baseline" if contest.winner.best.ok else contest.winner.best.status
                text = printable(f"{engine}: {why}")
                write_beside(axes, text, 1, row + shift, color=FAINT, style="italic")
        if len(ratios) > 1 and (mean := mean_of(contests)):
            text = times(mean.value) + f" of {len(ratios)}" * (len(ratios) < len(envs))
            _draw_ratio(axes, mean, len(envs) + shift, look, text, weight="bold")
        drawn += ratios
    _frame(axes, titles, drawn)
    axes.set_xlabel(textwrap.shorten(printable(f"speed over {field.rival} at its best"), 50))
    labels = [wrapped(engine_label(*item), 20) for item in field.contests.items()]
    below = -0.5 / (ratios_height(field) - 1.1)
    axes.legend(handles, labels, ncols=2, loc="upper center", bbox_to_anchor=(0.45, below))


def _crowded(field: Field) -> bool:
    return len(field.baselines) > _MAX_ROOMY_ENVS


def _highest(field: Field, env: str) -> float:
    found = (contests[env].ratio for contests in field.contests.values() if env in contests)
    return max((ratio.value for ratio in found if ratio), default=0)


def _baseline_marks(field: Field, env: str) -> str:
    return leader(field.baselines[env]).marks if field.baselines[env] else ""


def _draw_ratio(
    axes: Axes, ratio: Estimate, y: float, look: dict[str, Any], text: str, **style: Any
) -> None:
    axes.errorbar([ratio.value], [y], xerr=error_bars([ratio]), lw=1, **look)
    slower = ratio.value < 1  # Its label goes on the side away from the line at 1.
    end = (ratio.low if slower else ratio.high) or ratio.value
    write_beside(axes, text, end, y, left=slower, **style)


def _frame(axes: Axes, titles: list[str], ratios: list[Estimate]) -> None:
    for row in range(0, len(titles), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", lw=0, zorder=0)
    axes.axvline(1, color=INK, lw=0.9)
    ends = [1.0, *(end for ratio in ratios for end in ratio if end)]
    room = max(max(ends) / min(ends), 1.5)
    left = 0.35 if any(ratio.value < 1 for ratio in ratios) else 0.06
    axes.set(xscale="log", xlim=(min(ends) / room**left, min(ends) * room**1.35))
    axes.set_ylim(len(titles) - 0.5, -0.5)
    axes.set_yticks(range(len(titles)), titles)
    log_ticks(axes.xaxis, axes.get_xlim(), lambda value: f"{value:g}x")
    axes.tick_params(axis="y", length=0)
    axes.grid(True, axis="x")

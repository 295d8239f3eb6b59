"""Ratios to a baseline: a row for each env, a mark for each engine."""

from typing import Any

from matplotlib.axes import Axes

from envscale.analysis.plots.style import (
    FAINT,
    INK,
    error_bars,
    log_ticks,
    look_of,
    wrapped,
    write_beside,
)
from envscale.analysis.series import family
from envscale.analysis.table import printable, times
from envscale.analysis.tables.ratios import Field, engine_label, mean_of


def ratios_height(field: Field) -> float:
    engines = len(field.contests)
    return 1.3 + (len(field.baselines) + 1) * (0.15 * engines + 0.02 + 0.08 * (engines > 1))


def draw_ratios(field: Field, axes: Axes) -> None:
    def lead(env: str) -> float:
        found = (each[env].ratio for each in field.contests.values() if env in each)
        return max((ratio.value for ratio in found if ratio), default=0)

    envs = sorted(field.baselines, key=lead, reverse=True)
    titles = [wrapped(env, 28) for env in envs] + ["geometric mean"] * (len(envs) > 1)
    handles, ends = [], [1.0]
    for index, (engine, contests) in enumerate(field.contests.items()):
        shift = 0.8 * ((index + 0.5) / len(field.contests) - 0.5)
        colour, marker = look_of(family(next(iter(contests.values())).winner.name))
        look: dict[str, Any] = {"color": colour, "marker": marker, "ms": 4.5, "ls": ""}
        handles += axes.plot([], [], **look)
        ratios = [contests[env].ratio if env in contests else None for env in envs]
        for row, ratio in enumerate([*ratios, mean_of(contests)][: len(titles)]):
            if ratio:
                axes.errorbar([ratio.value], [row + shift], xerr=error_bars([ratio]), lw=1, **look)
                ends += [ratio.low or ratio.value, ratio.high or ratio.value]
                write_beside(axes, times(ratio.value), ends[-1], row + shift)
            elif row < len(envs) and envs[row] in contests:
                best = contests[envs[row]].winner.best
                text = f"{engine}: {'no baseline' if best.ok else best.status}"
                write_beside(axes, printable(text), 1, row + shift, color=FAINT, style="italic")
    for row in range(0, len(titles), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", lw=0, zorder=0)
    axes.axvline(1, color=INK, lw=0.9)
    room = max(max(ends) / min(ends), 2)
    axes.set(xscale="log", xlim=(min(ends) / room**0.06, min(ends) * room**1.22))
    axes.set(ylim=(len(titles) - 0.5, -0.5))
    axes.set_yticks(range(len(titles)), titles)
    axes.set_xlabel(wrapped(f"speed as a multiple of {field.baseline}'s best", 44))
    log_ticks(axes.xaxis, axes.get_xlim(), lambda value: f"{value:g}x")
    axes.tick_params(axis="y", length=0)
    axes.grid(True, axis="x")
    labels = [wrapped(engine_label(*item), 26) for item in field.contests.items()]
    below = -0.5 / (ratios_height(field) - 1.1)
    axes.legend(handles, labels, ncols=3, loc="upper center", bbox_to_anchor=(0.45, below))

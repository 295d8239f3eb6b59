"""The manual's tables of time_to_return.yaml and second_worker.yaml, for benchmarks/docs.py."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from summaries import machine, setup, table

from envscale.analysis.report import Report
from envscale.analysis.stats.points import Point
from envscale.analysis.stats.series import points_in
from envscale.study import estimates
from envscale.study.estimates import Estimate, Repeats
from envscale.study.notation import number, plain, times
from envscale.system.groups import grouped

TRAINERS = {
    "envscale": "`envscale train`",
    "sb3": "Stable-Baselines3",
    "sb3-subprocesses": "Stable-Baselines3, `SubprocVecEnv`",
    "rsl_rl": "rsl_rl, on envscale's envs",
    "rllib": "RLlib",
    "rllib-learners": "RLlib, two learners",
}
GOALS = {
    "HalfCheetah-v5": "HalfCheetah, 3,000",
    "Ant-v5": "Ant, 2,500",
    "CartPole-v1": "CartPole, 475",
}


class Side(NamedTuple):
    env: str
    trainer: str
    settings: str
    workers: int

    @property
    def library(self) -> str:
        return self.trainer.partition("-")[0]


def _side_of(run: Point) -> Side:
    trainer, settings = run.settings["params.trainer"], run.settings.get("params.settings", "")
    return Side(run.env, trainer, settings, run.workers)


def _sides(report: Report) -> dict[Side, list[Point]]:
    """Each one's seeds, in the order of the tables."""

    def place(side: Side) -> tuple[object, ...]:
        return list(GOALS).index(side.env), side.settings, list(TRAINERS).index(side.trainer), side

    sides = grouped(points_in(report.series), _side_of)
    return {side: sides[side] for side in sorted(sides, key=place)}


def _values(runs: Sequence[Point], metric: str) -> list[float]:
    return [value for run in runs for value in run.tally(metric).values]


def _median_seconds(runs: Sequence[Point]) -> float:
    """A run that is over the limit counts as the slowest."""
    outcomes = zip(_values(runs, "seconds"), _values(runs, "reached"), strict=True)
    return statistics.median(seconds if reached else math.inf for seconds, reached in outcomes)


def _time(runs: Sequence[Point]) -> str:
    reached = _values(runs, "reached")
    if all(reached):
        return plain.whole(estimates.median(_values(runs, "seconds")))
    limit = min(run.settings["params.limit"] for run in runs)
    count = f"{reached.count(0)} of {len(reached)}"
    if math.isinf(median := _median_seconds(runs)):
        return f"over {limit:g} ({count})"
    return f"{plain(median)} ({count} over {limit:g})"


def _ratio(top: Sequence[Point], bottom: Sequence[Point], metric: str) -> Estimate:
    return estimates.ratio(Repeats(_values(top, metric)), Repeats(_values(bottom, metric)))


def _seeds(report: Report) -> str:
    counts = sorted({len(runs) for runs in _sides(report).values()})
    return f"{' or '.join(map(str, counts))} seeds"


def race(report: Report) -> str:
    """Each library at its quickest variant."""
    sides = _sides(report)
    seconds = {
        key: _time(min((sides[side] for side in variants), key=_median_seconds))
        for key, variants in grouped(sides, lambda side: (side.env, side.library)).items()
    }
    envs, trainers = (dict.fromkeys(names) for names in zip(*seconds, strict=True))
    rows = [[GOALS[env], *(seconds.get((env, each), "-") for each in trainers)] for env in envs]
    libraries = grouped(points_in(report.series), lambda run: _side_of(run).library)
    startups = (estimates.median(_values(libraries[each], "startup")) for each in trainers)
    rows.append(["Start-up, not counted", *map(plain.whole, startups)])
    titles = ["Seconds to a return of", *map(TRAINERS.get, trainers)]
    method = f"Medians of {_seeds(report)} on {machine(report)}, with 95% intervals.\n"
    return f"{table(titles, rows)}\n{method}"


def race_details(report: Report) -> str:
    sides, rows = _sides(report), []
    for side, runs in sides.items():
        ours = sides.get(side._replace(trainer="envscale"))
        has_ratio = ours and ours is not runs and all(_values([*runs, *ours], "reached"))
        ratio = times.whole(_ratio(runs, ours, "seconds")) if has_ratio else "-"
        steps, rate, startup = (
            estimates.median(_values(runs, metric))
            for metric in ("steps", "steps_per_second", "startup")
        )
        figures = _time(runs), ratio, number.whole(steps), number.whole(rate), plain.whole(startup)
        slowest = plain(max(_values(runs, "seconds")))
        rows.append([GOALS[side.env], TRAINERS[side.trainer], *figures, slowest])
    titles = ["Return", "Trainer", "Seconds", "Against envscale", "Steps", "Steps/s"]
    titles += ["Start-up, s", "Slowest seed, s"]
    return f"{table(titles, rows, labels=2)}\n{setup(report, _seeds(report))}"


def race_speedups(report: Report) -> str:
    sides, rows = _sides(report), []
    for side, runs in sides.items():
        alone = sides.get(side._replace(trainer=side.library, workers=1))
        has_ratio = alone and side.workers > 1
        speedup = times.whole(_ratio(runs, alone, "steps_per_second")) if has_ratio else "-"
        rate = number.whole(estimates.median(_values(runs, "steps_per_second")))
        labels = f"`{side.settings}`", TRAINERS[side.trainer], str(side.workers)
        rows.append([*labels, rate, speedup, _time(runs)])
    titles = ["Settings", "Trainer", "Workers", "Steps/s", "Speed-up", "Seconds to 475"]
    return f"{table(titles, rows, labels=2)}\n{setup(report, _seeds(report))}"

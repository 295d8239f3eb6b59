"""A metric over seeds: the settings of each env, their scores, and which of them may be best."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from envscale.analysis.frame import cells_of, rows_of
from envscale.analysis.reading.curves import curves_of
from envscale.analysis.stats.identity import described, setting_texts, text_frame
from envscale.analysis.stats.points import SHAPE, Point, Tally
from envscale.analysis.stats.series import Series, arrange
from envscale.errors import UsageError
from envscale.jobs.program.metrics import counters_among
from envscale.study import estimates
from envscale.study.estimates import MIN_REPEATS, Estimate
from envscale.study.notation import listed
from envscale.system.groups import grouped

STATS = {"median": "median", "mean": "mean", "iqm": "IQM"}
_SEED = re.compile(r"seed|params\.(.*[._])?seed", re.IGNORECASE)
_ENV_NAME = r"(env|environment|task|game|domain)([._](id|name))?"
_ENV, _ENV_PREFIX = re.compile(rf"params\.(.*\.)?{_ENV_NAME}"), re.compile(rf"^{_ENV_NAME}=")
_RETURN = re.compile(r"return|reward|ep_rew|score", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """What the user asked of the metrics."""

    metric: str | None = None
    x: str | None = None
    stat: str = "median"
    lowest: bool = False  # is best

    @property
    def seeds_to_win(self) -> int:
        """With three a side, bootstrap intervals lie apart by chance one time in ten."""
        return 5 if self.stat == "iqm" else MIN_REPEATS

    def estimate(self, values: Sequence[float], resamples: int = estimates.RESAMPLES) -> Estimate:
        if self.stat == "iqm":
            return estimates.interquartile_mean([values], resamples)
        return (estimates.mean if self.stat == "mean" else estimates.signed_median)(values)


class Setting(NamedTuple):
    label: str  # what tells it from the others
    point: Point  # its seeds on one env


class Score(NamedTuple):
    label: str
    estimate: Estimate | None
    n: int
    planned: int
    left_out: list[str]


def may_be_copies(point: Point) -> bool:
    """Repeats get the same `{seed}`, so those that agree exactly are taken for one run."""
    has_one_seed = len({cell.pooled_over for cell in point.cells}) == 1
    return has_one_seed and point.is_command and "{repeat}" not in point.settings["command"]


def _tally(point: Point, metric: str) -> Tally:
    tally = point.tally(metric)
    if may_be_copies(point) and len(set(tally.values)) == 1 and not tally.left_out:
        return Tally(tally.values[:1], 1, [], tally.seeds[:1])
    return tally


class Scores:
    """Seeds are pooled and envs kept apart, under whichever names the user gave them."""

    def __init__(
        self, frame: pd.DataFrame, asked: Question, by: Sequence[str] = (), pool: Sequence[str] = ()
    ) -> None:
        self.asked, self._frame, self._by, self._pool = asked, frame, by, pool

    @functools.cached_property
    def series(self) -> list[Series]:
        frame = self._frame
        settings = text_frame(list(map(setting_texts, frame["settings"])))
        swept = [key for key in settings if settings[key].nunique() > 1]
        free = [str(key) for key in swept if key not in (*self._by, *self._pool)]
        if "hardware" not in self._by:  # One study's seeds may land on several kinds of node.
            software = [each | {"governor": ""} for each in frame["software"]]
            frame = frame.assign(hardware="", cpu_model="", machine="", software=software)
        by = [*filter(_ENV.fullmatch, free), *self._by]
        return arrange(frame, by, [*filter(_SEED.fullmatch, free), *self._pool])

    @functools.cached_property
    def panels(self) -> dict[str, list[Setting]]:
        """By env. A program that is not given `{env.id}` is a setting, and not an env."""
        owners = {point: each for each in self.series for point in each.points}
        facts, titles = [], []
        for point, series in owners.items():
            is_env = not point.is_command or "{env." in point.settings["command"]
            titles.append(series.subject if is_env else _ENV_PREFIX.sub("", series.group))
            counts = {key: point.settings.get(key, "") for key in ("nodes", *SHAPE)}
            names = {"_program": "" if is_env else series.env, "_method": point.method}
            names |= {"_variant": point.variant, "workers": point.workers}
            facts.append({key: str(value) for key, value in (names | counts).items()})
        texts = text_frame(facts)
        labels = described(texts.loc[:, texts.nunique() > 1])
        panels = grouped(zip(titles, labels, owners, strict=True), lambda each: each[0])
        return {
            title: [Setting(label, point) for _, label, point in members]
            for title, members in panels.items()
        }

    @functools.cached_property
    def metrics(self) -> list[str]:
        """Unfinished runs take long to read, so that stops once those asked for are found."""
        names = {name: None for each in self._frame["measures"] for name in each or ()}
        wanted = {name for name in (self.asked.metric, self.asked.x) if name}
        for cell in rows_of(cells_of(self._frame[~self._frame["ok"] & self._frame["is_command"]])):
            if not names or not wanted <= names.keys():
                names |= {name: None for curve in curves_of(cell, ()).values() for name in curve}
        return list(names)

    @property
    def score(self) -> str | None:
        """The metric to rank by: that asked for, or else one that is named like a return."""
        return self.asked.metric or min(filter(_RETURN.search, self.metrics), key=len, default=None)

    @property
    def y(self) -> str | None:
        along = [self.asked.x, *counters_among(self.metrics)]
        return self.score or min(self.metrics, key=lambda name: name in along, default=None)

    def check(self) -> None:
        for name in (self.asked.metric, self.asked.x):
            if name and name not in self.metrics:
                known = f"choose from {', '.join(self.metrics[:100])}"
                none = "no run has written any to $ENVSCALE_METRICS"
                raise UsageError(
                    f"unknown metric {name[:200]!r}; {known if self.metrics else none}"
                )

    def of_setting(self, setting: Setting, metric: str) -> Score:
        values, planned, left_out, _ = _tally(setting.point, metric)
        estimate = self.asked.estimate(values) if values else None
        return Score(setting.label, estimate, len(values), planned, left_out)

    def over_envs(self, metric: str) -> list[Score]:
        """Each setting's IQM of all its runs. One that lacks a whole env has none."""
        found = []
        points = [(s.label, env, s.point) for env, each in self.panels.items() for s in each]
        for label, members in grouped(points, lambda each: each[0]).items():
            tallies = {env: _tally(point, metric) for _, env, point in members}
            strata = [tally.values for tally in tallies.values()]
            lacking = [env for env in self.panels if env not in tallies or not tallies[env].values]
            estimate = None if lacking else estimates.interquartile_mean(strata)
            left_out = [f"{env} {run}" for env, each in tallies.items() for run in each.left_out]
            left_out += [f"all of {listed(lacking, '; ')}"] if lacking else []
            planned = sum(tally.planned for tally in tallies.values())
            found.append(Score(label, estimate, sum(map(len, strata)), planned, left_out))
        return found

    def ranked(self, scores: Sequence[Score]) -> tuple[list[Score], list[Score]]:
        """All of them, best first; and the first with all that it does not beat."""
        sign = -1 if self.asked.lowest else 1
        values = {s.label: sign * s.estimate.value for s in scores if s.estimate}
        order = sorted(scores, key=lambda s: (not s.estimate, -values.get(s.label, 0)))
        return order, [order[0], *(each for each in order[1:] if not self._beats(order[0], each))]

    def _beats(self, first: Score, other: Score) -> bool:
        """The seeds that survive say nothing of those that did not, so `first` needs them all."""
        least = self.asked.seeds_to_win
        if first.left_out or first.n < least or not first.estimate:
            return False
        if not other.estimate:  # It lost only if all its runs are over, and went wrong.
            return all(re.search(r"(failed|ended as \S+)$", run) for run in other.left_out)
        ours, theirs = first.estimate, other.estimate
        top, bottom = (theirs, ours) if self.asked.lowest else (ours, theirs)
        if top.low is None or bottom.high is None or other.n < least:
            return False
        return top.low > bottom.high

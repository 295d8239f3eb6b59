"""The tables of one metric: `curves`, and `best` with `--metric`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from envscale.analysis.frame import cells_of, rows_of
from envscale.analysis.reading.curves import curves_of
from envscale.analysis.stats.bands import Band
from envscale.analysis.stats.scores import STATS, Score, Scores, Setting
from envscale.analysis.tables.notes import gap_notes, winner_note
from envscale.analysis.tables.table import Entry, Record, Row, Section, estimate_fields
from envscale.jobs.program.metrics import counters_among, starts_over
from envscale.study.estimates import LEVEL, MIN_REPEATS, Estimate
from envscale.study.notation import listed, number, plain

_POINTS_SHOWN = 5


def method_note(scores: Scores, most_seeds: int) -> str:
    if most_seeds < MIN_REPEATS:
        return f"The {STATS[scores.asked.stat]} over seeds; an interval needs {MIN_REPEATS}."
    kind = "bootstrap intervals" if scores.asked.stat == "iqm" else "intervals"
    return f"The {STATS[scores.asked.stat]} over seeds, with {LEVEL:.0%} {kind}."


def remarks_on(label: str, env: str, remarks: Sequence[str]) -> list[str]:
    label = " on ".join(filter(None, (label, env)))
    return [f"{label}{': ' * bool(label)}{listed(remarks, '; ')}."] if remarks else []


def curves(scores: Scores, bands: Mapping[str, list[Band]]) -> Iterator[Section]:
    """People get a few points of each curve, and records all."""
    for env, settings in scores.panels.items() if bands else ():
        metric, x_name = scores.y or "", bands[env][0].along
        rows, notes = [], [method_note(scores, max(band.planned for band in bands[env]))]
        for setting, band in zip(settings, bands[env], strict=True):
            keys = _keys(scores, env, setting.label, metric) | _params(setting)
            shown = np.linspace(len(band.x) - 1, 0, _POINTS_SHOWN).round().tolist()
            points = list(zip(band.x, band.estimates, band.counts, strict=True))
            for index, (x, estimate, n) in enumerate(points or [(None, None, 0)]):
                entries: Record = {"setting": band.label}
                entries[x_name] = None if x is None else Entry(number(x))
                entries |= _figure(scores, metric, estimate, n, band.planned)
                fields = keys | {"x_metric": x_name, "x": x} | estimate_fields("value", estimate)
                fields |= {"n": n, "planned": band.planned}
                rows.append(Row(entries if index in shown or x is None else {}, fields))
            notes += remarks_on(band.label, env, band.remarks)
        title = f"{env}: {metric} by {x_name}".removeprefix(": ")
        yield Section(title, rows, notes + _failures(settings), keys=2)


def ranking(scores: Scores) -> Iterator[Section]:
    if not (metric := scores.score):
        return
    for env, settings in scores.panels.items():
        found = [scores.of_setting(each, metric) for each in settings]
        section = _ranked(scores, env, found, {s.label: _params(s) for s in settings})
        section.notes += _lengths(settings, scores) + _failures(settings)
        yield section
    if len(scores.panels) > 1 and scores.asked.stat == "iqm":
        section = _ranked(scores, "all envs", scores.over_envs(metric), {})
        section.notes.append(
            "The bootstrap draws seeds within each env. Scores are taken as they are, so the "
            "envs' should be on one scale."
        )
        yield section


def _ranked(scores: Scores, env: str, found: list[Score], swept: Mapping[str, Record]) -> Section:
    metric, (order, contenders) = scores.score or "", scores.ranked(found)
    first, rows, where = order[0], [], f" on {env}" if env else ""
    method = method_note(scores, max(score.n for score in found))
    notes = [f"A run's score is its last {metric}. {method}"]
    for place, score in enumerate(order, start=1):
        has_won = len(order) > 1 and contenders == [score]
        figure = _figure(scores, metric, score.estimate, score.n, score.planned, has_won)
        fields = _keys(scores, env, score.label, metric) | swept.get(score.label, {})
        fields |= {"place": place if score.estimate else None, "winner": has_won}
        fields |= estimate_fields("value", score.estimate)
        fields |= {"n": score.n, "planned": score.planned, "left_out": "; ".join(score.left_out)}
        rows.append(Row({"setting": score.label} | figure, fields))
        notes += remarks_on(f"Left out of {score.label or metric}", env, score.left_out)
    if len(order) > 1 and first.estimate:
        least = scores.asked.seeds_to_win
        verdict = winner_note(f"Best{where}", [each.label for each in contenders])
        if first.left_out:
            verdict = f"Best{where}: cannot tell, since not all runs of {first.label} have a score."
        elif any(0 < each.n < least for each in contenders):
            verdict += f" A winner needs {least} seeds a setting."
        notes.insert(1, verdict)
    way = "lowest" if scores.asked.lowest else "highest"
    title = f"{env}: settings" if env else "Settings"
    return Section(f"{title} by {metric}, {way} first", rows, notes)


def _keys(scores: Scores, env: str, label: str, metric: str) -> Record:
    return {"env": env, "setting": label, "metric": metric, "stat": scores.asked.stat}


def _params(setting: Setting) -> Record:
    settings = setting.point.settings
    return {key: value for key, value in settings.items() if key.startswith("params.")}


def _figure(
    scores: Scores, metric: str, value: Estimate | None, n: int, planned: int, is_best: bool = False
) -> Record:
    entry = Entry.of(value, plain, is_best) if value else Entry("none", style="problem")
    count = Entry(str(n), f"of {planned}" if n < planned else "")
    return {f"{STATS[scores.asked.stat]} {metric}": entry, "n": count}


def _lengths(settings: Sequence[Setting], scores: Scores) -> list[str]:
    ran = [each.point for each in settings if each.point.ok]
    for name in counters_among(scores.metrics) if ran else ():
        sample = curves_of(ran[0].head, [name]).values()
        if not any(starts_over(curve[name].values) for curve in sample if name in curve):
            ends = [end for point in ran for end in point.tally(name).values]
            if ends and min(ends) < 0.9 * max(ends):
                span = f"{number(min(ends))} to {number(max(ends))}"
                return [f"The runs are of unequal length, and end at {name}={span}."]
            break
    return []


def _failures(settings: Sequence[Setting]) -> list[str]:
    notes = (note for s in settings for note in gap_notes([s.point], s.label))
    return [note for note in notes if "missing: " not in note]


def lines_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """What `curves()` returns. The settings are categories, which cost a byte a line."""
    parts, keys = [], []
    for cell in rows_of(cells_of(frame)):
        labels = {name: getattr(cell, name) for name in ("study", "env", "workers", "status")}
        settings = {
            k: str(v) if isinstance(v, list | dict) else v for k, v in cell.settings.items()
        }
        for (repeat, rank), curve in curves_of(cell).items():
            columns = {name: pd.Series(values, lines) for name, (lines, values) in curve.items()}
            parts.append(pd.DataFrame(columns).sort_index())
            keys.append(labels | settings | {"repeat": cell.first_repeat + repeat, "rank": rank})
    if not parts:
        return pd.DataFrame()
    run = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    runs = pd.DataFrame(keys).astype("category").iloc[run].reset_index(drop=True)
    metrics = pd.concat(parts, ignore_index=True)
    return runs.join(metrics.rename(columns={name: f"measure.{name}" for name in runs}))

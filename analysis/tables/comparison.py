"""The table of `envscale compare`."""

from collections import Counter
from collections.abc import Sequence

from envscale.analysis.stats.compare import REGRESSIONS, Pair
from envscale.analysis.stats.identity import identity
from envscale.analysis.stats.points import marks_of
from envscale.analysis.tables.notes import gap_notes, mark_notes
from envscale.analysis.tables.scores import remarks_on
from envscale.analysis.tables.table import Entry, Row, Section, estimate_fields
from envscale.study.estimates import MIN_REPEATS, mean
from envscale.study.notation import listed, plain, times

_STYLES = {"faster": "best", "better": "best", **dict.fromkeys(REGRESSIONS, "problem")}


def comparison(
    pairs: Sequence[Pair],
    overall: Pair | None,
    names: Sequence[str],
    level: float,
    tolerance: float,
) -> Section:
    rows, points = list(map(_row, pairs)), [side for pair in pairs for side in pair.sides]
    notes = _verdicts(pairs, level, f"over {100 * tolerance:g}% from 1" if tolerance else "off 1")
    if overall:
        rows.append(Row({"env": "geometric mean"}, {"row": "geometric mean"}))
        _add_verdict(rows[-1], overall, pairs)
        judged = sum(pair.is_judged for pair in pairs)
        if 0 < judged < sum(pair.is_measured for pair in pairs):
            notes.append(f"The mean is over the {judged:,} cells that have enough repeats.")
    if any(len({cell.pooled_over for cell in point.cells}) > 1 for point in points):
        notes.append("Seeds are taken as repeats, and paired where A and B have the same.")
    notes += _differences(pairs) + mark_notes(points) + gap_notes(points)
    title = f"B ({names[1]}) against A ({names[0]}), {points[0].quantity}"
    return Section(title, rows, notes, keys=4)


def score_comparison(
    pairs: Sequence[Pair], metric: str, names: Sequence[str], level: float, tolerance: float
) -> Section:
    rule = f"over {100 * tolerance:g}% of A from 0" if tolerance else "off 0"
    rows, notes = [], _verdicts(pairs, level, rule)
    for pair in pairs:
        keys = {"env": pair.sides[0].env, "workers": pair.sides[0].workers}
        keys["settings"] = pair.settings
        rows.append(row := Row(dict(keys), {**keys, "metric": metric}))
        for name, side in (("a", pair.before), ("b", pair.after)):
            values, planned, left_out, _ = side.tally(metric) if side else ([], 0, [], [])
            value = mean(values).value if values else None
            count = f"n={len(values)}" + f" of {planned}" * (len(values) < planned)
            row.entries[name.upper()] = Entry("none" if value is None else plain(value), count)
            row.fields |= {f"mean_{name}": value, f"n_{name}": len(values)}
            row.fields[f"left_out_{name}"] = "; ".join(left_out)
            notes += remarks_on(f"Left out of {name.upper()}", pair.settings, left_out)
        row.entries["B - A"] = pair.difference and Entry.of(pair.difference, plain)
        row.entries["B is"] = Entry(pair.verdict, style=_STYLES.get(pair.verdict, ""))
        row.fields |= estimate_fields("difference", pair.difference) | {"verdict": pair.verdict}
    title = f"B ({names[1]}) against A ({names[0]}), mean {metric}"
    return Section(title, rows, notes + _differences(pairs), keys=3)


def _verdicts(pairs: Sequence[Pair], level: float, rule: str) -> list[str]:
    verdicts = Counter(pair.verdict for pair in pairs)
    return [
        ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()) + ".",
        f"The intervals hold all together at {100 * level:g}%. A verdict needs {MIN_REPEATS} "
        f"repeats a side, and the whole interval to lie {rule}.",
    ]


def _row(pair: Pair) -> Row:
    point = pair.sides[0]
    keys = {"env": point.env, "method": point.method, "workers": point.workers}
    keys["settings"] = pair.settings
    row = Row(keys | {"method": point.method + point.mark}, {"row": "cell", **keys})
    for name, side in (("a", pair.before), ("b", pair.after)):
        row.entries[name.upper()] = Entry.of_rate(side) if side else Entry("not run")
        record = side.record() if side else {}
        for key in ("fps", "status", "repeats", "left_out"):
            row.fields[f"{key}_{name}"] = record.get(key)
    _add_verdict(row, pair, [pair])
    return row


def _add_verdict(row: Row, outcome: Pair, pairs: Sequence[Pair]) -> None:
    marks = marks_of(side for pair in pairs if pair.is_measured for side in pair.sides)
    row.entries["B / A"] = outcome.ratio and Entry.of(outcome.ratio, times).adding(marks)
    row.entries["B is"] = Entry(outcome.verdict, style=_STYLES.get(outcome.verdict, ""))
    row.fields |= estimate_fields("ratio", outcome.ratio)
    row.fields |= {"verdict": outcome.verdict, "marks": marks}


def _differences(pairs: Sequence[Pair]) -> list[str]:
    changes: dict[str, list[str]] = {}
    for pair in (each for each in pairs if each.is_measured):
        a, b = (identity(side.head) for side in pair.sides)
        settings = {key for side in pair.sides for key in side.settings}
        for key in a | b:
            absent = "not set" if key in settings else "unknown"
            old, new = (side.get(key) or absent for side in (a, b))
            if old != new:
                changes.setdefault(key, []).append(f"{old} in A and {new} in B")
    return [f"{key} differs: {listed(values)}." for key, values in changes.items()]

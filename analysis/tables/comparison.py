"""The table of `envscale compare`."""

from collections import Counter
from collections.abc import Sequence

from envscale.analysis.stats.compare import REGRESSIONS, Pair
from envscale.analysis.stats.identity import identity
from envscale.analysis.stats.points import marks_of
from envscale.analysis.tables.notes import gap_notes, mark_notes
from envscale.analysis.tables.table import Entry, Row, Section, estimate_fields
from envscale.study.estimates import MIN_REPEATS
from envscale.study.notation import listed, times

_STYLES = {"faster": "best", **dict.fromkeys(REGRESSIONS, "problem")}


def comparison(
    pairs: Sequence[Pair], mean: Pair | None, names: Sequence[str], level: float, tolerance: float
) -> Section:
    rows, points = list(map(_row, pairs)), [side for pair in pairs for side in pair.sides]
    verdicts = Counter(pair.verdict for pair in pairs)
    notes = [
        ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()) + ".",
        f"The intervals hold all together at {100 * level:g}%. A verdict needs {MIN_REPEATS} "
        "repeats a side, and the whole interval to lie "
        + (f"over {100 * tolerance:g}% from 1." if tolerance else "off 1."),
    ]
    if mean:
        rows.append(Row({"env": "geometric mean"}, {"row": "geometric mean"}))
        _add_verdict(rows[-1], mean, pairs)
        judged = sum(pair.is_judged for pair in pairs)
        if 0 < judged < sum(pair.is_measured for pair in pairs):
            notes.append(f"The mean is over the {judged:,} cells that have enough repeats.")
    if any(len({cell.pooled_over for cell in point.cells}) > 1 for point in points):
        notes.append("Seeds are taken as repeats, and paired where A and B have the same.")
    notes += _differences(pairs) + mark_notes(points) + gap_notes(points)
    title = f"B ({names[1]}) against A ({names[0]}), {points[0].quantity}"
    return Section(title, rows, notes, keys=4)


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
        for key in a | b:
            old, new = (side.get(key) or "unknown" for side in (a, b))
            if old != new:
                changes.setdefault(key, []).append(f"{old} in A and {new} in B")
    return [f"{key} differs: {listed(values)}." for key, values in changes.items()]

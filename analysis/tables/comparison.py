"""The table of `envscale compare`."""

from collections import Counter
from collections.abc import Sequence

from envscale.analysis.stats.compare import REGRESSIONS, Pair
from envscale.analysis.stats.identity import identity
from envscale.analysis.stats.points import marks_of
from envscale.analysis.tables.notes import gap_notes, mark_notes
from envscale.analysis.tables.table import (
    Entry,
    Record,
    Table,
    Value,
    estimate_fields,
    figure_title,
    rate_entry,
    ratio_entry,
)
from envscale.study.estimates import MIN_REPEATS
from envscale.study.notation import listed


def comparison(
    pairs: Sequence[Pair], mean: Pair | None, names: Sequence[str], level: float, tolerance: float
) -> Table:
    table = Table()
    title = f"B ({names[1]}) against A ({names[0]}), {figure_title(pairs[0].sides[0].unit)}"
    titles = ("env", "method", "workers", "settings", "A", "B", "B / A", "B is")
    section = table.section(title, titles, keys=4)
    for pair in pairs:
        point = pair.sides[0]
        row: list[Value] = [point.env, point.method + point.mark, point.workers, pair.settings]
        record = {"row": "cell", "env": point.env, "method": point.method}
        record |= {"workers": point.workers, "settings": pair.settings}
        for name, side in (("a", pair.before), ("b", pair.after)):
            row.append(rate_entry(side) if side else Entry("not run"))
            record[f"fps_{name}"] = side.rate.value if side and side.ok else None
            record[f"status_{name}"] = side.status if side else None
            record[f"repeats_{name}"] = len(side.samples) if side else None
            record[f"left_out_{name}"] = side.left_out if side else None
        entries, fields = _outcome(pair, [pair])
        section.rows.append(row + entries)
        table.records.append(record | fields)
    verdicts = Counter(pair.verdict for pair in pairs)
    section.notes += [
        ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()) + ".",
        f"The intervals hold all together at {100 * level:g}%. A verdict needs {MIN_REPEATS} "
        "repeats a side, and the whole interval to lie "
        + (f"over {100 * tolerance:g}% from 1." if tolerance else "off 1."),
    ]
    if mean:
        entries, fields = _outcome(mean, pairs)
        section.rows.append(["geometric mean", "", "", "", "", "", *entries])
        table.records.append({"row": "geometric mean"} | fields)
        judged = sum(pair.is_judged for pair in pairs)
        if 0 < judged < sum(pair.is_measured for pair in pairs):
            section.notes.append(f"The mean is over the {judged:,} cells that have enough repeats.")
    points = [side for pair in pairs for side in pair.sides]
    if any(len({cell.pooled_over for cell in point.cells}) > 1 for point in points):
        section.notes.append("Seeds are taken as repeats, and paired where A and B have the same.")
    section.notes += _differences(pairs) + mark_notes(points) + gap_notes(points)
    return table


def _outcome(outcome: Pair, pairs: Sequence[Pair]) -> tuple[list[Value], Record]:
    sides = [side for pair in pairs if pair.is_measured for side in pair.sides]
    style = {"faster": "best", **dict.fromkeys(REGRESSIONS, "problem")}.get(outcome.verdict, "")
    fields = estimate_fields("ratio", outcome.ratio)
    fields |= {"verdict": outcome.verdict, "marks": marks_of(sides)}
    return [ratio_entry(outcome.ratio, sides), Entry(outcome.verdict, style=style)], fields


def _differences(pairs: Sequence[Pair]) -> list[str]:
    changes: dict[str, list[str]] = {}
    for pair in (each for each in pairs if each.is_measured):
        a, b = (identity(side.head) for side in pair.sides)
        for key in a | b:
            old, new = (side.get(key) or "unknown" for side in (a, b))
            if old != new:
                changes.setdefault(key, []).append(f"{old} in A and {new} in B")
    return [f"{key} differs: {listed(values)}." for key, values in changes.items()]

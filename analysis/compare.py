"""Two sets of results, cell against cell."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from envscale.analysis.cell import Cell, value_text
from envscale.analysis.notes import all_gap_notes, figure_title, listed, mark_notes, rate_entry
from envscale.analysis.pairing import mean_ratio_of, ratio_of
from envscale.analysis.series import arrange, describer, grouped, varying
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
    with_interval,
)
from envscale.errors import UsageError
from envscale.study import estimates
from envscale.study.estimates import Estimate

_REGRESSIONS = ("slower", "lost")


@dataclass
class Pair:
    before: Cell | None
    after: Cell | None
    ratio: Estimate | None = None
    verdict: str = "not compared"

    @property
    def cell(self) -> Cell:
        cell = self.before or self.after
        assert cell is not None
        return cell

    @property
    def measured(self) -> tuple[Cell, Cell] | None:
        """B and A, if both have a figure."""
        if self.before and self.after and self.before.ok and self.after.ok:
            return self.after, self.before
        return None


@dataclass
class Comparison:
    pairs: list[Pair]
    keys: list[str]  # what tells pairs of one env, method and worker count apart
    mean: Pair | None
    level: float
    tolerance: float

    @property
    def regressed(self) -> bool:
        return any(pair.verdict in _REGRESSIONS for pair in [*self.pairs, self.mean] if pair)


def compare(
    before: Sequence[Cell], after: Sequence[Cell], level: float, tolerance: float
) -> Comparison:
    """The chance of any false verdict in the whole comparison is at most 1 - level."""
    pairs, keys = _paired(_pooled(before), _pooled(after))
    if not any(pair.before and pair.after for pair in pairs):
        raise UsageError(
            f"A and B have no cell in common: A has {listed(cell.name for cell in before[:3])}, "
            f"B has {listed(cell.name for cell in after[:3])}. "
            "Cells are matched by env, method, workers, pause"
            + "".join(f", {key}" for key in keys)
            + "; to set methods against each other, use `envscale report --table ratios`"
        )
    measured = [pair.measured for pair in pairs if pair.measured]
    # Bonferroni's correction: of twenty unchanged cells, one would else fail the gate.
    each_level = 1 - (1 - level) / max(1, len(measured) + (len(measured) > 1))
    for pair in pairs:
        if pair.measured and (ratio := ratio_of(*pair.measured, each_level)):
            pair.ratio, pair.verdict = ratio, estimates.verdict(ratio, tolerance)
        elif pair.before and pair.after and pair.before.ok:
            pair.verdict = "lost"
    mean = None
    if len(measured) > 1 and (overall := mean_ratio_of(measured, each_level)):
        mean = Pair(None, None, overall, _overall(estimates.verdict(overall, tolerance), pairs))
    return Comparison(pairs, keys, mean, level, tolerance)


def _overall(of_mean: str, pairs: Sequence[Pair]) -> str:
    """The mean's verdict stands only if most cells have it too, and none speaks against it."""
    counts = Counter(pair.verdict for pair in pairs if pair.verdict != "not compared")
    if counts["faster"] and (counts["slower"] or counts["lost"]):
        return "mixed"
    return of_mean if 2 * counts[of_mean] > counts.total() else "cannot tell"


def _pooled(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for series in arrange(cells) for cell in series.cells]


def _facts(cell: Cell) -> Record:
    versions = {f"version.{package}": version for package, version in cell.versions.items()}
    machine = {"hardware": cell.hardware, "cpu": cell.cpu_model, "machine": cell.machine}
    return machine | {"code": cell.code} | cell.settings | versions


def _point(cell: Cell) -> Hashable:
    return cell.env, cell.method, cell.workers, cell.unit, cell.pause


def _paired(before: list[Cell], after: list[Cell]) -> tuple[list[Pair], list[str]]:
    """Match on what varies within a side. What differs only between them is being compared."""
    keys: dict[str, None] = {}
    for side in (before, after):
        for rivals in grouped(side, _point).values():
            keys |= dict.fromkeys(varying([_facts(cell) for cell in rivals if cell.ok]))
            keys |= dict.fromkeys(varying([cell.settings for cell in rivals]))
    if any(len({cell.hardware for cell in side if cell.ok}) > 1 for side in (before, after)):
        keys["hardware"] = None

    def identity(cell: Cell) -> Hashable:
        facts = {k: value_text(v) for k, v in _facts(cell).items() if k in keys and v is not None}
        return _point(cell), frozenset(facts.items())

    a, b = (
        {
            key: max(cells, key=lambda cell: cell.ok)
            for key, cells in grouped(side, identity).items()
        }
        for side in (before, after)
    )
    return [Pair(a.get(key), b.get(key)) for key in a | b], list(keys)


def comparison_table(comparison: Comparison, names: tuple[str, str]) -> Table:
    columns = [Column("env", False), Column("method", False), Column("workers")]
    columns += [Column("settings", False), Column("A"), Column("B"), Column("B / A")]
    title = f"B ({names[1]}) against A ({names[0]}), {figure_title(comparison.pairs[0].cell.unit)}"
    section = Section(title, [*columns, Column("B is", False)], notes=_notes(comparison), keys=4)
    records, describe = [], describer([*comparison.keys, "pause"])
    for pair in comparison.pairs:
        cell, settings = pair.cell, describe(_facts(pair.cell))
        row = [Entry(cell.env), Entry(cell.method + cell.mark), Entry(str(cell.workers))]
        row.append(Entry(settings) if settings else ABSENT)
        row += [
            rate_entry(side) if side else Entry("not run") for side in (pair.before, pair.after)
        ]
        section.rows.append(row + _outcome_entries(pair))
        record: Record = {"row": "cell", "env": cell.env, "method": cell.method}
        record |= {"workers": cell.workers, "settings": settings}
        for name, side in (("a", pair.before), ("b", pair.after)):
            record[f"fps_{name}"] = side.rate.value if side and side.ok else None
            record[f"status_{name}"] = side.status if side else None
        records.append(record | _outcome_fields(pair))
    section = section.without_empty_columns()
    if comparison.mean:
        section.start_block()
        blanks = [Entry("")] * (len(section.columns) - 3)
        outcome = _outcome_entries(comparison.mean)
        section.rows.append([Entry("geometric mean"), *blanks, *outcome])
        records.append({"row": "geometric mean", **_outcome_fields(comparison.mean)})
    return Table("compare", [section], records)


def _outcome_entries(pair: Pair) -> list[Entry]:
    style = "problem" if pair.verdict in _REGRESSIONS else "best" * (pair.verdict == "faster")
    return [with_interval(pair.ratio), Entry(pair.verdict, style=style)]


def _outcome_fields(pair: Pair) -> Record:
    return {**estimate_fields("ratio", pair.ratio), "verdict": pair.verdict}


def _notes(comparison: Comparison) -> list[str]:
    verdicts = Counter(pair.verdict for pair in comparison.pairs)
    notes = [
        ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()) + ".",
        f"The intervals hold all together at {100 * comparison.level:g}%. A verdict needs "
        f"{estimates.MIN_REPEATS} repeats a side, and the whole interval to lie "
        + (f"over {100 * comparison.tolerance:g}% from 1." if comparison.tolerance else "off 1."),
    ]
    if comparison.mean:
        notes.append("The mean has a verdict only if most cells have it, and none the opposite.")
    changes: dict[str, list[str]] = {}
    for pair in comparison.pairs:
        if pair.before and pair.after and pair.measured:
            a, b = _facts(pair.before), _facts(pair.after)
            for key in varying([a, b]):
                old, new = (value_text(side.get(key, "")) or "unknown" for side in (a, b))
                changes.setdefault(key, []).append(f"{old} in A and {new} in B")
    notes += [f"{key} differs: {listed(values)}." for key, values in changes.items()]
    cells = [side for pair in comparison.pairs for side in (pair.before, pair.after) if side]
    return notes + mark_notes(cells) + all_gap_notes(cells)

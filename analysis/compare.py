"""Two sets of results, cell against cell."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from envscale.analysis.cell import Cell, gaps_in, marks_of
from envscale.analysis.identity import describer, grouped, identity, setting_texts, varying
from envscale.analysis.notes import (
    all_gap_notes,
    figure_title,
    listed,
    mark_notes,
    rate_entry,
    ratio_entry,
)
from envscale.analysis.pairing import mean_ratio_of, ratio_of
from envscale.analysis.series import Series, arrange
from envscale.analysis.table import ABSENT, Column, Entry, Record, Section, Table, estimate_fields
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

    @property
    def can_be_judged(self) -> bool:
        repeats = [len(side.samples) for side in self.measured or ()]
        return min(repeats, default=0) >= estimates.MIN_REPEATS

    @property
    def is_lost(self) -> bool:
        """B lacks the cell, or a figure that A has, be it that of one seed."""
        if self.before is None or self.after is None:
            return self.before is not None
        if not (self.before.ok and self.after.ok):
            return self.before.ok
        before, after = gaps_in([self.before]), gaps_in([self.after])
        had = {part.pooled_over for part in self.before.parts if part.ok}
        has = {part.pooled_over for part in self.after.parts if part.ok}
        return len(after) > len(before) or any(gap.pooled_over in had - has for gap in after)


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

    @property
    def judged(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.can_be_judged]


def side_of(cells: Sequence[Cell], pool: Sequence[str] = ()) -> list[Series]:
    """A or B. Seeds are repeats."""
    return arrange(cells, pool=list(dict.fromkeys(["seed", *pool])))


def compare(a: Sequence[Series], b: Sequence[Series], level: float, tolerance: float) -> Comparison:
    """The chance of any false verdict in the whole comparison is at most 1 - level."""
    before, after = ([cell for series in side for cell in series.cells] for side in (a, b))
    pairs, keys = _paired(before, after)
    if not any(pair.before and pair.after for pair in pairs):
        hint = "to set methods against each other, use `envscale report --table ratios`"
        if "study" in keys:
            hint = "--pool study joins the studies of one side"
        raise UsageError(
            f"A and B have no cell in common: A has {listed(cell.name for cell in before[:3])}, "
            f"B has {listed(cell.name for cell in after[:3])}. Cells are matched by "
            f"{', '.join(['env', 'method', 'workers', 'pause', *keys])}; {hint}"
        )
    judged = [_by_seed(*pair.measured) for pair in pairs if pair.measured and pair.can_be_judged]
    # Bonferroni's correction: of twenty unchanged cells, one would else fail the gate.
    each_level = 1 - (1 - level) / (len(judged) + 1 if len(judged) > 1 else 1)
    for pair in pairs:
        if pair.measured and (ratio := ratio_of(*_by_seed(*pair.measured), each_level)):
            pair.ratio, pair.verdict = ratio, estimates.verdict(ratio, tolerance)
        if pair.is_lost:
            pair.verdict = "lost"
    mean = None
    # One cell with too few repeats must not leave the mean of the others without an interval.
    averaged = judged or [pair.measured for pair in pairs if pair.measured]
    if len(averaged) > 1 and (overall := mean_ratio_of(averaged, each_level)):
        mean = Pair(None, None, overall, _overall(estimates.verdict(overall, tolerance), pairs))
    return Comparison(pairs, keys, mean, level, tolerance)


def _by_seed(after: Cell, before: Cell) -> tuple[Cell, Cell]:
    """With the runs of each seed paired, so that what one seed costs more than another cancels."""

    def runs_of(cell: Cell) -> tuple[str, ...]:
        counts: Counter[str] = Counter()
        runs = []
        for seed in (part.pooled_over for part in cell.parts for _ in part.samples):
            runs.append(f"{seed} {counts[seed]}")
            counts[seed] += 1
        return tuple(runs)

    seeds = [{part.pooled_over for part in cell.parts if part.ok} for cell in (after, before)]
    if len(seeds[0]) == 1 or seeds[0] != seeds[1]:
        return after, before
    return replace(after, sets=runs_of(after)), replace(before, sets=runs_of(before))


def _overall(of_mean: str, pairs: Sequence[Pair]) -> str:
    verdicts = {pair.verdict for pair in pairs}
    has_gain = of_mean == "faster" or "faster" in verdicts
    if of_mean != "slower" and has_gain and not verdicts.isdisjoint(_REGRESSIONS):
        return "mixed"
    return of_mean


def _point(cell: Cell) -> Hashable:
    return cell.env, cell.method, cell.workers, cell.unit, cell.pause


def _paired(before: list[Cell], after: list[Cell]) -> tuple[list[Pair], list[str]]:
    """Match on what varies within a side. What differs only between them is being compared."""
    keys: dict[str, None] = {}
    for side in (before, after):
        for rivals in grouped(side, _point).values():
            keys |= dict.fromkeys(varying([identity(cell) for cell in rivals if cell.ok]))
            keys |= dict.fromkeys(varying([setting_texts(cell) for cell in rivals]))
    if any(len({cell.hardware for cell in side if cell.ok}) > 1 for side in (before, after)):
        keys["hardware"] = None

    def match(cell: Cell) -> Hashable:
        return _point(cell), frozenset(item for item in identity(cell).items() if item[0] in keys)

    a, b = (
        {key: max(cells, key=lambda cell: cell.ok) for key, cells in grouped(side, match).items()}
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
        cell, settings = pair.cell, describe(identity(pair.cell))
        row = [Entry(cell.env), Entry(cell.method + cell.mark), Entry(str(cell.workers))]
        row.append(Entry(settings) if settings else ABSENT)
        row += [
            rate_entry(side) if side else Entry("not run") for side in (pair.before, pair.after)
        ]
        section.rows.append(row + _outcome_entries(pair, [pair]))
        record: Record = {"row": "cell", "env": cell.env, "method": cell.method}
        record |= {"workers": cell.workers, "settings": settings}
        for name, side in (("a", pair.before), ("b", pair.after)):
            record[f"fps_{name}"] = side.rate.value if side and side.ok else None
            record[f"status_{name}"] = side.status if side else None
            record[f"repeats_{name}"] = len(side.samples) if side else None
            record[f"left_out_{name}"] = side.left_out if side else None
        records.append(record | _outcome_fields(pair, [pair]))
    section = section.without_empty_columns()
    if comparison.mean:
        section.start_block()
        blanks = [Entry("")] * (len(section.columns) - 3)
        outcome = _outcome_entries(comparison.mean, comparison.pairs)
        section.rows.append([Entry("geometric mean"), *blanks, *outcome])
        records.append(
            {"row": "geometric mean", **_outcome_fields(comparison.mean, comparison.pairs)}
        )
    return Table("compare", [section], records)


def _sides(pairs: Sequence[Pair]) -> list[Cell]:
    return [side for pair in pairs for side in pair.measured or ()]


def _outcome_entries(outcome: Pair, pairs: Sequence[Pair]) -> list[Entry]:
    style = "best" if outcome.verdict == "faster" else ""
    if outcome.verdict in _REGRESSIONS:
        style = "problem"
    return [ratio_entry(outcome.ratio, _sides(pairs)), Entry(outcome.verdict, style=style)]


def _outcome_fields(outcome: Pair, pairs: Sequence[Pair]) -> Record:
    ratio = estimate_fields("ratio", outcome.ratio)
    return {**ratio, "verdict": outcome.verdict, "marks": marks_of(_sides(pairs))}


def _notes(comparison: Comparison) -> list[str]:
    verdicts = Counter(pair.verdict for pair in comparison.pairs)
    notes = [
        ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()) + ".",
        f"The intervals hold all together at {100 * comparison.level:g}%. A verdict needs "
        f"{estimates.MIN_REPEATS} repeats a side, and the whole interval to lie "
        + (f"over {100 * comparison.tolerance:g}% from 1." if comparison.tolerance else "off 1."),
    ]
    judged = len(comparison.judged)
    if comparison.mean and 0 < judged < sum(bool(pair.measured) for pair in comparison.pairs):
        notes.append(f"The mean is over the {judged:,} cells that have enough repeats.")
    if any(len({part.pooled_over for part in pair.cell.parts}) > 1 for pair in comparison.pairs):
        notes.append("Seeds are taken as repeats, and paired where A and B have the same.")
    changes: dict[str, list[str]] = {}
    for pair in comparison.pairs:
        if pair.before and pair.after and pair.measured:
            a, b = identity(pair.before), identity(pair.after)
            for key in varying([a, b]):
                old, new = (side.get(key, "unknown") for side in (a, b))
                changes.setdefault(key, []).append(f"{old} in A and {new} in B")
    notes += [f"{key} differs: {listed(values)}." for key, values in changes.items()]
    cells = [side for pair in comparison.pairs for side in (pair.before, pair.after) if side]
    return notes + mark_notes(cells) + all_gap_notes(cells)

"""What every table says beside its figures: marks, gaps, and where cells came from."""

from collections import Counter
from collections.abc import Iterable, Sequence

from envscale.analysis import estimates
from envscale.analysis.cell import Cell, count_of
from envscale.analysis.estimates import LEVEL, Estimate
from envscale.analysis.series import PLAIN_PYTHON, SHAPE, Series, grouped, leader, varying
from envscale.analysis.table import Entry, with_margin

INTERVALS = f"Medians of fresh processes; ± and brackets give {LEVEL:.0%} intervals."
_LISTED = 6


def rate_entry(cell: Cell, among: Iterable[Cell] = (), style: str = "") -> Entry:
    """A cell's figure or status. If it is the best `among` others, also how many gave none."""
    if not cell.ok:
        return Entry(cell.status, style="problem")
    return with_gaps(with_margin(cell.rate, style), among)


def with_gaps(entry: Entry, cells: Iterable[Cell]) -> Entry:
    statuses = [cell.status for cell in cells if not cell.ok]
    if not statuses:
        return entry
    gaps = ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
    return entry.adding(f"({gaps})")


def plain_python(panel: Sequence[Series]) -> Cell | None:
    """The for-loop at its best, which speed-ups are counted from."""
    loops = [series for series in panel if series.name == PLAIN_PYTHON and series.best.ok]
    return leader(loops).best if loops else None


def ratio_of(cell: Cell, baseline: Cell | None) -> Estimate | None:
    if baseline is None or not (cell.ok and baseline.ok):
        return None
    return Estimate(1.0) if cell is baseline else estimates.ratio(cell.samples, baseline.samples)


def listed(names: Iterable[object]) -> str:
    unique = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(unique) - _LISTED:,} more" if len(unique) > _LISTED else ""
    return ", ".join(unique[:_LISTED]) + more


def notes_on(series: Sequence[Series]) -> list[str]:
    cells = [cell for each in series for cell in each.cells]
    notes = [INTERVALS] if any(len(cell.samples) >= estimates.MIN_REPEATS for cell in cells) else []
    notes += mark_notes(cells)
    for each in series:
        notes += _gap_notes(each.cells, each.method)
        notes += _mixing_notes(each)
    if any(len({cell.study for cell in each}) > 1 for each in _by_machine(series)):
        notes.append("Figures of one machine come from several studies, so were not interleaved.")
    return list(dict.fromkeys(notes))


def mark_notes(cells: Sequence[Cell]) -> list[str]:
    marked = grouped((cell for cell in cells if cell.mark), lambda cell: (cell.mark, cell.caveat))
    notes = [
        f"{mark.strip()} {listed(cell.method for cell in alike)}: "
        + (caveat or "within a tolerance, not bit-exact")
        for (mark, caveat), alike in marked.items()
    ]
    return notes + list(dict.fromkeys(cell.credit for cell in cells if cell.credit))


def all_gap_notes(cells: Sequence[Cell]) -> list[str]:
    alike = grouped((cell for cell in cells if not cell.ok), lambda cell: (cell.env, cell.method))
    return [note for (_, method), gaps in alike.items() for note in _gap_notes(gaps, method)]


def _gap_notes(cells: Sequence[Cell], method: str) -> list[str]:
    """Why cells have no figure. A reason shared by many is given once."""
    gaps = grouped((cell for cell in cells if not cell.ok), lambda cell: (cell.status, cell.reason))
    notes = []
    for (status, reason), alike in gaps.items():
        where = f" on {alike[0].env}, workers {listed(cell.workers for cell in alike)}"
        if status == "missing":
            notes.append(f"missing: {reason}")
        else:
            notes.append(f"{method}{'' if status == 'unavailable' else where}: {status}: {reason}")
    return notes


def _by_machine(series: Sequence[Series]) -> list[list[Cell]]:
    machines = grouped(series, lambda each: each.hardware).values()
    return [[cell for each in members for cell in each.curve] for members in machines]


def _mixing_notes(series: Series) -> list[str]:
    notes = []
    ran = [cell for cell in series.cells if cell.ok]
    if len(ran) > len(series.curve):
        notes.append(
            "Where several batch shapes were measured, the best is shown; "
            "--by num_envs or --by batch_size shows each."
        )
    if drifting := [key for key in varying([cell.settings for cell in ran]) if key not in SHAPE]:
        notes.append(f"{series.method}: {listed(drifting)} changes with the worker count.")
    if (most := max(cell.pooled for cell in series.cells)) > 1:
        notes.append(
            f"Repeats of up to {count_of(most, 'result')} with the same settings, versions and "
            "hardware are pooled; --by study keeps them apart."
        )
    return notes

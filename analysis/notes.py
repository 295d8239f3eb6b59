"""What every table says beside its figures: marks, gaps, and where cells came from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from envscale.analysis.cell import (
    CONTINUED,
    HOUR,
    RUNS,
    UNSETTLED,
    Cell,
    gaps_in,
    marks_of,
    value_text,
)
from envscale.analysis.identity import grouped, setting_texts, varying
from envscale.analysis.pairing import took_turns
from envscale.analysis.series import SHAPE, Series
from envscale.analysis.table import ABSENT, Entry, with_interval
from envscale.study.estimates import LEVEL, MIN_REPEATS, Estimate
from envscale.study.notation import Notation, number, plain, times

INTERVALS = f"Medians of fresh processes; brackets give {LEVEL:.0%} intervals."
_PAIRED = "Ratios are paired: their sides took short turns, so the machine's drift cancels."
AT_ITS_BEST = "Each side is taken at its best mode, worker count and batch shape for that env."
_SHAPES = (
    "Where several batch shapes were measured, the best is shown; "
    "--by num_envs or --by batch_size shows each."
)
GENERAL_NOTES = (INTERVALS, _PAIRED, AT_ITS_BEST, _SHAPES)  # of the method, not of these figures
_STUDIES_APART = (
    "These studies are not known to have run the same code, as a program's are in a git "
    "repository; --pool study joins them all the same."
)
_LISTED = 6


def figure_title(unit: str) -> str:
    """Whole runs are shown by their time."""
    return "seconds" if unit == RUNS else unit


def time_for(work: float, rate: Estimate) -> Estimate:
    value, low, high = rate
    return Estimate(work / value, high and work / high, low and work / low)


def figure_of(cell: Cell) -> Estimate:
    return time_for(HOUR, cell.rate) if cell.unit == RUNS else cell.rate


def rate_entry(cell: Cell, among: Sequence[Cell] = (), style: str = "") -> Entry:
    """A cell's figure or status. If it is the best `among` others, also how many gave none."""
    if not cell.ok:
        entry = Entry(cell.status, style="problem")
        return with_gaps(entry, [cell]) if len(cell.parts) > 1 else entry
    write = plain if cell.unit == RUNS else number
    entry = with_interval(figure_of(cell), write, style).adding(marks_of([cell]))
    return with_count(entry, cell, among)


def with_count(entry: Entry, cell: Cell, among: Sequence[Cell] = ()) -> Entry:
    """With the cell's n if it is pooled, and how many cells gave no figure."""
    if len(cell.parts) > 1:
        entry = entry.adding(f"n={len(cell.samples)}")
    return with_gaps(entry, among or [cell])


def ratio_entry(
    ratio: Estimate | None, sides: Iterable[Cell | None], write: Notation = times, style: str = ""
) -> Entry:
    return with_interval(ratio, write, style).adding(marks_of(sides)) if ratio else ABSENT


def shape_entry(cell: Cell) -> Entry:
    """The number of envs, and after a slash the batch where that is smaller."""
    envs, batch = map(cell.settings.get, SHAPE)
    if envs is None:
        return ABSENT
    return Entry(value_text(envs) + ("" if batch in (None, envs) else f"/{value_text(batch)}"))


def with_gaps(entry: Entry, cells: Iterable[Cell]) -> Entry:
    statuses = [cell.status for cell in gaps_in(cells)]
    if not statuses:
        return entry
    gaps = ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
    return entry.adding(f"({gaps})")


def listed(names: Iterable[object], separator: str = ", ") -> str:
    unique = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(unique) - _LISTED:,} more" if len(unique) > _LISTED else ""
    return separator.join(unique[:_LISTED]) + more


def notes_on(series: Sequence[Series]) -> list[str]:
    cells = [cell for each in series for cell in each.cells]
    notes = [INTERVALS] if any(len(cell.samples) >= MIN_REPEATS for cell in cells) else []
    notes += mark_notes(cells)
    for each in series:
        notes += _gap_notes(each.cells, each.method)
        notes += _mixing_notes(each)
    if any(len({cell.study for cell in each}) > 1 for each in _by_machine(series)):
        notes.append("Figures of one machine come from several studies, so were not interleaved.")
    return list(dict.fromkeys(notes))


def pooling_notes(series: Sequence[Series]) -> list[str]:
    """For a plot, which has no room for them at each point: the n, and what is left out."""
    cells = [cell for each in series for cell in each.cells if cell.ok and len(cell.parts) > 1]
    if not cells:
        return []
    counts = sorted({len(cell.samples) for cell in cells})
    span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    notes = [f"Pooled figures have n={span}."]
    for status, gaps in grouped(gaps_in(cells), lambda cell: cell.status).items():
        notes.append(f"Left out, {len(gaps):,} {status}: {_named(gaps)}.")
    return notes


def pairing_notes(pairs: Iterable[tuple[Cell, Cell | None]]) -> list[str]:
    """Which of these ratios come from turns, and which from whole windows."""
    kinds = grouped(
        ((a, b) for a, b in pairs if b and a is not b and a.ok and b.ok and a.is_ours),
        lambda pair: took_turns(*pair),
    )
    if False not in kinds:
        return [_PAIRED] * bool(kinds)
    reasons = listed(c.whole_windows for pair in kinds[False] for c in pair if c.whole_windows)
    apart = "are from whole windows, not turns" + f" ({reasons})" * bool(reasons)
    if True not in kinds:
        return [f"Ratios {apart}, so the machine's drift widens them."]
    names = listed(f"{cell.method} on {cell.env}" for cell, _ in kinds[False])
    return [_PAIRED, f"Those of {names} {apart}."]


def winner_note(what: str, names: Sequence[str]) -> str:
    """`names` are of the best, and of all that cannot be told from it."""
    if len(names) == 1:
        return f"{what}: {names[0]}."
    return f"{what}: cannot tell among {listed(names, '; ')}."


def mark_notes(cells: Sequence[Cell]) -> list[str]:
    marked = grouped((cell for cell in cells if cell.mark), lambda cell: (cell.mark, cell.caveat))
    notes = [
        f"{mark.strip()} {listed(cell.method for cell in alike)}: "
        + (caveat or "within a tolerance, not bit-exact")
        for (mark, caveat), alike in marked.items()
    ]
    ran = [part for cell in cells for part in cell.parts if part.ok]
    if unsettled := [cell for cell in ran if cell.unsettled]:
        reason = unsettled[0].unsettled
        if any(cell.unsettled != reason for cell in unsettled):
            reason = f"for the first, {reason}"
        notes.append(
            f"{UNSETTLED} {_named(unsettled)}: not the long-run rate: {reason}; "
            "raise duration= or lower num_envs=."
        )
    if continued := [cell for cell in ran if cell.earlier_attempts]:
        notes.append(
            f"{CONTINUED} {_named(continued)}: a run had earlier attempts, and only the last is "
            "timed. If it continued from a checkpoint, the figure is for a part of the work."
        )
    return notes + list(dict.fromkeys(cell.credit for cell in cells if cell.credit))


def _named(cells: Iterable[Cell]) -> str:
    curves = grouped(cells, lambda cell: f"{cell.method} on {cell.env}")
    return listed((f"{name}, {_workers_of(alike)}" for name, alike in curves.items()), "; ")


def _workers_of(cells: Iterable[Cell]) -> str:
    """With their seeds, where those were pooled."""
    names = []
    for workers, alike in grouped(cells, lambda cell: cell.workers).items():
        seeds = listed((cell.pooled_over for cell in alike if cell.pooled_over), "; ")
        names.append(f"{workers} ({seeds})" if seeds else str(workers))
    return f"workers {listed(names)}"


def all_gap_notes(cells: Sequence[Cell]) -> list[str]:
    alike = grouped(gaps_in(cells), lambda cell: (cell.env, cell.method))
    return [note for (_, method), gaps in alike.items() for note in _gap_notes(gaps, method)]


def _gap_notes(cells: Sequence[Cell], method: str) -> list[str]:
    """Why cells have no figure. A reason shared by many is given once."""
    gaps = grouped(gaps_in(cells), lambda cell: (cell.status, cell.reason))
    notes = []
    for (status, reason), alike in gaps.items():
        where = f" on {alike[0].env}, {_workers_of(alike)}"
        if status == "missing" and not alike[0].pooled_over:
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
        notes.append(_SHAPES)
    if drifting := [key for key in varying(list(map(setting_texts, ran))) if key not in SHAPE]:
        notes.append(f"{series.method}: {listed(drifting)} changes with the worker count.")
    most = max(len({part.study_key for part in cell.parts}) for cell in series.cells)
    if most > 1:
        notes.append(f"Repeats of up to {most:,} studies are pooled; --by study keeps them apart.")
    if series.cells[0].kept_apart:
        notes.append(_STUDIES_APART)
    if (code := series.cells[0].code) and f"code={code}" in series.env:
        notes.append("The source files changed between runs; --pool code joins them all the same.")
    if over := series.cells[0].pooled_over:
        axes = " and ".join(re.findall(r"(?:^|, )([^=, ]+)=", over))
        notes.append(f"Each figure is over all values of {axes}.")
    return notes

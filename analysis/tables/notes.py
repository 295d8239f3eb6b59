"""What every table says beside its figures: marks, gaps, and where cells came from."""

import re
from collections.abc import Iterable, Sequence

from envscale.analysis.frame import Row
from envscale.analysis.stats.points import (
    CONTINUED,
    SHAPE,
    SHARED,
    UNSETTLED,
    Point,
    Ratio,
    gaps_in,
    is_shared,
)
from envscale.analysis.stats.series import Series, points_in, qualified
from envscale.study.estimates import LEVEL, MIN_REPEATS
from envscale.study.notation import listed
from envscale.system.groups import grouped

INTERVALS = f"Medians of fresh processes; brackets give {LEVEL:.0%} intervals."
AT_ITS_BEST = "Each side is taken at its best mode, worker count and batch shape for that env."
_PAIRED = "Ratios are paired: their sides took short turns, so the machine's drift cancels."
_SHAPES = (
    "Where several batch shapes were measured, the best is shown; "
    "--by num_envs or --by batch_size shows each."
)
GENERAL_NOTES = (INTERVALS, AT_ITS_BEST, _PAIRED, _SHAPES)  # of the method, not of these figures
_CODE_APART = (
    "The source files changed between runs, or another release of envscale took their digest; "
    "--pool code joins them all the same."
)
_STUDIES_APART = (
    "These studies are not known to have run the same code, as a program's are in a git "
    "repository; --pool study joins them all the same."
)


def notes_on(series: Sequence[Series]) -> list[str]:
    points = points_in(series)
    notes = [INTERVALS] if any(len(point.samples) >= MIN_REPEATS for point in points) else []
    notes += mark_notes(points)
    for each in series:
        notes += gap_notes(each.points, each.method) + _mixing_notes(each)
    studies = {(each.hardware, point.study) for each in series for point in each.curve}
    if len(studies) > len({hardware for hardware, _ in studies}):
        notes.append("Figures of one machine come from several studies, so were not interleaved.")
    return notes


def pooling_notes(points: Sequence[Point]) -> list[str]:
    """For a plot, which has no room for them at each point: the n, and what is left out."""
    pooled = [point for point in points if point.ok and point.is_pooled]
    counts = sorted({len(point.samples) for point in pooled})
    if not counts:
        return []
    span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    notes = [f"Pooled figures have n={span}."]
    for status, gaps in grouped(gaps_in(pooled), lambda cell: cell.status).items():
        notes.append(f"Left out, {len(gaps):,} {status}: {_named(gaps)}.")
    return notes


def pairing_notes(ratios: Iterable[Ratio]) -> list[str]:
    """Which of these ratios come from turns, and which from whole windows."""
    known = [r for r in ratios if r.estimate and r.point is not r.baseline and r.point.is_ours]
    apart = [each for each in known if not each.is_paired]
    if not apart:
        return [_PAIRED] if known else []
    reasons = listed(s.whole_windows for each in apart for s in each.sides if s.whole_windows)
    note = qualified("are from whole windows, not turns", reasons)
    if len(apart) == len(known):
        return [f"Ratios {note}, so the machine's drift widens them."]
    names = listed(f"{each.point.method} on {each.point.env}" for each in apart)
    return [_PAIRED, f"Those of {names} {note}."]


def winner_note(what: str, names: Sequence[str]) -> str:
    """`names` are of the best, and of all that cannot be told from it."""
    if len(names) == 1:
        return f"{what}: {names[0]}."
    return f"{what}: cannot tell among {listed(names, '; ')}."


def mark_notes(points: Sequence[Point]) -> list[str]:
    marked = grouped((each for each in points if each.mark), lambda each: (each.mark, each.caveat))
    notes = [
        f"{mark.strip()} {listed(each.method for each in alike)}: "
        + (caveat or "within a tolerance, not bit-exact")
        for (mark, caveat), alike in marked.items()
    ]
    ran = [cell for point in points for cell in point.ran]
    if unsettled := [cell for cell in ran if cell.unsettled]:
        reason = unsettled[0].unsettled
        if any(cell.unsettled != reason for cell in unsettled):
            reason = f"for the first, {reason}"
        notes.append(
            f"{UNSETTLED} {_named(unsettled)}: not the long-run rate: {reason}; "
            "raise duration= or lower num_envs=."
        )
    if any(map(is_shared, ran)):
        notes.append(
            f"{SHARED} Shared times: with concurrent=true, other runs had the same caches, "
            "memory and disks."
        )
    if continued := [cell for cell in ran if cell.earlier_attempts]:
        notes.append(
            f"{CONTINUED} {_named(continued)}: a run had earlier attempts. If it kept "
            "{checkpoints}, its times are their sum, with each start-up and any work done twice; "
            "otherwise only the last is timed, which may be a part of the work."
        )
    return notes + list(dict.fromkeys(point.credit for point in points if point.credit))


def gap_notes(points: Sequence[Point], label: str = "") -> list[str]:
    """Why cells have no figure. A reason shared by many is given once."""
    gaps = grouped(gaps_in(points), lambda cell: (cell.method, cell.env, cell.status, cell.reason))
    notes = []
    for (method, env, status, reason), alike in gaps.items():
        where = "" if status == "unavailable" else f" on {env}, {_workers_of(alike)}"
        if status == "missing" and not alike[0].pooled_over:
            notes.append(f"missing: {reason}")
        else:
            notes.append(f"{label or method}{where}: {status}: {reason}")
    return notes


def _named(cells: Iterable[Row]) -> str:
    curves = grouped(cells, lambda cell: f"{cell.method} on {cell.env}")
    return listed((f"{name}, {_workers_of(alike)}" for name, alike in curves.items()), "; ")


def _workers_of(cells: Iterable[Row]) -> str:
    """With their seeds, where those were pooled."""
    names = []
    for workers, alike in grouped(cells, lambda cell: cell.workers).items():
        seeds = listed((cell.pooled_over for cell in alike if cell.pooled_over), "; ")
        names.append(f"{workers} ({seeds})" if seeds else str(workers))
    return f"workers {listed(names)}"


def _mixing_notes(series: Series) -> list[str]:
    notes, first = [], series.points[0]
    ran = [point.settings for point in series.points if point.ok]
    if len(ran) > len(series.curve):
        notes.append(_SHAPES)
    changes = (key for each in ran for key in each if each[key] != ran[0].get(key))
    if drifting := [key for key in changes if key not in SHAPE]:
        notes.append(f"{series.method}: {listed(drifting)} changes with the worker count.")
    most = max(len({cell.study_id for cell in point.cells}) for point in series.points)
    if most > 1:
        notes.append(f"Repeats of up to {most:,} studies are pooled; --by study keeps them apart.")
    if first.kept_apart:
        notes.append(_STUDIES_APART)
    if first.code and f"code={first.code}" in series.env:
        notes.append(_CODE_APART)
    if axes := re.findall(r"(?:^|, )([^=, ]+)=", first.pooled_over):
        notes.append(f"Each figure is over all values of {' and '.join(axes)}.")
    return notes

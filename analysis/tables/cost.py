"""What a number of env steps would cost with each setting, and which is cheapest and quickest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from envscale.analysis.cell import HOUR, RUNS, Cell, count_of, marks_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import notes_on, time_for, winner_note, with_count
from envscale.analysis.pairing import contenders
from envscale.analysis.series import Series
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
from envscale.study.notation import number, plain

USUAL_STEPS = 1e9
# What each column multiplies the time by, and what its lowest is called.
_COSTS: dict[str, tuple[Callable[[Cell], int], str]] = {
    "hours": (lambda cell: 1, "Quickest"),
    "node-hours": (lambda cell: cell.nodes, "Cheapest in node-hours"),
    "core-hours": (lambda cell: cell.nodes * cell.cores, "Cheapest in core-hours"),
}
_METHOD = (
    "Node-hours are what whole nodes cost. Core-hours count a core for each worker, up to the "
    "node's cores, as on a shared node. Queueing is left out."
)
_NO_FRAME_SKIP = "A figure needs the frame skip: give the table a column frame_skip."
_NO_STEPS = 'A figure needs the steps of a run: write {"steps": N} to $ENVSCALE_METRICS.'


@dataclass
class _Setting:
    series: Series
    cell: Cell
    label: str  # its method, and its node type where there are several
    row: list[Entry]
    record: Record

    @property
    def name(self) -> str:
        nodes = f" on each of {self.cell.nodes} nodes" * (self.cell.nodes > 1)
        return f"{self.label} at {count_of(self.cell.workers, 'worker')}{nodes}"


def cost(series: Sequence[Series], steps: float | None) -> Table:
    table = Table("cost")
    for members in grouped(series, lambda each: each.subject).values():
        count = steps or (None if members[0].unit == RUNS else USUAL_STEPS)
        settings = _settings(members, count)
        table.sections.append(_section(settings, count))
        table.records += [each.record for each in settings]
    return table


def _settings(members: list[Series], steps: float | None) -> list[_Setting]:
    several_types = len({each.node_type for each in members}) > 1
    settings = []
    for each in members:
        label = f"{each.node_type}: " * several_types + each.label
        for cell in each.points.values():
            row = [Entry(label), Entry(str(cell.nodes)), Entry(str(cell.workers))]
            size = {"nodes": cell.nodes, "cores": cell.cores, "steps": steps}
            settings.append(_Setting(each, cell, label, row, each.record(cell) | size))
    return settings


def _section(settings: list[_Setting], steps: float | None) -> Section:
    first = settings[0].series
    title = f"{first.subject}: cost of " + (f"{number(steps)} env steps" if steps else "one run")
    if all(each.series.node_type == first.node_type for each in settings):
        title += f" on {first.node_type}"
    columns = [Column("method", False), *map(Column, ("nodes", "workers", *_COSTS))]
    section = Section(title, columns, keys=3)
    for name in _COSTS:
        section.notes += _add_cost(name, settings, steps)
    one_node = all(each.cell.nodes == 1 for each in settings)
    for alike in grouped(settings, lambda each: each.label).values():
        section.start_block()
        section.rows += [each.row for each in alike]
    if one_node:
        section.notes.append("On one node, the node-hours are also the time that it takes.")
        for row in section.rows:
            row[1] = row[3] = ABSENT
    if any(each.cell.ok and each.record["hours"] is None for each in settings):
        section.notes.append(_NO_STEPS if first.unit == RUNS else _NO_FRAME_SKIP)
    if steps:
        section.notes.append("The measured rate is taken to hold for that many steps.")
    members = {id(each.series): each.series for each in settings}
    section.notes += [_METHOD, *notes_on(list(members.values()))]
    return section.without_empty_columns()


def _add_cost(name: str, settings: list[_Setting], steps: float | None) -> list[str]:
    """Fills in one column, and says which setting is lowest in it."""
    size_of, lowest = _COSTS[name]
    cells = [_jobs_per_hour(each.cell, steps, size_of(each.cell)) for each in settings]
    owners = {id(cell): each for cell, each in zip(cells, settings, strict=True) if cell}
    best = {id(cell): owners[id(cell)] for cell in contenders([cell for cell in cells if cell])}
    key = name.replace("-", "_")
    for each, cell in zip(settings, cells, strict=True):
        hours = time_for(1, cell.rate) if cell else None
        wins = id(cell) in best and len(best) == 1 and len(owners) > 1
        if hours is None:
            entry = Entry("no steps" if each.cell.ok else each.cell.status, style="problem")
        else:
            entry = with_interval(hours, plain, "best" if wins else "")
            entry = entry.adding(marks_of([each.cell]))
            if name == "node-hours":  # The one column that is always shown.
                entry = with_count(entry, each.cell)
        each.row.append(entry)
        each.record |= estimate_fields(key, hours) | {f"{key}_may_be_lowest": id(cell) in best}
    return [winner_note(lowest, [each.name for each in best.values()])] if len(owners) > 1 else []


def _jobs_per_hour(cell: Cell, steps: float | None, size: int) -> Cell | None:
    """The cell's rate in whole jobs for an hour of cost, so that the cheapest is the fastest."""
    if not cell.ok or (steps and not cell.steps_per_second):
        return None
    jobs = (cell.steps_per_second or 0) / cell.rate.value * HOUR / steps if steps else 1
    return replace(cell, samples=tuple(sample * jobs / size for sample in cell.samples))

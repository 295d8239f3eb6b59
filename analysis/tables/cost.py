"""The table `cost`: what a number of env steps takes with each setting, and which takes least."""

from collections.abc import Sequence

from envscale.analysis.cell import HOUR, RUNS
from envscale.analysis.stats.points import Point, contenders, marks_of
from envscale.analysis.stats.series import Series
from envscale.analysis.tables.notes import notes_on, winner_note
from envscale.analysis.tables.table import (
    Entry,
    Table,
    Value,
    estimate_fields,
    with_count,
    with_interval,
)
from envscale.study.notation import number, plain
from envscale.system.groups import grouped
from envscale.system.text import counted

_USUAL_STEPS = 1e9
_LOWEST = {
    "hours": "Quickest",
    "node-hours": "Cheapest in node-hours",
    "core-hours": "Cheapest in core-hours",
}
_METHOD = (
    "Node-hours are what whole nodes cost. Core-hours count a core for each worker, up to the "
    "node's cores, as on a shared node. Queueing is left out."
)
_NO_FRAME_SKIP = "A figure needs the frame skip: give the table a column frame_skip."
_NO_STEPS = 'A figure needs the steps of a run: write {"steps": N} to $ENVSCALE_METRICS.'


def cost(series: Sequence[Series], steps: float | None) -> Table:
    table = Table()
    for members in grouped(series, lambda each: each.subject).values():
        _add_subject(table, members, steps or (None if members[0].unit == RUNS else _USUAL_STEPS))
    return table


def _add_subject(table: Table, members: list[Series], steps: float | None) -> None:
    first = members[0]
    is_one_type = all(each.node_type == first.node_type for each in members)
    title = f"{first.subject}: cost of " + (f"{number(steps)} env steps" if steps else "one run")
    title += f" on {first.node_type}" if is_one_type else ""
    section = table.section(title, ("method", "nodes", "workers", *_LOWEST), keys=3)
    rows: dict[Point, list[Value]] = {}
    records, names = {}, {}
    for each in members:
        label = each.label if is_one_type else f"{each.node_type}: {each.label}"
        for point in each.by_workers:
            rows[point] = [label, point.nodes, point.workers]
            size = {"nodes": point.nodes, "cores": _cores(point), "steps": steps}
            records[point] = each.record(point) | size
            names[point] = f"{label} at {counted(point.workers, 'worker')}"
            names[point] += f" on each of {point.nodes} nodes" if point.nodes > 1 else ""
    priced = [point for point in rows if point.ok and (point.steps_per_second or not steps)]
    for column, lowest in _LOWEST.items():
        jobs = {point: _jobs_per_hour(point, steps, column) for point in priced}
        owners = {job: point for point, job in jobs.items()}
        best = dict.fromkeys(owners[job] for job in contenders(owners))
        key = column.replace("-", "_")
        for point, row in rows.items():
            hours = jobs[point].rate.inverse() if point in jobs else None
            records[point] |= estimate_fields(key, hours) | {f"{key}_may_be_lowest": point in best}
            entry = Entry("no steps" if point.ok else point.status, style="problem")
            if hours:
                wins = point in best and len(best) == 1 and len(priced) > 1
                entry = with_interval(hours, plain, wins).adding(marks_of([point]))
            row.append(with_count(entry, point) if hours and column == "hours" else entry)
        if len(priced) > 1:
            section.notes.append(winner_note(lowest, [names[point] for point in best]))
    section.rows += rows.values()
    if all(point.nodes == 1 for point in rows):
        section.notes.append("On one node, the hours are also the node-hours.")
        for row in section.rows:
            row[1] = row[4] = None
    table.records += records.values()
    if len(priced) < sum(point.ok for point in rows):
        section.notes.append(_NO_STEPS if first.unit == RUNS else _NO_FRAME_SKIP)
    if steps:
        section.notes.append("The measured rate is taken to hold for that many steps.")
    section.notes += [_METHOD, *notes_on(members)]


def _cores(point: Point) -> int:
    """On each node. Two workers on one core's hardware threads pay for one."""
    return int(min(point.workers, point.node_cores or point.workers))


def _jobs_per_hour(point: Point, steps: float | None, column: str) -> Point:
    """Its rate in whole jobs for an hour of that cost, so that the cheapest is the fastest."""
    size = {"hours": 1, "node-hours": point.nodes, "core-hours": point.nodes * _cores(point)}
    jobs = (point.steps_per_second or 0) / point.rate.value * HOUR / steps if steps else 1
    factor = jobs / size[column]
    return Point([cell._replace(rate=[rate * factor for rate in cell.rate]) for cell in point.ran])

"""The table `cost`: what a number of env steps takes with each setting, and which takes least."""

from collections.abc import Iterator, Sequence

from envscale.analysis.cell import HOUR, RUNS
from envscale.analysis.stats.points import Point, contenders
from envscale.analysis.stats.series import Series
from envscale.analysis.tables.notes import winner_note
from envscale.analysis.tables.table import Entry, PointRow, Section, estimate_fields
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


def cost(series: Sequence[Series], steps: float | None) -> Iterator[Section]:
    for members in grouped(series, lambda each: each.subject).values():
        yield _section(members, steps or (None if members[0].unit == RUNS else _USUAL_STEPS))


def _section(members: list[Series], steps: float | None) -> Section:
    first, rows = members[0], []
    is_one_type = all(each.node_type == first.node_type for each in members)
    title = f"{first.subject}: cost of " + (f"{number(steps)} env steps" if steps else "one run")
    title += f" on {first.node_type}" if is_one_type else ""
    for each in members:
        label = each.label if is_one_type else f"{each.node_type}: {each.label}"
        for point in each.by_workers:
            row = PointRow(each, point, method=label, nodes=point.nodes, workers=point.workers)
            row.fields = {"nodes": point.nodes, "cores": _cores(point), "steps": steps}
            rows.append(row)
    notes = [note for column in _LOWEST for note in _add_column(rows, steps, column)]
    if all(row.point.nodes == 1 for row in rows):
        notes.append("On one node, the hours are also the node-hours.")
        for row in rows:
            row.entries |= {"nodes": None, "node-hours": None}
    if any(row.point.ok and not row.fields["hours"] for row in rows):
        notes.append(_NO_STEPS if first.unit == RUNS else _NO_FRAME_SKIP)
    if steps:
        notes.append("The measured rate is taken to hold for that many steps.")
    return Section(title, rows, [*notes, _METHOD], keys=3).explained(members)


def _add_column(rows: list[PointRow], steps: float | None, column: str) -> list[str]:
    """Returns the note that names the lowest, if there are several."""
    ran = (row.point for row in rows if row.point.ok)
    jobs = {p: _jobs_per_hour(p, steps, column) for p in ran if p.steps_per_second or not steps}
    best, names, key = set(contenders(jobs.values())), [], column.replace("-", "_")
    for row in rows:
        point, job = row.point, jobs.get(row.point)
        hours = job.rate.inverse() if job else None
        row.fields |= estimate_fields(key, hours) | {f"{key}_may_be_lowest": job in best}
        entry = Entry("no steps" if point.ok else point.status, style="problem")
        if hours:
            entry = Entry.of(hours, plain, best == {job} and len(jobs) > 1).with_marks(point)
        row.entries[column] = entry
        if job in best:
            nodes = f" on each of {point.nodes} nodes" if point.nodes > 1 else ""
            names.append(f"{row.entries['method']} at {counted(point.workers, 'worker')}{nodes}")
    return [winner_note(_LOWEST[column], names)] if len(jobs) > 1 else []


def _cores(point: Point) -> int:
    """On each node. Two workers on one core's hardware threads pay for one."""
    return int(min(point.workers, point.node_cores or point.workers))


def _jobs_per_hour(point: Point, steps: float | None, column: str) -> Point:
    """Its rate in whole jobs for an hour of that cost, so that the cheapest is the fastest."""
    size = {"hours": 1, "node-hours": point.nodes, "core-hours": point.nodes * _cores(point)}
    jobs = (point.steps_per_second or 0) / point.rate.value * HOUR / steps if steps else 1
    factor = jobs / size[column]
    return Point([cell._replace(rate=[rate * factor for rate in cell.rate]) for cell in point.ran])

"""The table `slow`: each node of `slurm.nodelist` against the others of its kind."""

from collections.abc import Hashable, Iterator, Sequence

from envscale.analysis.stats.points import Point, gaps_in
from envscale.analysis.stats.series import Series, points_in
from envscale.analysis.stats.slow_nodes import TOLERANCE, against_the_others
from envscale.analysis.tables.notes import mark_notes
from envscale.analysis.tables.table import Entry, Row, Section, estimate_fields
from envscale.study.estimates import LEVEL, Estimate, verdict
from envscale.study.notation import percent
from envscale.system.groups import grouped, split_by

NODE = "slurm.nodelist"

_METHOD = (
    "Each node's speed is set against the median of the others with its CPU, and shown for its "
    f"worst cell. The intervals hold all together, at {LEVEL:.0%}. A node is slow if its whole "
    f"interval lies below {1 - TOLERANCE:.0%}, and ok if all of its intervals lie above that."
)
_TOO_FEW = "An interval needs repeats=2 or more, or --pool seed, and another node with that CPU."


def slow_nodes(series: Sequence[Series]) -> Iterator[Section]:
    points = [point for point in points_in(series) if NODE in point.settings]
    shares = _shares([point for point in points if point.ok])
    rows = [_row(node, own, shares) for node, own in grouped(points, _node).items()]
    rows.sort(key=lambda row: row.fields["speed"] or 0)
    slow = [row.fields["node"] for row in rows if row.fields["verdict"] == "slow"]
    notes = [f"Slow: {', '.join(slow)}." if slow else "No node is known to be slow.", _METHOD]
    notes += [f"{_node(p)}: {cell.status}: {cell.reason}" for p in points for cell in p.gaps]
    if any(point.ok and shares.get(point, Estimate(1)).low is None for point in points):
        notes.append(_TOO_FEW)
    if rows:
        yield Section("Nodes, the slowest first", rows, notes + mark_notes(points))


def _node(point: Point) -> str:
    return str(point.settings[NODE])


def _work(point: Point) -> Hashable:
    settings = sorted((key, repr(value)) for key, value in point.settings.items() if key != NODE)
    return point.cpu_model, point.env_label, point.method, point.workers, *settings


def _shares(points: Sequence[Point]) -> dict[Point, Estimate]:
    shares: dict[Point, Estimate] = {}
    for alike in split_by(points, _work):
        nodes = grouped(alike, _node)
        if len(nodes) > 1:
            rates = {node: [r for p in own for r in p.samples] for node, own in nodes.items()}
            found = against_the_others(rates, len(points))
            shares |= {point: found[_node(point)] for point in alike}
    return shares


def _row(node: str, points: Sequence[Point], shares: dict[Point, Estimate]) -> Row:
    known = {point: shares[point] for point in points if point in shares}
    slow = [point for point in known if verdict(known[point], TOLERANCE) == "slower"]
    worst = min(slow or known, key=lambda point: known[point].value, default=None)
    lowest = min((share.low or 0 for share in known.values()), default=0)
    if slow:
        finding = "slow"
    elif gaps := [cell for cell in gaps_in(points) if cell.status != "unavailable"]:
        finding = "failed" if any(cell.status == "failed" for cell in gaps) else gaps[0].status
    else:
        finding = "ok" if lowest > 1 - TOLERANCE else "cannot tell"
    entries = {
        "node": node,
        "verdict": Entry(finding, style="" if finding in ("ok", "cannot tell") else "problem"),
        "speed": worst and Entry.of(known[worst], percent).with_marks(worst),
        "cell": worst and worst.name,
    }
    fields = {"node": node, "verdict": finding, "cell": entries["cell"]}
    return Row(entries, fields | estimate_fields("speed", known[worst] if worst else None))

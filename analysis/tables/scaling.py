"""Speed-up and efficiency, by workers and by nodes."""

from collections.abc import Sequence

from envscale.analysis.cell import Cell
from envscale.analysis.identity import grouped
from envscale.analysis.notes import (
    figure_title,
    notes_on,
    pairing_notes,
    rate_entry,
    ratio_entry,
    shape_entry,
)
from envscale.analysis.pairing import efficiency_of, ratio_of
from envscale.analysis.series import SHAPE, Panel, Series, panels, qualified
from envscale.analysis.table import (
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
)
from envscale.analysis.tables.usage import poor_scaling_notes
from envscale.study.notation import percent

_SPEEDUP = (
    "Speed-up is over the method's own fewest {0}; efficiency is the speed-up as a share of the "
    "growth in {0}."
)


def scaling(series: Sequence[Series]) -> Table:
    table = Table("scaling")
    for panel in panels(series):
        unit = figure_title(panel.unit)
        columns = map(Column, ("workers", "envs", unit, "speed-up", "efficiency"))
        section = Section(
            panel.title(f"{unit} by workers"), [Column("method", False), *columns], keys=2
        )
        for each in panel.series:
            section.start_block()
            _add_curve(each, panel, section, table.records)
        pairs = ((cell, each.curve[0]) for each in panel.series for cell in each.curve)
        section.notes += [_SPEEDUP.format("workers"), *pairing_notes(pairs)]
        section.notes += poor_scaling_notes(panel)
        if any("/" in row[2].text for row in section.rows):
            section.notes.append("Envs of 6/2 are 6 in all, stepped in batches of 2.")
        section.notes += notes_on(panel.series)
        table.sections.append(section.without_empty_columns())
    return table


def _add_curve(series: Series, panel: Panel, section: Section, records: list[Record]) -> None:
    first = next(iter(series.curve), series.best)
    shapes = grouped(series.cells, lambda cell: cell.workers)
    for workers, cell in series.points.items():
        entries, fields = _gain(cell, first, workers / first.workers)
        row = [Entry(series.label), Entry(str(workers)), shape_entry(cell)]
        section.rows.append([*row, rate_entry(cell, shapes[workers]), *entries])
        records.append(
            {
                **series.record(cell, first, panel.loop),
                **{key: cell.settings.get(key) for key in SHAPE},
                **fields,
                **estimate_fields("vs_forloop", ratio_of(cell, panel.loop)),
            }
        )


def _gain(cell: Cell, first: Cell, growth: float) -> tuple[list[Entry], Record]:
    speedup = ratio_of(cell, first)
    efficiency = efficiency_of(speedup, growth)
    fields = estimate_fields("speedup", speedup) | estimate_fields("efficiency", efficiency)
    sides = [cell, first]
    return [ratio_entry(speedup, sides), ratio_entry(efficiency, sides, percent)], fields


def nodes(series: Sequence[Series]) -> Table:
    table = Table("nodes", when_empty="it needs two node counts; run with nodes=1,2,4")
    for members in grouped(series, lambda each: (each.node_type, each.subject)).values():
        points = [(each, cell) for each in members for cell in each.points.values()]
        curves = grouped(points, lambda point: (point[0].method, point[1].workers)).values()
        if not (swept := [curve for curve in curves if len({c.nodes for _, c in curve}) > 1]):
            continue
        unit, pairs = figure_title(members[0].unit), []
        title = f"{members[0].subject}: {unit} by nodes of {members[0].node_type}"
        columns = map(Column, ("nodes", unit, "speed-up", "efficiency"))
        section = Section(title, [Column("method", False), *columns], keys=2)
        for curve in swept:
            section.start_block()
            curve.sort(key=lambda point: point[1].nodes)
            first = next((cell for _, cell in curve if cell.ok), curve[0][1])
            for each, cell in curve:
                entries, fields = _gain(cell, first, cell.nodes / first.nodes)
                name = qualified(each.label, f"workers={cell.workers}")
                section.rows.append(
                    [Entry(name), Entry(str(cell.nodes)), rate_entry(cell), *entries]
                )
                table.records.append(each.record(cell, first) | {"nodes": cell.nodes} | fields)
                pairs.append((cell, first))
        section.notes = [_SPEEDUP.format("nodes"), "Workers are counted on each node."]
        section.notes += [*pairing_notes(pairs), *notes_on(members)]
        table.sections.append(section)
    return table

"""Figures by worker count: throughput, one env alone, and a method's own measures."""

from collections.abc import Sequence
from dataclasses import replace

from envscale.analysis.cell import Cell, value_text
from envscale.analysis.series import SHAPE, Series, grouped, panels
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
    number,
    percent,
    times,
    with_interval,
)
from envscale.analysis.tables.notes import notes_on, plain_python, rate_entry, ratio_of

_SPEEDUP = (
    "Speed-up is over the method's own fewest workers; efficiency is the speed-up as a share of "
    "the growth in workers. The for-loop is taken at its best."
)


def title_of(panel: Sequence[Series], what: str) -> str:
    return f"{panel[0].subject}: {what} on {panel[0].hardware}"


def scaling(series: Sequence[Series]) -> Table:
    table = Table("scaling")
    for panel in panels(series):
        unit = panel[0].unit
        columns = map(Column, ("workers", "envs", unit, "speed-up", "efficiency", "vs for-loop"))
        section = Section(
            title_of(panel, f"{unit} by workers"), [Column("method", False), *columns]
        )
        section.notes = [_SPEEDUP, *notes_on(panel)]
        loop = plain_python(panel)
        for each in panel:
            section.start_block()
            _add_curve(each, loop, section, table.records)
        table.sections.append(section.without_empty_columns())
    return table


def _add_curve(series: Series, loop: Cell | None, section: Section, records: list[Record]) -> None:
    first = next(iter(series.curve), None)
    shapes = grouped(series.cells, lambda cell: cell.workers)
    for workers, cell in series.points.items():
        speedup, over_loop = ratio_of(cell, first), ratio_of(cell, loop)
        efficiency = speedup.value * first.workers / workers if speedup and first else None
        section.rows.append(
            [
                Entry(series.label),
                Entry(str(workers)),
                _shape_entry(cell),
                rate_entry(cell, shapes[workers]),
                Entry(times(speedup.value)) if speedup else ABSENT,
                Entry(percent(efficiency)) if efficiency else ABSENT,
                with_interval(over_loop) if over_loop else ABSENT,
            ]
        )
        records.append(
            {
                **series.record(cell),
                **{key: cell.settings.get(key) for key in SHAPE},
                **estimate_fields("speedup", speedup),
                "efficiency": efficiency,
                **estimate_fields("vs_forloop", over_loop),
            }
        )


def _shape_entry(cell: Cell) -> Entry:
    envs, batch = map(cell.settings.get, SHAPE)
    if envs is None:
        return ABSENT
    return Entry(value_text(envs), "" if batch in (None, envs) else f"batch {value_text(batch)}")


def single(series: Sequence[Series]) -> Table:
    table = Table("single", when_empty="no cell has one env; run with workers=1 num_envs=1")
    alone = [
        replace(each, cells=cells) for each in series if (cells := list(filter(_alone, each.cells)))
    ]
    for hardware, members in grouped(alone, lambda each: each.hardware).items():
        columns = [Column("env", False), Column("method", False), Column(members[0].unit)]
        columns += [Column("µs per step"), Column("vs plain Python")]
        section = Section(f"One env on {hardware}", columns, notes=notes_on(members))
        for panel in panels(members):
            section.start_block()
            for each in panel:
                cell = each.best
                speedup = ratio_of(cell, plain_python(panel))
                step = cell.frame_skip / cell.rate.value if cell.ok and cell.frame_skip else None
                row = [Entry(each.subject), Entry(each.label), rate_entry(cell, each.cells)]
                row.append(Entry(number(step * 1e6)) if step else ABSENT)
                section.rows.append([*row, with_interval(speedup) if speedup else ABSENT])
                fields = {"seconds_per_step": step, **estimate_fields("vs_forloop", speedup)}
                table.records.append(each.record(cell) | fields)
        table.sections.append(section.without_empty_columns())
    return table


def _alone(cell: Cell) -> bool:
    """Where a table gives no number of envs, one worker has one env unless it is asynchronous."""
    envs = cell.settings.get("num_envs", None if cell.method.endswith(("async", "numa")) else 1)
    return cell.workers == 1 and envs == 1


def measures(series: Sequence[Series]) -> Table:
    table = Table("measures", when_empty="no method here has measures of its own")
    for each in series:
        names = list(dict.fromkeys(name for cell in each.cells for name in cell.measures))
        if not names:
            continue
        columns = map(Column, ("workers", "envs", each.unit, *names))
        section = Section(title_of([each], each.label), [*columns], notes=notes_on([each]))
        for cell in each.cells:
            medians = cell.measure_medians()
            row = [Entry(str(cell.workers)), _shape_entry(cell), rate_entry(cell)]
            section.rows.append(row + [_measure_entry(cell, name) for name in names])
            fields = {f"measure.{name}": value for name, value in medians.items()}
            table.records.append(each.record(cell) | fields)
        section.notes.append("A measure is the median of the repeats, with (lowest to highest).")
        table.sections.append(section.without_empty_columns())
    return table


def _measure_entry(cell: Cell, name: str) -> Entry:
    values = cell.finite(name)
    if not values:
        return ABSENT
    low, high = number(min(values)), number(max(values))
    return Entry(number(cell.measure_medians()[name]), f"({low} to {high})" if low != high else "")

"""One env on one worker, against plain Python."""

from collections.abc import Sequence
from dataclasses import replace

from envscale.analysis.cell import Cell
from envscale.analysis.identity import grouped
from envscale.analysis.notes import figure_title, notes_on, pairing_notes, rate_entry, ratio_entry
from envscale.analysis.pairing import ratio_of
from envscale.analysis.series import Series, panels
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Section,
    Table,
    estimate_fields,
)
from envscale.study.notation import plain


def single(series: Sequence[Series]) -> Table:
    table = Table("single", when_empty="no cell has one env; run with workers=1 num_envs=1")
    alone = [
        replace(each, cells=cells) for each in series if (cells := list(filter(_alone, each.cells)))
    ]
    for hardware, members in grouped(alone, lambda each: each.hardware).items():
        columns = [Column("env", False), Column("method", False)]
        columns += map(Column, (figure_title(members[0].unit), "µs per step", "vs plain Python"))
        section, pairs = Section(f"One env on {hardware}", columns, keys=2), []
        for panel in panels(members):
            section.start_block()
            for each in panel.series:
                cell = each.best
                speedup = ratio_of(cell, panel.loop)
                step = 1 / steps if (steps := cell.steps_per_second) else None
                row = [Entry(each.subject), Entry(each.label), rate_entry(cell, each.cells)]
                row.append(Entry(plain(step * 1e6)) if step else ABSENT)
                section.rows.append([*row, ratio_entry(speedup, [cell, panel.loop])])
                fields = {"seconds_per_step": step, **estimate_fields("vs_forloop", speedup)}
                table.records.append(each.record(cell, panel.loop) | fields)
                pairs.append((cell, panel.loop))
        section.notes = [*pairing_notes(pairs), *notes_on(members)]
        table.sections.append(section.without_empty_columns())
    return table


def _alone(cell: Cell) -> bool:
    """Where a table gives no number of envs, one worker has one env unless it is asynchronous."""
    envs = cell.settings.get("num_envs", None if cell.method.endswith(("async", "numa")) else 1)
    return cell.workers == 1 and envs == 1

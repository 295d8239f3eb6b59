"""Each method's best figure on each machine."""

from collections.abc import Sequence

from envscale.analysis.estimates import Estimate
from envscale.analysis.series import Series, grouped, leader, method_order
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
    times,
    with_interval,
)
from envscale.analysis.tables.notes import notes_on, plain_python, rate_entry, ratio_of


def overview(series: Sequence[Series]) -> Table:
    table = Table("overview")
    for subject, members in grouped(series, lambda each: each.subject).items():
        machines = grouped(members, lambda each: each.hardware)
        build = _one_machine if len(machines) == 1 else _several_machines
        section = build(f"{subject}: best {members[0].unit}", machines)
        section.notes[:0] = notes_on(members)
        table.sections.append(section)
        table.records += [_record(each, panel) for panel in machines.values() for each in panel]
    return table


def _one_machine(title: str, machines: dict[str, list[Series]]) -> Section:
    [(hardware, panel)] = machines.items()
    columns = [Column("method", False), Column(panel[0].unit), Column("workers")]
    has_loop = plain_python(panel) is not None
    section = Section(f"{title} on {hardware}", columns + [Column("vs for-loop")] * has_loop)
    for each in panel:
        row = [Entry(each.label), _figure(each, panel)]
        row.append(Entry(str(each.best.workers)) if each.best.ok else ABSENT)
        if has_loop:
            speedup = _speedup(each, panel)
            row.append(with_interval(speedup) if speedup else ABSENT)
        section.rows.append(row)
    return section


def _several_machines(title: str, machines: dict[str, list[Series]]) -> Section:
    section = Section(title, [Column("method", False), *map(Column, machines)])
    members = (each for panel in machines.values() for each in panel)
    ordered = sorted(members, key=lambda each: method_order(each.name))
    for method, across in grouped(ordered, lambda each: each.method).items():
        marks = across[0].marks if len({each.marks for each in across}) == 1 else ""
        entries = dict.fromkeys(machines, ABSENT)
        for each in across:
            entry = _figure(each, machines[each.hardware])
            if speedup := _speedup(each, machines[each.hardware]):
                entry = entry.adding(f"({times(speedup.value)})")
                section.notes = ["In parentheses: the speed-up over that machine's for-loop."]
            entries[each.hardware] = entry if marks else entry.adding(each.marks.strip())
        section.rows.append([Entry(method + marks), *entries.values()])
    return section


def _figure(series: Series, panel: list[Series]) -> Entry:
    wins = len(panel) > 1 and series is leader(panel)
    return rate_entry(series.best, series.cells, "best" if wins else "")


def _speedup(series: Series, panel: list[Series]) -> Estimate | None:
    return ratio_of(series.best, plain_python(panel))


def _record(series: Series, panel: list[Series]) -> Record:
    return {
        **series.record(series.best),
        **estimate_fields("vs_forloop", _speedup(series, panel)),
        "cells": len(series.cells),
        "cells_without_figure": sum(not cell.ok for cell in series.cells),
    }

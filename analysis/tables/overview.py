"""Each method's best figure on each machine."""

from collections.abc import Sequence

from envscale.analysis.cell import FRAMES, gaps_in, marks_of
from envscale.analysis.identity import grouped
from envscale.analysis.notes import (
    figure_title,
    notes_on,
    pairing_notes,
    rate_entry,
    ratio_entry,
    winner_note,
)
from envscale.analysis.pairing import ratio_of
from envscale.analysis.series import PLAIN_PYTHON, Panel, Series, method_order, panels
from envscale.analysis.table import (
    ABSENT,
    Column,
    Entry,
    Record,
    Section,
    Table,
    estimate_fields,
)
from envscale.study.estimates import Estimate
from envscale.study.notation import number, times

_MACHINES_ACROSS = 8


def overview(series: Sequence[Series]) -> Table:
    table = Table("overview")
    for machines in grouped(panels(series), lambda panel: panel.subject).values():
        if 1 < len(machines) <= _MACHINES_ACROSS:
            table.sections.append(_several_machines(machines))
        else:
            table.sections += map(_one_machine, machines)
        table.records += [_record(each, panel) for panel in machines for each in panel.series]
    return table


def _one_machine(panel: Panel) -> Section:
    unit, baseline = figure_title(panel.unit), panel.baseline
    rival = baseline.method.replace(PLAIN_PYTHON, "for-loop") if baseline else ""
    titles = ("workers", unit, "steps/s", f"vs {rival}")
    section = Section(panel.title(f"best {unit}"), [Column("method", False), *map(Column, titles)])
    for each in panel.series:
        cell = each.best
        steps = cell.steps_per_second if cell.unit == FRAMES and cell.frame_skip != 1 else None
        section.rows.append(
            [
                Entry(each.label),
                Entry(str(cell.workers)) if cell.ok else ABSENT,
                _figure(each, panel),
                Entry(number(steps)) if steps else ABSENT,
                ratio_entry(_speedup(each, panel), [cell, baseline.best if baseline else None]),
            ]
        )
    if baseline:
        section.notes += _verdict(panel)
        section.notes += pairing_notes((each.best, baseline.best) for each in panel.series)
    section.notes += notes_on(panel.series)
    return section.without_empty_columns()


def _verdict(panel: Panel) -> list[str]:
    if not panel.contenders[0].best.rate.low:
        return []
    if not (winner := panel.winner):
        return [winner_note("Fastest", [each.method for each in panel.contenders])]
    others = (each for each in panel.series if each is not winner and each.best.ok)
    second = max(others, key=lambda each: each.best.rate.value)
    lead = ratio_of(winner.best, second.best)
    assert lead is not None
    ratio = times.whole(lead) + marks_of([winner.best, second.best])
    return [winner_note("Fastest", [f"{winner.method}, at {ratio} {second.method}"])]


def _several_machines(machines: list[Panel]) -> Section:
    title = f"{machines[0].subject}: best {figure_title(machines[0].unit)}"
    members = [each for panel in machines for each in panel.series]
    places = {panel.hardware: panel for panel in machines}
    section = Section(title, [Column("method", False), *map(Column, places)])
    ordered = sorted(members, key=lambda each: method_order(each.name))
    for method, across in grouped(ordered, lambda each: each.method).items():
        marks = across[0].marks if len({each.marks for each in across}) == 1 else ""
        figures, speedups = dict.fromkeys(places, ABSENT), dict.fromkeys(places, Entry(""))
        for each in across:
            panel = places[each.hardware]
            entry = _figure(each, panel)
            figures[each.hardware] = entry if marks else entry.adding(each.marks.strip())
            if each.best is not panel.loop and (speedup := ratio_of(each.best, panel.loop)):
                speedups[each.hardware] = ratio_entry(speedup, [each.best, panel.loop])
        section.start_block()
        section.rows.append([Entry(method + marks), *figures.values()])
        if any(entry.text for entry in speedups.values()):
            section.rows.append([Entry("  vs for-loop", style="detail"), *speedups.values()])
    pairs = ((each.best, places[each.hardware].loop) for each in members)
    section.notes = [*pairing_notes(pairs), *notes_on(members)]
    return section


def _figure(series: Series, panel: Panel) -> Entry:
    return rate_entry(series.best, series.cells, "best" if series is panel.winner else "")


def _speedup(series: Series, panel: Panel) -> Estimate | None:
    return ratio_of(series.best, panel.baseline.best) if panel.baseline else None


def _record(series: Series, panel: Panel) -> Record:
    return {
        **series.record(series.best, panel.baseline.best if panel.baseline else None),
        **estimate_fields("vs_forloop", ratio_of(series.best, panel.loop)),
        "baseline": panel.baseline.method if panel.baseline else None,
        **estimate_fields("vs_baseline", _speedup(series, panel)),
        "fastest": series is panel.winner,
        "cells": sum(len(cell.parts) for cell in series.cells),
        "cells_without_figure": len(gaps_in(series.cells)),
    }

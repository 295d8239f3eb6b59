"""The tables `overview` and `single`: each method's best figure, and that of one env alone."""

from collections.abc import Sequence

from envscale.analysis.cell import FRAMES
from envscale.analysis.stats.points import Point, gaps_in, marks_of, ratio_of
from envscale.analysis.stats.series import (
    PLAIN_PYTHON,
    Panel,
    Series,
    fastest,
    method_order,
    panels,
)
from envscale.analysis.tables.notes import notes_on, pairing_notes, winner_note
from envscale.analysis.tables.table import (
    Record,
    Table,
    Value,
    estimate_fields,
    figure_entry,
    figure_title,
    rate_entry,
    ratio_entry,
)
from envscale.study.notation import number, plain, times
from envscale.system.groups import grouped

_MACHINES_ACROSS = 8


def overview(found: Sequence[Panel]) -> Table:
    table = Table()
    for machines in grouped(found, lambda panel: panel.subject).values():
        if 1 < len(machines) <= _MACHINES_ACROSS:
            _add_machines(table, machines)
        else:
            for panel in machines:
                _add_machine(table, panel)
        table.records += [_record(each, panel) for panel in machines for each in panel.series]
    return table


def _add_machine(table: Table, panel: Panel) -> None:
    unit, baseline = figure_title(panel.unit), panel.baseline.best if panel.baseline else None
    name = panel.baseline.method.replace(PLAIN_PYTHON, "for-loop") if panel.baseline else ""
    titles = ("method", "workers", unit, "steps/s", f"vs {name}")
    section = table.section(panel.title(f"best {unit}"), titles)
    for each in panel.series:
        best = each.best
        steps = best.steps_per_second if best.unit == FRAMES and best.frame_skip != 1 else None
        rate = rate_entry(best, each.points, each is panel.winner)
        speedup = ratio_entry(ratio_of(best, baseline), [best, baseline])
        workers = best.workers if best.ok else None
        section.rows.append([each.label, workers, rate, figure_entry(steps, number), speedup])
    if baseline and panel.contenders[0].best.rate.low:
        section.notes.append(winner_note("Fastest", _fastest_names(panel)))
    section.notes += pairing_notes((each.best, baseline) for each in panel.series)
    section.notes += notes_on(panel.series)


def _fastest_names(panel: Panel) -> list[str]:
    """A winner's comes with its lead."""
    if not (winner := panel.winner):
        return [each.method for each in panel.contenders]
    second = fastest(each for each in panel.series if each is not winner)
    lead = ratio_of(winner.best, second.best)
    assert lead is not None
    marks = marks_of([winner.best, second.best])
    return [f"{winner.method}, at {times.whole(lead)}{marks} {second.method}"]


def _add_machines(table: Table, machines: list[Panel]) -> None:
    title = f"{machines[0].subject}: best {figure_title(machines[0].unit)}"
    places = {panel.hardware: panel for panel in machines}
    section = table.section(title, ["method", *places])
    members = sorted((each for panel in machines for each in panel.series), key=method_order)
    for method, across in grouped(members, lambda each: each.method).items():
        marks = across[0].marks if len({each.marks for each in across}) == 1 else ""
        rates: dict[str, Value] = dict.fromkeys(places)
        speedups: dict[str, Value] = dict.fromkeys(places, "")
        for each in across:
            panel, best = places[each.hardware], each.best
            rate = rate_entry(best, each.points, each is panel.winner)
            rates[each.hardware] = rate if marks else rate.adding(each.marks.strip())
            if best is not panel.loop:
                speedups[each.hardware] = ratio_entry(
                    ratio_of(best, panel.loop), [best, panel.loop]
                )
        section.rows.append([method + marks, *rates.values()])
        if any(speedups.values()):
            section.rows.append(["  vs for-loop", *speedups.values()])
    section.notes += pairing_notes((each.best, places[each.hardware].loop) for each in members)
    section.notes += notes_on(members)


def _record(series: Series, panel: Panel) -> Record:
    baseline = panel.baseline.best if panel.baseline else None
    return {
        **series.record(series.best, baseline),
        **estimate_fields("vs_forloop", ratio_of(series.best, panel.loop)),
        "baseline": panel.baseline.method if panel.baseline else None,
        **estimate_fields("vs_baseline", ratio_of(series.best, baseline)),
        "fastest": series is panel.winner,
        "cells": sum(len(point.cells) for point in series.points),
        "cells_without_figure": len(gaps_in(series.points)),
    }


def single(series: Sequence[Series]) -> Table:
    table = Table(when_empty="no cell has one env; run with workers=1 num_envs=1")
    chosen = (list(filter(_has_one_env, each.points)) for each in series)
    alone = [Series(points) for points in chosen if points]
    for hardware, members in grouped(alone, lambda each: each.hardware).items():
        titles = ("env", "method", figure_title(members[0].unit), "µs per step", "vs plain Python")
        section, pairs = table.section(f"One env on {hardware}", titles, keys=2), []
        for panel in panels(members):
            for each in panel.series:
                best, speedup = each.best, ratio_of(each.best, panel.loop)
                step = 1 / best.steps_per_second if best.steps_per_second else None
                row: list[Value] = [each.subject, each.label, rate_entry(best, each.points)]
                row += [
                    figure_entry(step and step * 1e6, plain),
                    ratio_entry(speedup, [best, panel.loop]),
                ]
                section.rows.append(row)
                fields = {"seconds_per_step": step, **estimate_fields("vs_forloop", speedup)}
                table.records.append(each.record(best, panel.loop) | fields)
                pairs.append((best, panel.loop))
        section.notes += pairing_notes(pairs) + notes_on(members)
    return table


def _has_one_env(point: Point) -> bool:
    """Where a table gives no number of envs, one worker has one env unless it is asynchronous."""
    envs = point.settings.get("num_envs", None if point.method.endswith(("async", "numa")) else 1)
    return bool(point.workers == 1 and envs == 1)

"""The fastest settings, ready to paste."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from envscale.analysis.cell import Cell
from envscale.analysis.identity import grouped
from envscale.analysis.notes import figure_title, notes_on, rate_entry, winner_note
from envscale.analysis.series import Panel, Series, family, leader, panels
from envscale.analysis.table import Column, Entry, Section, Table

_OURS = ("native", "lanes", "process")
_DEFAULTS = {"nodes": 1, "env.action_scale": 1.0}
_SETTABLE = ("env.", "method.", "placement.", "num_envs", "batch_size", "nodes", "pause")
_OF_COMMANDS = ("seed", "nodes", "params.", "placement.")
_BARE = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z/][\w/.:-]*", re.ASCII | re.IGNORECASE)


def best(series: Sequence[Series], defaults: Mapping[str, Any]) -> Table:
    """`defaults` are settings that need not be typed."""
    table = Table("best")
    for panel in panels(series):
        columns = [Column("method", False), Column(figure_title(panel.unit))]
        section = Section(panel.title("best settings"), [*columns, Column("to paste", False)])
        if panel.baseline:
            section.notes.append(winner_note("Fastest", [s.method for s in panel.contenders]))
        section.notes += notes_on(panel.series)
        for place, each in enumerate(_candidates(panel), start=1):
            cell = each.best
            words = _overrides(cell, {**_DEFAULTS, **defaults}) if cell.ok else ""
            command = f"envscale run {words}" if cell.is_ours and words else words
            recipe = cell.recipe if cell.ok else ""
            rate = rate_entry(cell, each.cells, "best" if each is panel.winner else "")
            section.start_block()
            section.rows.append([Entry(each.label), rate, Entry(command, style="code")])
            if recipe:
                section.rows.append([Entry(""), Entry(""), Entry(recipe, style="code")])
            tied = place <= len(panel.contenders)
            fields = {"place": 1 if tied else place, "overrides": words, "make": recipe}
            table.records.append(each.record(cell) | fields)
        table.sections.append(section)
    return table


def _candidates(panel: Panel) -> list[Series]:
    """All that may be the fastest, and the fastest mode of each of our engines."""
    engines = grouped(panel.series, lambda each: family(each.name))
    first = panel.contenders or [leader(panel.series)]
    others = [leader(engines[name]) for name in _OURS if name in engines]
    others = [each for each in others if id(each) not in map(id, first)]
    return [*first, *sorted(others, key=lambda each: -each.best.rate.value if each.best.ok else 0)]


def _overrides(cell: Cell, defaults: Mapping[str, Any]) -> str:
    """Shell words that need none of the user's own config files."""
    settings = {"method": cell.method, "workers": cell.workers} | cell.settings
    program = settings["command"] if cell.is_command else None
    if cell.is_ours:
        kept = ("method", "workers", *(_OF_COMMANDS if program else _SETTABLE))
        settings = ({} if program else {"env.id": None}) | {
            key: value
            for key, value in settings.items()
            if key.startswith(kept) and (key, value) not in defaults.items()
        }
    words = " ".join(shlex.quote(f"{key}={_hydra(value)}") for key, value in settings.items())
    return f"{words} -- {program}" if program else words


def _hydra(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    return value if _BARE.fullmatch(value) else '"' + value.replace('"', r"\"") + '"'

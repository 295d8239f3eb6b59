"""The settings that won, ready to paste."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from envscale.analysis.cell import Cell
from envscale.analysis.series import Series, family, grouped, leader, panels
from envscale.analysis.table import Column, Entry, Section, Table
from envscale.analysis.tables.notes import notes_on, rate_entry
from envscale.analysis.tables.scaling import title_of

_OURS = ("native", "lanes", "process")
_DEFAULTS = {"nodes": 1, "env.action_scale": 1.0}
_SETTABLE = ("env.", "method.", "placement.", "num_envs", "batch_size", "nodes")
_BARE = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z/][\w/.:-]*", re.ASCII | re.IGNORECASE)


def best(series: Sequence[Series], defaults: Mapping[str, Any]) -> Table:
    """`defaults` are settings that need not be typed."""
    table = Table("best")
    for panel in panels(series):
        columns = [Column("method", False), Column(panel[0].unit), Column("to paste", False)]
        section = Section(title_of(panel, "best settings"), columns, notes=notes_on(panel))
        for place, each in enumerate(_winners(panel), start=1):
            cell = each.best
            words = _overrides(cell, {**_DEFAULTS, **defaults}) if cell.ok else ""
            command = f"envscale run {words}" if "env.id" in cell.settings and words else words
            recipe = cell.recipe if cell.ok else ""
            rate = rate_entry(cell, each.cells, "best" if place == 1 else "")
            section.start_block()
            section.rows.append([Entry(each.label), rate, Entry(command, style="code")])
            if recipe:
                section.rows.append([Entry(""), Entry(""), Entry(recipe, style="code")])
            fields = {"place": place, "overrides": words, "make": recipe}
            table.records.append(each.record(cell) | fields)
        table.sections.append(section)
    return table


def _winners(panel: list[Series]) -> list[Series]:
    """The fastest of all, and the fastest mode of each of our engines."""
    engines = grouped(panel, lambda each: family(each.name))
    first = leader(panel)
    others = [leader(engines[name]) for name in _OURS if name in engines]
    others = [each for each in others if each is not first]
    return [first, *sorted(others, key=lambda each: -each.best.rate.value if each.best.ok else 0)]


def _overrides(cell: Cell, defaults: Mapping[str, Any]) -> str:
    """Shell words that need none of the user's own config files."""
    settings = {"method": cell.method, "workers": cell.workers} | cell.settings
    if "env.id" in settings:
        kept = ("method", "workers", *_SETTABLE)
        settings = {"env.id": None} | {
            key: value
            for key, value in settings.items()
            if key.startswith(kept) and (key, value) not in defaults.items()
        }
    return " ".join(shlex.quote(f"{key}={_hydra(value)}") for key, value in settings.items())


def _hydra(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    return value if _BARE.fullmatch(value) else '"' + value.replace('"', r"\"") + '"'

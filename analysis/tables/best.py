"""The table `best`: the fastest settings, ready to paste."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envscale.analysis.stats.points import Point, speed_of
from envscale.analysis.stats.series import Panel, Series, family, fastest
from envscale.analysis.tables.notes import winner_note
from envscale.analysis.tables.table import PointRow, Section
from envscale.system.groups import grouped

_OURS = ("native", "lanes", "process")
_DEFAULTS = {"nodes": 1, "env.action_scale": 1.0}
_SETTABLE = ("env.", "method.", "placement.", "num_envs", "batch_size", "nodes", "pause")
_OF_COMMANDS = ("seed", "nodes", "params.", "placement.")
_BARE = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z/][\w/.:-]*", re.ASCII | re.IGNORECASE)


def best(panels: Sequence[Panel], defaults: Mapping[str, Any]) -> Iterator[Section]:
    """`defaults` are settings that need not be typed."""
    for panel in panels:
        rows, code = [], list[str]()
        for place, each in enumerate(_candidates(panel), start=1):
            rows.append(row := PointRow(each, cell := each.best))
            row.add_rate(each.points, each is panel.winner)
            row.fields = {"place": 1 if place <= len(panel.contenders) else place}
            words = recipe = ""
            if cell.ok:
                words, recipe = _overrides(cell, {**_DEFAULTS, **defaults}), cell.recipe
                code += filter(None, [f"envscale run {words}" if cell.is_ours else words, recipe])
            row.fields |= {"overrides": words, "make": recipe}
        fastest_names = [each.method for each in panel.contenders]
        notes = [winner_note("Fastest", fastest_names)] if panel.baseline else []
        yield Section(panel.title("best settings"), rows, notes, code=code).explained(panel.series)


def _candidates(panel: Panel) -> list[Series]:
    """All that may be the fastest, and the fastest mode of each of our engines."""
    engines = grouped(panel.series, lambda each: family(each.name))
    ours = [fastest(engines[name]) for name in _OURS if name in engines]
    ours.sort(key=lambda each: speed_of(each.best), reverse=True)
    return list(dict.fromkeys((panel.contenders or [fastest(panel.series)]) + ours))


def _overrides(cell: Point, defaults: Mapping[str, Any]) -> str:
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
